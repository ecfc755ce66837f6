"""Runs each middleware around what is inside it, and contains its faults."""

import re
from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal

import attrs

from agentsensors._protocol import Flow, Halt, Offload, Pauses, ToolCall, ToolResult, logger

_COLOUR = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\([0-9A-Z])")


@attrs.frozen(eq=False)
class Layer:
    """A middleware in its place in a pipeline, with what it declares about itself.

    Attributes:
        name: The key of its state and of its row in the ledger. No other middleware has it.
    """

    middleware: Any
    name: str
    on_fault: Literal["pass", "refuse"] | None
    cuts: bool
    parses: bool
    redacts: bool


@attrs.define(eq=False)
class LayerRecord:
    """What one middleware did with one call."""

    layer: Layer
    passed_inward: bool = False
    received: ToolResult | None = None
    returned: ToolResult | None = None

    @property
    def has_refused(self) -> bool:
        return not self.passed_inward and self.returned is not None and self.returned.is_error

    @property
    def has_changed_text(self) -> bool:
        return bool(self.received and self.returned and self.received.text != self.returned.text)


@attrs.define(eq=False)
class Chain:
    """One call's way through the layers.

    Attributes:
        layers: The outermost first.
        context_for: Gives a layer its context for a call.
        end: Answers a call that has passed every layer.
        signals: Exceptions that are no fault. They close each middleware, so that none can swallow them.
        records: One for each layer that the call has entered, the outermost first.
        observes: Whether a call that a layer refuses or answers goes on inward all the same.
    """

    layers: Sequence[Layer]
    context_for: Callable[[Layer, ToolCall], object]
    end: Callable[[ToolCall], Flow]
    signals: Pauses
    records: list[LayerRecord]
    observes: bool = False

    def descend(self, depth: int, call: ToolCall) -> Flow:
        """The flow of the layers from `depth` inward."""
        if depth == len(self.layers):
            return (yield from self.end(call))
        self.records.append(record := LayerRecord(self.layers[depth]))
        result = yield from self._run_layer(depth, call, record)
        if record.layer.parses and result is not record.received:
            # A sensor's report may quote source files, which the redactors further in have not seen.
            result = yield from self.redacted(call, result, self.layers[depth + 1 :])
        elif record.layer.redacts and "\x1b" in result.text:
            # Colour codes inside a secret hide it from a redactor, and any later step may take them out.
            plain = attrs.evolve(result, text=_COLOUR.sub("", result.text).replace("\x1b", ""))
            again = yield from self.redacted(call, plain, [record.layer])
            if again.text != plain.text:
                result = again
        record.returned = result
        if self.observes and not record.passed_inward:
            return (yield from self.descend(depth + 1, call))
        return result

    def redacted(self, call: ToolCall, result: ToolResult, layers: Sequence[Layer]) -> Flow:
        """`result` as the redactors among `layers` leave it."""

        def answer(_: ToolCall) -> Flow:
            yield from ()
            return result

        redactors = [layer for layer in layers if layer.redacts]
        return Chain(redactors, self.context_for, answer, self.signals, []).descend(0, call)

    def _run_layer(self, depth: int, call: ToolCall, record: LayerRecord) -> Flow:
        """One middleware's flow, with each call that it yields expanded into the flow further in."""
        flow = None
        # An exception from further in is the tool's. If this middleware lets it through, that is no fault.
        inner_raised = False
        try:
            flow = _generator(record.layer.middleware(call, self.context_for(record.layer, call)))
            step = next(flow)
            while True:
                try:
                    if isinstance(step, ToolCall):
                        record.passed_inward = inner_raised = True
                        value = record.received = yield from self.descend(depth + 1, step)
                        inner_raised = False
                    elif isinstance(step, Offload):
                        value = yield step
                    else:
                        raise TypeError(f"the middleware yielded {step!r:.60}")
                except self.signals:
                    raise
                except Exception as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(value)
        except StopIteration as stop:
            if isinstance(stop.value, ToolResult):
                return stop.value
            fault: Exception = TypeError(f"the middleware returned {stop.value!r:.60}, not a ToolResult")
        except Exception as error:
            if inner_raised or isinstance(error, self.signals):
                raise
            fault = error
        finally:
            if flow is not None:
                flow.close()
        return (yield from self._recover(depth, call, record, fault))

    def _recover(self, depth: int, call: ToolCall, record: LayerRecord, fault: Exception) -> Flow:
        layer = record.layer
        logger.error("%s failed on a call to %s", layer.name, call.name, exc_info=fault)
        if layer.on_fault != "refuse" and record.received is not None:
            return record.received
        if layer.on_fault == "pass" and not record.passed_inward:
            record.passed_inward = True
            record.received = yield from self.descend(depth + 1, call)
            return record.received
        outcome = "ran, but its result is withheld" if record.passed_inward else "was not run"
        return ToolResult(
            f"Refused: {call.name} {outcome}, because {layer.name} failed with {type(fault).__name__}. "
            "Try once more; if it fails again, tell the user.",
            is_error=True,
        )


def observe(chain: Chain, call: ToolCall) -> Generator[Any, Any, tuple[ToolResult, ToolResult]]:
    """Run `call` once and as it is, whatever the layers make of it.

    Returns:
        The tool's result, changed by redactors alone, and what the layers would have given in its place.
    """
    outcomes: list[ToolResult | Exception] = []

    def run_once(_: ToolCall) -> Flow:
        if not outcomes:
            try:
                outcomes.append((yield from chain.end(call)))
            except Exception as error:
                outcomes.append(error)
        if isinstance(outcomes[0], Exception):
            raise outcomes[0]
        return outcomes[0]

    try:
        would_be = yield from attrs.evolve(chain, end=run_once, observes=True).descend(0, call)
    except Halt as halt:
        would_be = chain.records[-1].returned = ToolResult(f"Halted: {halt}", is_error=True)
    result = yield from run_once(call)
    answered = (record.returned for record in chain.records if record.returned and not record.passed_inward)
    return (yield from chain.redacted(call, result, chain.layers)), next(answered, would_be)


def _generator(made: object) -> Flow:
    if not isinstance(made, Generator):
        raise TypeError(f"the middleware is not a generator: it returned {made!r:.60}")
    return made
