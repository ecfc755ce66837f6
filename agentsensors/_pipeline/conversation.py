"""One conversation's passage through a stack of middleware. Dispatchers and adapters drive it."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.chain import Chain
from agentsensors._core.protocol import Context, Flow, Halt, Middleware, Pauses, name_of
from agentsensors._core.state import ConversationState, State
from agentsensors._effects.catalogue import Catalogue
from agentsensors._outputs.estimate import estimate_tokens
from agentsensors._outputs.meter import Count
from agentsensors._outputs.read_output import READ_OUTPUT, answer_read_output, read_output_spec
from agentsensors._outputs.store import Outputs, Store
from agentsensors._pipeline.ledger import Ledger, entries, read_ledger
from agentsensors._tools.specs import ToolSpec

logger = logging.getLogger("agentsensors")

# The library's own parts of the state. No Python name starts with a dot, so no middleware's does.
_OUTPUTS, _LEDGER, _TURNS = ".outputs", ".ledger", ".turns"


class Conversation:
    """Middleware joined to one conversation's state."""

    def __init__(
        self,
        middleware: Sequence[Middleware],
        catalogue: Catalogue,
        store: Store,
        state: Mapping[str, Any] | None,
    ) -> None:
        self.catalogue = catalogue
        self.parts = ConversationState(state)
        self._layers = [(one, name_of(one), self.parts[name_of(one)]) for one in middleware]
        self._outputs = Outputs(store, self.parts[_OUTPUTS])
        self._cuts = any(getattr(one, "cuts", False) for one in middleware)
        counters: list[Any] = [getattr(one, "count", None) for one in middleware]
        self._count: Count = next((one for one in counters if callable(one)), estimate_tokens)

    def flow(
        self, call: ToolCall, innermost: Callable[[ToolCall], Flow] | None = None, pauses: Pauses = ()
    ) -> Flow:
        """The whole handling of `call`. Without `innermost`, a call that reaches the tool is yielded."""
        if not isinstance(call.args, dict):
            text = f"Error: the arguments of {call.name} must be a JSON object, not {call.args!r:.80}."
            return ToolResult(text, is_error=True)
        trip = Chain(
            self._layers, self.catalogue, self._outputs, partial(self._end, innermost), (Halt, *pauses)
        )
        result = yield from trip.descend(0, call)
        for listener in trip.listeners:
            try:
                listener(result)
            except Exception:
                logger.exception("A listener failed on the result of %s", call.name)
        trip.listeners.clear()  # one that holds its context is a cycle, which would keep the result alive
        self.parts.add_all(_LEDGER, entries(call.name, trip.passages, result, self._count))
        return result

    def tools(self, offered: Iterable[ToolSpec]) -> tuple[ToolSpec, ...]:
        """The specs to show the model: `offered`, as the middleware extend and hide them.

        Raises:
            ValueError: Two tools have one name.
        """
        specs = (*offered, read_output_spec()) if self._cuts else tuple(offered)
        for middleware, _, state in reversed(self._layers):
            if callable(adjust := getattr(middleware, "tools", None)):
                specs = tuple(adjust(specs, self._context(state, {})))
        names = [spec.name for spec in specs]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"More than one tool is named {', '.join(twice)}. Rename yours.")
        return specs

    def new_turn(self) -> str:
        """A turn that this conversation has not had, even before a restart."""
        return f"batch-{self.parts[_TURNS].add('batches')}"

    def ledger(self) -> Ledger:
        return read_ledger(self.parts.counters(_LEDGER))

    def _context(self, state: State, scratch: dict[str, Any]) -> Context:
        return Context(state, self.catalogue, self._outputs, scratch, [])

    def _end(self, innermost: Callable[[ToolCall], Flow] | None, trip: Chain, call: ToolCall) -> Flow:
        if self._cuts and call.name == READ_OUTPUT:
            return answer_read_output(call, self._context(self.parts[_OUTPUTS], trip.scratch))
        return innermost(call) if innermost else _to_the_driver(call)


def _to_the_driver(call: ToolCall) -> Flow:
    result: ToolResult = yield call
    return result
