"""Runs each middleware around what is inside it, and contains its faults."""

import logging
from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal, NoReturn

import attrs

from agentsensors._protocol import Flow, Offload, Pauses, ToolCall, ToolResult

logger = logging.getLogger("agentsensors")


@attrs.frozen(eq=False)
class Layer:
    """A middleware in its place in a pipeline, with what it declares about itself.

    Attributes:
        name: The key of its state and of its row in the ledger. No other middleware has it.
    """

    middleware: Callable[[ToolCall, Any], Flow]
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


@attrs.define(eq=False)
class Chain:
    """One call's way through the layers.

    Attributes:
        layers: The outermost first.
        context_for: Gives a layer its context for a call.
        end: Answers a call that has passed every layer.
        signals: Exceptions that are no fault. They close each middleware, so that none can swallow them.
        records: One for each layer that the call has entered, the outermost first.
    """

    layers: Sequence[Layer]
    context_for: Callable[[Layer, ToolCall], object]
    end: Callable[[ToolCall], Flow]
    signals: Pauses
    records: list[LayerRecord]

    def descend(self, depth: int, call: ToolCall) -> Flow:
        """The flow of the layers from `depth` inward."""
        if depth == len(self.layers):
            return (yield from self.end(call))
        self.records.append(record := LayerRecord(self.layers[depth]))
        result = yield from self._run_layer(depth, call, record)
        if record.layer.parses and result is not record.received:
            result = yield from self._redact_again(depth, call, result)
        record.returned = result
        return result

    def _run_layer(self, depth: int, call: ToolCall, record: LayerRecord) -> Flow:
        """One middleware's flow, with each call that it yields expanded into the flow further in."""
        flow = None
        # An exception from further in is the tool's. If this middleware lets it through, that is no fault.
        inner_raised = False
        try:
            made = record.layer.middleware(call, self.context_for(record.layer, call))
            flow = made if isinstance(made, Generator) else _misuse("is not a generator: it returned", made)
            step = next(flow)
            while True:
                try:
                    if isinstance(step, ToolCall):
                        record.passed_inward = inner_raised = True
                        value = record.received = yield from self.descend(depth + 1, step)
                        inner_raised = False
                    else:
                        value = yield step if isinstance(step, Offload) else _misuse("yielded", step)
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

    def _redact_again(self, depth: int, call: ToolCall, report: ToolResult) -> Flow:
        """A sensor's report may quote source files, which the redactors further in have not seen."""

        def answer(_: ToolCall) -> Flow:
            yield from ()
            return report

        redactors = [layer for layer in self.layers[depth + 1 :] if layer.redacts]
        return Chain(redactors, self.context_for, answer, self.signals, []).descend(0, call)


def _misuse(what: str, value: object) -> NoReturn:
    raise TypeError(f"the middleware {what} {value!r:.60}")
