"""The object that a host's loop calls."""

from collections.abc import Callable, Iterable
from typing import Any

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.drivers import Handler, adrive, drive
from agentsensors._core.protocol import Middleware, name_of
from agentsensors._core.state import State
from agentsensors._pipeline.conversation import Conversation
from agentsensors._pipeline.ledger import Ledger
from agentsensors._tools.functions import as_function
from agentsensors._tools.specs import ToolSpec
from agentsensors._tools.toolbox import Toolbox


class Dispatcher:
    """Sends one conversation's calls through a pipeline. Get one from `Pipeline.bind` or `Pipeline.wrap`.

    It is safe to call from several threads or tasks at once.
    """

    def __init__(
        self,
        conversation: Conversation,
        specs: tuple[ToolSpec, ...],
        *,
        toolbox: Toolbox | None = None,
        handler: Handler | None = None,
    ) -> None:
        self._conversation = conversation
        self._specs = specs
        self._toolbox = toolbox
        self._handler = handler
        conversation.tools(specs)  # so that a clash of names raises now

    def __call__(self, call: ToolCall) -> ToolResult:
        """Answer one call."""
        return drive(self._conversation.flow(call, self._toolbox), self._handler)

    async def acall(self, call: ToolCall) -> ToolResult:
        """Answer one call, keeping sync tools and slow work off the event loop."""
        return await adrive(self._conversation.flow(call, self._toolbox), self._handler)

    def batch(self, calls: Iterable[ToolCall]) -> list[ToolResult]:
        """Answer the calls of one model reply, one after another, as one turn."""
        return [self(call) for call in self._one_turn(calls)]

    async def abatch(self, calls: Iterable[ToolCall]) -> list[ToolResult]:
        """Answer the calls of one model reply, in their order, as one turn.

        They run concurrently, except that a known write tool runs alone, after the calls before it.
        If a wrapped function raises, the calls running beside it finish first.
        """
        import asyncio

        results = []
        for group in self._concurrent_groups(self._one_turn(calls)):
            for outcome in await asyncio.gather(*map(self.acall, group), return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome
                results.append(outcome)
        return results

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        """The specs to show the model, the middleware's own tools included."""
        return self._conversation.tools(self._specs)

    @property
    def functions(self) -> dict[str, Callable[..., Any]]:
        """Each of `tools` as a plain function that goes through the pipeline and returns text.

        An async tool gives an async function. Each call is a turn of its own.
        """
        return {spec.name: as_function(spec, self, self.acall) for spec in self.tools}

    def state(self) -> dict[str, Any]:
        """The conversation's state as versioned JSON data, for `bind(..., state=)` or `wrap(..., state=)`."""
        return self._conversation.parts.save()

    def state_of(self, middleware: Middleware) -> State:
        """One middleware's live part of the state."""
        return self._conversation.parts[name_of(middleware)]

    def ledger(self) -> Ledger:
        """Calls, refusals and tokens so far, by tool and by middleware."""
        return self._conversation.ledger()

    def _one_turn(self, calls: Iterable[ToolCall]) -> list[ToolCall]:
        calls = list(calls)
        turn = next((call.turn for call in calls if call.turn is not None), None)
        turn = self._conversation.new_turn() if turn is None else turn
        return [attrs.evolve(call, turn=turn) if call.turn is None else call for call in calls]

    def _concurrent_groups(self, calls: list[ToolCall]) -> list[list[ToolCall]]:
        groups: list[list[ToolCall]] = [[]]
        for call in calls:
            try:
                alone = self._conversation.catalogue.classify(call).kind == "write"
            except Exception:  # bad arguments or a faulty rule, which the call itself will report
                alone = True
            if alone:
                groups += [[call], []]
            else:
                groups[-1].append(call)
        return groups
