"""Runs one middleware around what is inside it, and contains its faults."""

import logging
from collections.abc import Callable, Generator

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.protocol import Context, Flow, Middleware, Offload, Pauses

logger = logging.getLogger("agentsensors")


@attrs.define
class Passage:
    """What one middleware did with one call."""

    name: str
    passed_inward: bool = False
    received: ToolResult | None = None
    returned: ToolResult | None = None


def run_layer(
    middleware: Middleware,
    call: ToolCall,
    context: Context,
    inward: Callable[[ToolCall], Flow],
    passage: Passage,
    signals: Pauses,
) -> Flow:
    """The middleware's flow, with each call that it yields expanded into the flow further in.

    One of `signals` is no fault, and closes the middleware so that it cannot be swallowed.
    """
    flow = None
    inner_raised = False
    try:
        flow = middleware(call, context)
        step = next(flow) if isinstance(flow, Generator) else _misuse("is not a generator: it returned", flow)
        while True:
            try:
                if isinstance(step, ToolCall):
                    passage.passed_inward = inner_raised = True
                    value = passage.received = yield from inward(step)
                    inner_raised = False
                else:
                    value = yield step if isinstance(step, Offload) else _misuse("yielded", step)
            except signals:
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
        if inner_raised or isinstance(error, signals):
            raise
        fault = error
    finally:
        if isinstance(flow, Generator):
            flow.close()
    return (yield from _recover(middleware, call, inward, passage, fault))


def _misuse(what: str, value: object) -> Offload:
    raise TypeError(f"the middleware {what} {value!r:.60}")


def _recover(
    middleware: Middleware,
    call: ToolCall,
    inward: Callable[[ToolCall], Flow],
    passage: Passage,
    fault: Exception,
) -> Flow:
    logger.error("%s failed on a call to %s", passage.name, call.name, exc_info=fault)
    policy = getattr(middleware, "on_fault", None)
    if policy != "refuse" and passage.received is not None:
        return passage.received
    if policy == "pass" and not passage.passed_inward:
        passage.passed_inward = True
        passage.received = yield from inward(call)
        return passage.received
    outcome = "ran, but its result is withheld" if passage.passed_inward else "was not run"
    return ToolResult(
        f"Refused: {call.name} {outcome}, because {passage.name} failed with {type(fault).__name__}. "
        "Try once more; if it fails again, tell the user.",
        is_error=True,
    )
