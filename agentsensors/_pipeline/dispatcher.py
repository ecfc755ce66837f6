"""The object that a host's loop calls."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._pipeline import pending
from agentsensors._pipeline.conversation import LEDGER, Conversation
from agentsensors._pipeline.drivers import Handler, adrive, drive
from agentsensors._pipeline.layers import Middleware, name_of
from agentsensors._pipeline.ledger import Ledger, read_ledger
from agentsensors._pipeline.pending import PendingCall
from agentsensors._pipeline.read_output import READ_OUTPUT
from agentsensors._pipeline.state import State
from agentsensors._protocol import Pauses, ToolCall, ToolResult, logger
from agentsensors._tools.specs import ToolLike, ToolSpec, to_specs
from agentsensors._tools.toolbox import Toolbox, as_function


class Dispatcher:
    """Sends one conversation's calls through a pipeline. Get one from `Pipeline.bind`, `wrap` or `open`.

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
        if specs:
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

        They run concurrently, except that a plan, or a call that can be seen to write, runs alone, after
        those before it. If a wrapped function raises, the calls running beside it finish first.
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
        self._conversation.handles.prune_cheaply()
        return self._conversation.parts.save()

    def state_of(self, middleware: Middleware) -> State:
        """One middleware's live part of the state."""
        # One that is not itself in the pipeline stands for its namesake.
        own = (layer.name for layer in self._conversation.stack.layers if layer.middleware is middleware)
        return self._conversation.parts[next(own, name_of(middleware))]

    def ledger(self) -> Ledger:
        """Calls, refusals and tokens so far, by tool and by middleware."""
        return read_ledger(self._conversation.parts.counters(LEDGER))

    def forget(self) -> str:
        """Say that the host has compacted or dropped history, so that nothing counts as shown any more.

        Returns:
            A few lines of what still holds, such as the plan, to put into the new context. It may be empty.
        """
        return self._conversation.announce("on_forget")

    def new_prompt(self) -> None:
        """Say that the user has spoken, so that a call that kept failing may be tried again."""
        self._conversation.announce("on_prompt")

    def briefing(self) -> str:
        """What the middleware want the model to know, for the start of a conversation. It may be empty."""
        return self._conversation.announce("briefing")

    def objection(self) -> str | None:
        """Why the agent may not finish yet, by each middleware that has an `objection`, or `None`.

        Ask once each time that the model wants to finish, and give it the text as the next message.
        """
        asked = [one.objection(self) for one in self.middleware if hasattr(one, "objection")]
        text = "\n".join(filter(None, asked))
        if text and self.observes:
            logger.info("Finishing would have been refused: %s", text)
            return None
        return text or None

    def redact(self, text: str) -> str:
        """`text` as the pipeline's redactors leave it, for what a host sends beside a result's text."""
        return self._conversation.redact(ToolCall(""), text)

    @property
    def middleware(self) -> tuple[Middleware, ...]:
        """The pipeline's middleware, the outermost first."""
        return tuple(layer.middleware for layer in self._conversation.stack.layers)

    @property
    def observes(self) -> bool:
        """Whether the pipeline only observes, so that an adapter must change nothing either."""
        return self._conversation.stack.observes

    # The rest is for adapters, whose host runs the tools itself.

    def relay(self, call: ToolCall, run: Handler, *, pauses: Pauses = ()) -> ToolResult:
        """Answer one call for a host that lets you wrap the running of a tool.

        Args:
            call: The model's call.
            run: Runs the call that reaches the tool. What it raises passes through.
            pauses: The host's own exceptions, such as an interrupt, that no middleware may swallow.
        """
        return drive(self._conversation.flow(call, pauses=pauses), run, pauses)

    async def arelay(self, call: ToolCall, run: Handler, *, pauses: Pauses = ()) -> ToolResult:
        """As `relay`, keeping a sync `run` and slow work off the event loop."""
        return await adrive(self._conversation.flow(call, pauses=pauses), run, pauses)

    def begin(self, call: ToolCall) -> PendingCall:
        """Take a call as far as the tool, for a host that has only before and after hooks.

        If the answer's `result` is set, give that to the model and do not run the tool. Otherwise run its
        `call`, and hand the outcome to its `finish`.
        """
        return drive(pending.begin(self._conversation, call))

    async def abegin(self, call: ToolCall) -> PendingCall:
        """As `begin`, keeping slow work off the event loop."""
        return await adrive(pending.begin(self._conversation, call))

    def resume(self, saved: Mapping[str, Any]) -> PendingCall:
        """Go on with a call that another process began, from what `PendingCall.save` returned there.

        Raises:
            StateError: `saved` is damaged, or the pipeline has changed and no longer lets the call through.
        """
        return drive(pending.resume(self._conversation, saved))

    def tools_for(self, offered: Iterable[ToolLike]) -> tuple[ToolSpec, ...]:
        """As `tools`, for a host whose own tools, `offered`, are known only at each request.

        Raises:
            ValueError: One of them has the name of a tool of the pipeline.
        """
        return self._conversation.tools(to_specs(offered))

    @property
    def host_state(self) -> State:
        """A part of the conversation's state for the adapter's own use, saved along with the rest."""
        return self._conversation.parts[".host"]

    def effects(self, call: ToolCall) -> Effects:
        """What `call` would read, write and run, as `Context.effects` tells a middleware."""
        return self._conversation.new_exchange().effects(call)

    def new_turn(self) -> str:
        """A `turn` for the calls of one model reply, which this conversation has not had before."""
        return f"batch-{self._conversation.parts['.turns'].add('batches')}"

    def _one_turn(self, calls: Iterable[ToolCall]) -> list[ToolCall]:
        calls = list(calls)
        turn = next((call.turn for call in calls if call.turn is not None), None)
        if turn is None:
            turn = self.new_turn()
        return [attrs.evolve(call, turn=turn) if call.turn is None else call for call in calls]

    def _concurrent_groups(self, calls: list[ToolCall]) -> list[list[ToolCall]]:
        groups: list[list[ToolCall]] = [[]]
        # A middleware's own tool, such as the gate's, can change what happens to the calls after it.
        own = {spec.name for spec in self.tools} - {READ_OUTPUT, *(spec.name for spec in self._specs)}
        for call in calls:
            try:
                effects = self.effects(call)
                alone = call.name in own or effects.kind == "write" or bool(effects.writes)
            except Exception:  # bad arguments or a faulty rule, which the call itself will report
                alone = True
            if alone:
                groups += [[call], []]
            else:
                groups[-1].append(call)
        return groups
