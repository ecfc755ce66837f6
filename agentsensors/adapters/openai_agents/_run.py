"""Follows a run: its state, its requests and its replies.

The state is kept in the run's context, since the SDK has no conversation key of its own.
"""

from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
from agents import Agent, AgentHooks, RunContextWrapper

from agentsensors import Dispatcher, Pipeline, ToolCall
from agentsensors.adapters import _history as history
from agentsensors.adapters._hosting import STATE_KEY, Attached, Batch, LiveConversation, Relay
from agentsensors.adapters._wire import Function, Json, field
from agentsensors.hosting import merge_state

Wrapper = RunContextWrapper[Any]

_CALLS = {"function_call", "custom_tool_call", "shell_call", "apply_patch_call"}
_OUTPUTS = {f"{kind}_output" for kind in _CALLS}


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
class _RunState:
    """One run's live conversation, the saved state that it is in step with, and its latest calls."""

    own_context: Json = attrs.Factory(dict)
    live: LiveConversation | None = None
    saved: Json | None = None
    batch: Batch = attrs.Factory(Batch)


@attrs.frozen(eq=False)
class Conversations:
    """The conversation of each run of one wrapped agent.

    Attributes:
        pipeline: The pipeline.
        agent_name: The agent's name when it was wrapped.
    """

    pipeline: Pipeline
    agent_name: str
    _runs: Attached[_RunState] = attrs.Factory(Attached)

    @contextmanager
    def open(self, wrapper: Wrapper) -> Iterator[Dispatcher]:
        """The run's conversation, which is saved afterwards. The SDK calls every hook on one thread."""
        run = self._runs.get(wrapper.usage, _RunState)  # the one object that all of a run's wrappers share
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

    def follow_reply(self, wrapper: Wrapper, agent_name: str, output: Sequence[Any]) -> None:
        """Start a turn for the calls among a reply's items."""
        calls = {field(one, "call_id"): field(one, "name") for one in output if field(one, "type") in _CALLS}
        self._runs.get(wrapper.usage, _RunState).batch = Batch(calls)
        with self.open(wrapper) as dispatch:
            if any(map(history.is_summary, output)):
                history.forget(dispatch)
            history.watch_from(dispatch, list(calls))
            turn = dispatch.new_turn()
            # Agents that share a context may be in the middle of different replies. The SDK does not tell
            # its shell and patch tools who calls them, so they go by the first name.
            for name in agent_name, self.agent_name:
                dispatch.host_state.set(f"turn of {name}", turn)

    async def relay(self, wrapper: Wrapper, kind: type[Relay], call: ToolCall, invoke: Function) -> Any:
        """The output for a call, through the run's conversation."""
        with self.open(wrapper) as dispatch:
            name = field(wrapper, "agent", "name") or self.agent_name
            call = attrs.evolve(call, turn=dispatch.host_state.get(f"turn of {name}"))
            return await kind(dispatch, call, self._runs.get(wrapper.usage, _RunState).batch).arun(invoke)


def _keeps_state(context: Any) -> bool:
    # Asked for by name, because a context is often one object that all conversations share.
    return STATE_KEY in context if isinstance(context, MutableMapping) else hasattr(context, STATE_KEY)


def _save(context: Any, state: Json) -> None:
    if isinstance(context, MutableMapping):
        context[STATE_KEY] = state
    else:
        setattr(context, STATE_KEY, state)


class Hooks(AgentHooks[Any]):
    """Notices a compaction, starts a turn at each reply, and passes every event on to the agent's hooks."""

    def __init__(self, conversations: Conversations, hooks: AgentHooks[Any]) -> None:
        self._conversations = conversations
        self._hooks = hooks
        for event in dir(AgentHooks):
            if event.startswith("on_") and event not in vars(Hooks):
                setattr(self, event, getattr(hooks, event))

    async def on_llm_start(
        self, context: Wrapper, agent: Agent[Any], system_prompt: Any, input_items: list[Any]
    ) -> None:
        with self._conversations.open(context) as dispatch:
            if input_items and field(input_items[-1], "role") == "user":
                history.notice_prompt(dispatch, field(input_items[-1], "content"))
            kinds = {field(item, "type") for item in input_items}
            # With `previous_response_id` or `conversation_id`, a request has results without their calls.
            if kinds & _CALLS or not kinds & _OUTPUTS:
                history.notice_compaction(dispatch, _shown_results(input_items))
                _insert_recap(dispatch, input_items)
            else:
                history.check_needs_no_history(dispatch.middleware, "a history that the server keeps")
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Wrapper, agent: Agent[Any], response: Any) -> None:
        self._conversations.follow_reply(context, agent.name, response.output)
        await self._hooks.on_llm_end(context, agent, response)


def _shown_results(items: Sequence[Any]) -> Iterator[history.Shown]:
    for item in items:
        if field(item, "type") in _OUTPUTS:
            yield field(item, "call_id"), _length(field(item, "output"))
        elif history.is_summary(item):
            yield None


def _length(output: Any) -> int:
    if isinstance(output, list):
        return sum(len(field(part, "text") or field(part, "stdout") or "") for part in output)
    return len(output or "")


def _insert_recap(dispatch: Dispatcher, items: list[Any]) -> None:
    """Put the recap where it was first shown. The SDK sends this very list, and builds it anew each turn."""
    if not (text := history.recap(dispatch)):
        return
    position = history.recap_position(dispatch, items, "call_id")
    # The API wants a reply's reasoning and text to stay next to its calls.
    while 0 < position < len(items) and _is_from_the_model(items[position - 1]):
        position -= 1
    items.insert(position, {"role": "user", "content": text})


def _is_from_the_model(item: Any) -> bool:
    return bool(field(item, "type") == "reasoning" or field(item, "role") == "assistant")
