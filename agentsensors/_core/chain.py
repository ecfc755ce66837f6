"""Runs each middleware around what is inside it, and contains its faults."""

import logging
from collections.abc import Callable, Generator, Sequence
from types import GeneratorType
from typing import NoReturn, TypeAlias

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.protocol import Context, Flow, Middleware, Offload, Pauses
from agentsensors._core.state import State
from agentsensors._effects.catalogue import Catalogue
from agentsensors._outputs.store import Outputs

logger = logging.getLogger("agentsensors")

Layer: TypeAlias = tuple[Middleware, str, State]
"""A middleware, its name and its state."""

_GENERATORS = (GeneratorType, Generator)  # the first is far quicker to test for


@attrs.define
class LayerRecord:
    """What one middleware did with one call."""

    name: str
    passed_inward: bool = False
    received: ToolResult | None = None
    returned: ToolResult | None = None


@attrs.define
class Chain:
    """One call's way through the layers, and what they share along it.

    Attributes:
        end: Answers a call that has passed every layer.
        signals: Exceptions that are no fault. They close each middleware, so that none can swallow them.
    """

    layers: Sequence[Layer]
    catalogue: Catalogue
    outputs: Outputs
    end: Callable[["Chain", ToolCall], Flow]
    signals: Pauses = ()
    scratch: dict[str, object] = attrs.Factory(dict)
    listeners: list[Callable[[ToolResult], None]] = attrs.Factory(list)
    passages: list[LayerRecord] = attrs.Factory(list)

    def descend(self, depth: int, call: ToolCall) -> Flow:
        """The flow of the layers from `depth` inward."""
        return self._run_layer(depth, call) if depth < len(self.layers) else self.end(self, call)

    def _run_layer(self, depth: int, call: ToolCall) -> Flow:
        """One middleware's flow, with each call that it yields expanded into the flow further in."""
        middleware, name, state = self.layers[depth]
        self.passages.append(passage := LayerRecord(name))
        flow = None
        inner_raised = False
        try:
            made = middleware(
                call, Context(state, self.catalogue, self.outputs, self.scratch, self.listeners)
            )
            flow = made if isinstance(made, _GENERATORS) else _misuse("is not a generator: it returned", made)
            step = next(flow)
            while True:
                try:
                    if isinstance(step, ToolCall):
                        passage.passed_inward = inner_raised = True
                        value = passage.received = yield from self.descend(depth + 1, step)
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
                passage.returned = stop.value
                return stop.value
            fault: Exception = TypeError(f"the middleware returned {stop.value!r:.60}, not a ToolResult")
        except Exception as error:
            if inner_raised or isinstance(error, self.signals):
                raise
            fault = error
        finally:
            if flow is not None:
                flow.close()
        passage.returned = yield from self._recover(depth, call, passage, fault)
        return passage.returned

    def _recover(self, depth: int, call: ToolCall, passage: LayerRecord, fault: Exception) -> Flow:
        logger.error("%s failed on a call to %s", passage.name, call.name, exc_info=fault)
        policy = getattr(self.layers[depth][0], "on_fault", None)
        if policy != "refuse" and passage.received is not None:
            return passage.received
        if policy == "pass" and not passage.passed_inward:
            passage.passed_inward = True
            passage.received = yield from self.descend(depth + 1, call)
            return passage.received
        outcome = "ran, but its result is withheld" if passage.passed_inward else "was not run"
        return ToolResult(
            f"Refused: {call.name} {outcome}, because {passage.name} failed with {type(fault).__name__}. "
            "Try once more; if it fails again, tell the user.",
            is_error=True,
        )


def _misuse(what: str, value: object) -> NoReturn:
    raise TypeError(f"the middleware {what} {value!r:.60}")
