"""One conversation's way through a stack of middleware. A dispatcher drives it."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import attrs

from agentsensors._effects.catalogue import Catalogue
from agentsensors._pipeline.chain import Chain, Layer
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.exchange import Exchange
from agentsensors._pipeline.layers import Middleware, name_of
from agentsensors._pipeline.ledger import Ledger, entries, read_ledger
from agentsensors._pipeline.read_output import READ_OUTPUT, answer_read_output, handle_in, read_output_spec
from agentsensors._pipeline.state import ConversationState, State
from agentsensors._pipeline.store import Handles, Outputs, Store
from agentsensors._protocol import Flow, Halt, Pauses, ToolCall, ToolResult
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.meter import Count
from agentsensors._tools.specs import ToolSpec

logger = logging.getLogger("agentsensors")

# The library's own parts of the state. No Python name starts with a dot, so no middleware's does.
_OUTPUTS, _CUTTERS, _LEDGER, _TURNS = ".outputs", ".cutters", ".ledger", ".turns"
_NO_CALL = ToolCall("")


class Conversation:
    """Layers of middleware, joined to one conversation's state."""

    def __init__(
        self, layers: Sequence[Layer], catalogue: Catalogue, store: Store, parts: ConversationState
    ) -> None:
        self.catalogue = catalogue
        self.parts = parts
        self._layers = layers
        self._store = store
        self._handles = Handles(store, parts[_OUTPUTS], parts[_CUTTERS])
        self._cuts = any(layer.cuts for layer in layers)
        self._runners = _runners(layers)
        self._count = _token_counter(layers)

    def with_state(self, parts: ConversationState) -> "Conversation":
        """The same middleware, joined to other state."""
        return Conversation(self._layers, self.catalogue, self._store, parts)

    def flow(
        self, call: ToolCall, innermost: Callable[[ToolCall], Flow] | None = None, pauses: Pauses = ()
    ) -> Flow:
        """The whole handling of `call`. Without `innermost`, a call that reaches the tool is yielded."""
        if not isinstance(call.args, dict):
            text = f"Error: the arguments of {call.name} must be a JSON object, not {call.args!r:.80}."
            return ToolResult(text, is_error=True)
        exchange = self.new_exchange()
        end = partial(self._end, innermost or _to_the_driver, exchange)
        chain = Chain(self._layers, partial(self._context, exchange), end, (Halt, *pauses), exchange.records)
        result = yield from chain.descend(0, call)
        for listener in exchange.listeners:
            try:
                listener(result)
            except Exception:
                logger.exception("A listener failed on the result of %s", call.name)
        exchange.close()
        cutter = self._handles.cutter(handle_in(call)) if call.name == READ_OUTPUT else None
        self.parts.add_all(_LEDGER, entries(call.name, exchange.records, result, self._count, cutter))
        return result

    def tools(self, offered: Iterable[ToolSpec]) -> tuple[ToolSpec, ...]:
        """The specs to show the model: `offered`, as the middleware extend and hide them.

        Raises:
            ValueError: Two tools have one name.
        """
        specs = (*offered, read_output_spec()) if self._cuts else tuple(offered)
        self._trust_read_only(specs)
        for layer in reversed(self._layers):
            if callable(adjust := getattr(layer.middleware, "tools", None)):
                try:
                    specs = tuple(adjust(specs, self._context(self.new_exchange(), layer, _NO_CALL)))
                except Exception:  # hiding a tool guards nothing, so the list is safe as it stands
                    logger.exception("%s failed to list its tools", layer.name)
        names = [spec.name for spec in specs]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"More than one tool is named {', '.join(twice)}. Rename yours.")
        return specs

    def forget(self) -> str:
        """Tell each middleware that history is gone, and join what they say still holds."""
        lines = []
        for layer in self._layers:
            if callable(on_forget := getattr(layer.middleware, "on_forget", None)):
                try:
                    lines.append(on_forget(self._context(self.new_exchange(), layer, _NO_CALL)))
                except Exception:
                    logger.exception("%s failed to forget", layer.name)
        return "\n".join(str(line).strip() for line in lines if line)

    def state_of(self, middleware: Middleware) -> State:
        """The state of that very middleware or, if it is not one of the layers, of its namesake."""
        own = (layer.name for layer in self._layers if layer.middleware is middleware)
        return self.parts[next(own, name_of(middleware))]

    def save(self) -> dict[str, Any]:
        self._handles.prune_cheaply()
        return self.parts.save()

    def new_exchange(self) -> Exchange:
        return Exchange(self.catalogue, self._runners, self._cuts)

    def new_turn(self) -> str:
        """A turn that this conversation has not had, even before a restart."""
        return f"batch-{self.parts[_TURNS].add('batches')}"

    def ledger(self) -> Ledger:
        return read_ledger(self.parts.counters(_LEDGER))

    def _context(self, exchange: Exchange, layer: Layer, call: ToolCall) -> Context:
        return Context(self.parts[layer.name], Outputs(self._handles, layer.name), call, exchange)

    def _end(self, innermost: Callable[[ToolCall], Flow], exchange: Exchange, call: ToolCall) -> Flow:
        if self._cuts and call.name == READ_OUTPUT:
            return answer_read_output(call, self._handles, exchange.offer)
        exchange.reached_tool = True
        return innermost(call)

    def _trust_read_only(self, specs: Iterable[ToolSpec]) -> None:
        """Take a tool's own word that it only reads, unless the catalogue knows the tool."""
        known = self.catalogue
        if names := [spec.name for spec in specs if spec.read_only and not known.knows(spec.name)]:
            self.catalogue = attrs.evolve(known, tools={**dict.fromkeys(names, "search"), **known.tools})


def _to_the_driver(call: ToolCall) -> Flow:
    result: ToolResult = yield call
    return result


def _runners(layers: Iterable[Layer]) -> tuple[Any, ...]:
    """Every middleware's runners, since one parse serves them all whatever their order."""
    runners: list[Any] = []
    for layer in layers:
        declared = getattr(layer.middleware, "runners", ())
        if isinstance(declared, list | tuple):
            runners += [runner for runner in declared if callable(runner) and runner not in runners]
    return tuple(runners)


def _token_counter(layers: Iterable[Layer]) -> Count:
    for layer in layers:
        count: Count | None = getattr(layer.middleware, "count", None)
        # A middleware that is a tuple or a list inherits a `count` that counts its items.
        if callable(count) and not isinstance(layer.middleware, Sequence):
            return count
    return estimate_tokens
