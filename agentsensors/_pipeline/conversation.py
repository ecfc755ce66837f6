"""One conversation's way through a stack of middleware. A dispatcher drives it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import attrs

from agentsensors._effects.catalogue import Catalogue
from agentsensors._pipeline.chain import Chain, Layer, observe
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.drivers import drive
from agentsensors._pipeline.exchange import Exchange
from agentsensors._pipeline.ledger import entries
from agentsensors._pipeline.read_output import READ_OUTPUT, answer_read_output, handle_in, read_output_spec
from agentsensors._pipeline.state import ConversationState
from agentsensors._pipeline.store import Handles, Outputs, Store
from agentsensors._protocol import Flow, Halt, Pauses, ToolCall, ToolResult, logger
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.fitting import Count
from agentsensors._tools.specs import ToolSpec
from agentsensors._workspace.protocol import Workspace

# The library's own parts of the state. No Python name starts with a dot, so no middleware's does.
LEDGER = ".ledger"
_MARKERS = ".markers"
_NO_CALL = ToolCall("")


class Stack:
    """A pipeline's layers and what they declare together. All of its conversations share it.

    Attributes:
        cuts: Whether any layer may cut a result, so that `read_output` is offered.
        runners: Every layer's runners, since one parse serves them all whatever their order.
        workspace: The project whose files are watched for changes.
    """

    def __init__(self, layers: tuple[Layer, ...], store: Store, observes: bool) -> None:
        self.layers = layers
        self.store = store
        self.observes = observes
        self.cuts = any(layer.cuts for layer in layers)
        self.count = _token_counter(layers)
        self.runners: tuple[Any, ...] = ()
        self.workspace: Workspace | None = None
        for layer in layers:
            declared = getattr(layer.middleware, "runners", ())
            if isinstance(declared, list | tuple):
                self.runners += tuple(one for one in declared if callable(one) and one not in self.runners)
            if self.workspace is None and (root := getattr(layer.middleware, "watches", None)) is not None:
                from agentsensors._workspace.roots import as_workspace

                self.workspace = as_workspace(root)


class Conversation:
    """Layers of middleware, joined to one conversation's state."""

    def __init__(self, stack: Stack, catalogue: Catalogue, parts: ConversationState) -> None:
        self.stack = stack
        self.catalogue = catalogue
        self.parts = parts
        self._layers = stack.layers
        self.handles = Handles(stack.store, parts[".outputs"], parts[".cutters"])
        self._outputs = {layer: Outputs(self.handles, layer.name) for layer in stack.layers}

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
        if self.stack.observes:
            delivered, result = yield from observe(chain, call)
        else:
            delivered = result = yield from chain.descend(0, call)
            if any(record.layer.cuts and record.has_changed_text for record in exchange.records):
                from agentsensors._pipeline.markers import note_markers

                # Not offloaded: a call that was cancelled now would have spent its budget for nothing.
                note_markers(self.parts[_MARKERS], call, exchange)
        for listener in exchange.listeners:
            try:
                listener(delivered)
            except Exception:
                logger.exception("A listener failed on the result of %s", call.name)
        exchange.close()
        cutter = self.handles.cutter(handle_in(call)) if call.name == READ_OUTPUT else None
        self.parts.add_all(LEDGER, entries(call, exchange.records, result, self.stack.count, cutter))
        return delivered

    def tools(self, offered: Iterable[ToolSpec]) -> tuple[ToolSpec, ...]:
        """The specs to show the model: `offered`, as the middleware extend and hide them.

        Raises:
            ValueError: Two tools have one name.
        """
        specs = tuple(offered)
        if self.stack.cuts and not self.stack.observes:
            specs += (read_output_spec(),)
        # Take a tool's own word that it only reads, unless the catalogue knows the tool.
        known = self.catalogue
        if names := [spec.name for spec in specs if spec.read_only and not known.knows(spec.name)]:
            self.catalogue = attrs.evolve(known, tools={**dict.fromkeys(names, "search"), **known.tools})
        for spec in specs:
            self.catalogue.check(spec.name, spec.parameters.get("properties", ()))
        if self.stack.observes:
            return specs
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

    def announce(self, member: str) -> str:
        """Call a member, such as `on_forget`, of each middleware that has it, and join what they say."""
        lines = []
        for layer in self._layers:
            if not callable(listener := getattr(layer.middleware, member, None)):
                continue
            if member.startswith("on_"):
                listener = partial(listener, self._context(self.new_exchange(), layer, _NO_CALL))
            try:
                lines.append(listener())
            except Exception:
                logger.exception("%s failed in %s", layer.name, member)
        if self.stack.observes:
            return ""
        return "\n".join(str(line).strip() for line in lines if line)

    def new_exchange(self) -> Exchange:
        stack = self.stack
        return Exchange(self.catalogue, stack.runners, stack.cuts, stack.workspace, self.redact)

    def _context(self, exchange: Exchange, layer: Layer, call: ToolCall) -> Context:
        return Context(self.parts[layer.name], self._outputs[layer], call, exchange)

    def _end(self, innermost: Callable[[ToolCall], Flow], exchange: Exchange, call: ToolCall) -> Flow:
        if call.name == READ_OUTPUT and self.stack.cuts and not self.stack.observes:
            return (yield from answer_read_output(call, self.handles, exchange.offer))
        if self.parts[_MARKERS].total("markers") and not self.stack.observes:
            from agentsensors._pipeline.markers import refusal

            if reason := refusal(self.parts[_MARKERS], call, exchange):
                logger.info("%s (%s) was refused: it would write a marker", call.name, call.id)
                return ToolResult(reason, is_error=True)
        yield from exchange.reach_tool(call)
        return (yield from innermost(call))

    def redact(self, call: ToolCall, text: str) -> str:
        chain = Chain((), partial(self._context, self.new_exchange()), _to_the_driver, (Halt,), [])
        return drive(chain.redacted(call, ToolResult(text), self._layers)).text


def _to_the_driver(call: ToolCall) -> Flow:
    result: ToolResult = yield call
    return result


def _token_counter(layers: Iterable[Layer]) -> Count:
    for layer in layers:
        count: Count | None = getattr(layer.middleware, "count", None)
        # A middleware that is a tuple or a list inherits a `count` that counts its items.
        if callable(count) and not isinstance(layer.middleware, Sequence):
            return count
    return estimate_tokens
