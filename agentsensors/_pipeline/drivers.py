"""Runs a flow to its end, with or without an event loop."""

import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from agentsensors._protocol import Offload, Pauses, ToolCall, is_async
from agentsensors._tools.returns import to_result

T = TypeVar("T")

Handler: TypeAlias = Callable[[ToolCall], Any]
Steps: TypeAlias = Generator[ToolCall | Offload, Any, T]


def drive(flow: Steps[T], handler: Handler | None = None, pauses: Pauses = ()) -> T:
    """Run `flow`, giving each call that it yields to `handler`.

    An exception is thrown in at the yield. One of `pauses`, a framework's signal that no middleware
    may swallow, closes the flow instead and is raised again.
    """
    resume: Callable[[Any], ToolCall | Offload] = flow.send
    value: Any = None
    try:
        while True:
            try:
                step = resume(value)
            except StopIteration as stop:
                result: T = stop.value
                return result
            try:
                if isinstance(step, Offload):
                    value = _waited_for(step.function(*step.args))
                else:
                    assert handler is not None, "a flow that ends in a toolbox yields no calls"
                    value = to_result(_waited_for(handler(step)))
                resume = flow.send
            except Exception as error:
                # A StopIteration thrown through generators would come out as a RuntimeError.
                if isinstance(error, pauses) or (
                    isinstance(error, StopIteration) and isinstance(step, ToolCall)
                ):
                    raise
                resume, value = flow.throw, error
    finally:
        flow.close()


async def adrive(flow: Steps[T], handler: Handler | None = None, pauses: Pauses = ()) -> T:
    """As `drive`, awaiting coroutine functions and running all others on a thread."""
    resume: Callable[[Any], ToolCall | Offload] = flow.send
    value: Any = None
    try:
        while True:
            try:
                step = resume(value)
            except StopIteration as stop:
                result: T = stop.value
                return result
            try:
                if isinstance(step, Offload):
                    value = await _off_the_loop(step.function, *step.args)
                else:
                    assert handler is not None, "a flow that ends in a toolbox yields no calls"
                    value = to_result(await _off_the_loop(handler, step))
                resume = flow.send
            except Exception as error:
                if isinstance(error, pauses):
                    raise
                resume, value = flow.throw, error
    finally:
        flow.close()


async def _off_the_loop(function: Callable[..., Any], *args: Any) -> Any:
    import asyncio  # as slow to import as the whole core, and sync hosts never need it

    if is_async(function):
        return await function(*args)

    def call() -> Any:
        try:
            return function(*args)
        except StopIteration as error:  # a future cannot hold one, and would never finish
            raise RuntimeError("the function raised StopIteration") from error

    value = await asyncio.to_thread(call)
    if inspect.isawaitable(value):
        return await value
    return value


def _waited_for(value: Any) -> Any:
    if not inspect.isawaitable(value):
        return value
    import asyncio
    import contextvars
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await value

    # On a thread of its own, because this one may already be running a loop, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, asyncio.run, wait()).result()
