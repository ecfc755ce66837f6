"""Keeps a conversation's state in a run's context. The SDK has no conversation key of its own."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import attrs
from agents import RunContextWrapper

from agentsensors import Dispatcher, Pipeline
from agentsensors.adapters._hosting import STATE_KEY, Attached, LiveConversation, Saved
from agentsensors.adapters._wire import field
from agentsensors.hosting import merge_state


@contextmanager
def conversation(pipeline: Pipeline, context: Any) -> Iterator[Dispatcher]:
    """Open the state in a run's context, as for `gate.lock(dispatch)`. Changes are saved to the context.

    Raises:
        TypeError: The context has no key or attribute `agentsensors`.
    """
    if not _keeps_state(context):
        raise TypeError(f"The context keeps no state. Give it a key or attribute {STATE_KEY!r}, set to None.")
    dispatch = pipeline.open(state=field(context, STATE_KEY) or None)
    yield dispatch
    _save(context, dispatch.state())


@attrs.define
class _Run:
    """One run's live conversation, and the saved state that it is in step with."""

    own_context: dict[str, Any] = attrs.Factory(dict)
    live: LiveConversation | None = None
    saved: Saved | None = None


@attrs.frozen(eq=False)
class Conversations:
    """The conversation of each run of one wrapped agent.

    Attributes:
        pipeline: The pipeline.
        agent_name: The agent's name when it was wrapped.
    """

    pipeline: Pipeline
    agent_name: str
    _runs: Attached[_Run] = attrs.field(factory=Attached, init=False)

    @contextmanager
    def open(self, wrapper: RunContextWrapper[Any]) -> Iterator[Dispatcher]:
        """The run's conversation, which is saved afterwards. The SDK calls every hook on one thread."""
        run = self._runs.get(wrapper.usage, _Run)  # the one object that all of a run's wrappers share
        context = wrapper.context if _keeps_state(wrapper.context) else run.own_context
        if run.live is None or field(context, STATE_KEY) is not run.saved:  # or another agent has written
            run.saved = field(context, STATE_KEY)
            run.live = LiveConversation(self.pipeline, run.saved)
        live = run.live
        try:
            yield live.dispatch
        finally:
            before = field(context, STATE_KEY)
            _save(context, after := merge_state(before, live.hand_over()))
            if before is run.saved and live is run.live:
                run.saved = after

    def start_turn(self, dispatch: Dispatcher, agent_name: str) -> None:
        """Note a new reply. Agents that share a context may be in the middle of different ones."""
        turn = dispatch.new_turn()
        # The SDK does not tell its shell and patch tools who calls them, so they go by the first name.
        for name in agent_name, self.agent_name:
            dispatch.host_state.set(f"turn of {name}", turn)

    def turn(self, dispatch: Dispatcher, wrapper: RunContextWrapper[Any]) -> Any:
        """The turn of the reply that a tool is called from."""
        name = field(field(wrapper, "agent"), "name") or self.agent_name
        return dispatch.host_state.get(f"turn of {name}")


def _keeps_state(context: Any) -> bool:
    # Asked for by name, because a context is often one object that all conversations share.
    return STATE_KEY in context if isinstance(context, MutableMapping) else hasattr(context, STATE_KEY)


def _save(context: Any, state: Saved) -> None:
    if isinstance(context, MutableMapping):
        context[STATE_KEY] = state
    else:
        setattr(context, STATE_KEY, state)
