"""What the adapters share whose framework runs the loop and keeps the conversation's state."""

import asyncio
import inspect
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, NoReturn, TypeVar

import attrs

from agentsensors import Dispatcher, Pipeline, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._history import note_delivery
from agentsensors.adapters._strict import strict_schema
from agentsensors.adapters._wire import Arguments, Function, Json
from agentsensors.hosting import state_changes

STATE_KEY = "agentsensors"

T = TypeVar("T")

# How long a call waits for an earlier one that has not begun, and may never: a person may have declined it.
_START_SECONDS = 1.0
_POLL_SECONDS = 0.002


@contextmanager
def needs(requirement: str, *, extra: str) -> Iterator[None]:
    """Surrounds an adapter's imports of its framework."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This adapter needs a package that is missing or too old ({error}). "
            f'Run: pip install "{requirement}", or install agentsensors with its [{extra}] extra.',
            name=error.name,
        ) from error


def own_tools(pipeline: Pipeline, offered: Sequence[ToolSpec] = ()) -> list[ToolSpec]:
    """The tools that the pipeline adds to `offered` and answers itself, with strict-safe schemas."""
    taken = {spec.name for spec in offered}
    return [
        attrs.evolve(spec, parameters=strict_schema(spec.parameters) or spec.parameters)
        for spec in pipeline.open().tools_for(offered)
        if spec.name not in taken
    ]


def unanswered(*_: object, **__: object) -> NoReturn:
    """The body of each of `own_tools`, which only a call that went around the pipeline reaches."""
    raise RuntimeError("This tool belongs to an agentsensors pipeline, and no middleware answered it.")


def descriptions(dispatch: Dispatcher, offered: Iterable[ToolSpec | Arguments]) -> dict[str, str]:
    """By name, the tools that the model may see now, as the middleware describe them."""
    return {spec.name: spec.description for spec in dispatch.tools_for(offered)}


@attrs.define
class Batch:
    """The calls of one reply, which a framework starts all at once.

    One of the pipeline's own tools, such as a plan, waits for the calls before it, and those after it wait
    for it. So a plan unlocks the edits that follow it in the same reply.

    Attributes:
        calls: The tool's name by the id of each call, in the reply's order.
        refusal: The answer to every call, if the reply ended early.
        is_done: By its id, whether a call that has begun has also ended.
    """

    calls: dict[Any, str] = attrs.Factory(dict)
    refusal: ToolResult | None = None
    is_done: dict[Any, bool] = attrs.Factory(dict)

    def waits(self, call: ToolCall, dispatch: Dispatcher) -> Iterator[float]:
        """The times to sleep until `call` may run."""
        self.is_done[call.id] = False
        deadline = time.monotonic() + _START_SECONDS
        for earlier, name in self.calls.items():
            if earlier == call.id or call.id not in self.calls:
                return
            if not self.is_done.get(earlier) and any(one.name in (name, call.name) for one in dispatch.tools):
                while not self.is_done.get(earlier, time.monotonic() > deadline):
                    yield _POLL_SECONDS


@attrs.define
class Relay:
    """Takes one call through a conversation to a framework's tool. A subclass translates for the framework.

    Attributes:
        pauses: The framework's exceptions that no middleware may swallow.
        native: What the tool returned.
        seen: The result made of it, or `None` if the tool did not run.
    """

    dispatch: Dispatcher
    call: ToolCall
    batch: Batch
    native: Any = None
    seen: ToolResult | None = None
    pauses: ClassVar[Any] = ()

    def read(self, native: Any) -> ToolResult:
        """The result for what the tool returned."""
        raise NotImplementedError

    def output(self, result: ToolResult) -> Any:
        """What to give the framework for the pipeline's answer."""
        raise NotImplementedError

    def arguments(self, call: ToolCall) -> Arguments:
        """What to run the tool with, when `call` has reached it."""
        if call.name != self.call.name:
            raise ValueError(
                f"Under a framework, a call to {self.call.name} cannot become one to {call.name}."
            )
        return call.args

    def run(self, invoke: Function) -> Any:
        """The output for the call. `invoke` runs the tool with the arguments that reach it."""

        def handler(call: ToolCall) -> ToolResult:
            return self._keep(invoke(self.arguments(call)))

        try:
            for seconds in self.batch.waits(self.call, self.dispatch):
                time.sleep(seconds)
            return self._deliver(
                self.batch.refusal or self.dispatch.relay(self.call, handler, pauses=self.pauses)
            )
        finally:
            self.batch.is_done[self.call.id] = True

    async def arun(self, invoke: Function) -> Any:
        """As `run`. What `invoke` returns is awaited if it can be."""

        async def handler(call: ToolCall) -> ToolResult:
            native = invoke(self.arguments(call))
            return self._keep(await native if inspect.isawaitable(native) else native)

        try:
            for seconds in self.batch.waits(self.call, self.dispatch):
                await asyncio.sleep(seconds)
            result = self.batch.refusal or await self.dispatch.arelay(self.call, handler, pauses=self.pauses)
            return self._deliver(result)
        finally:
            self.batch.is_done[self.call.id] = True

    def is_untouched(self, result: ToolResult, text: str) -> bool:
        """Whether `native` itself can stand for `result`, which the model is to read as `text`."""
        seen = self.seen
        return (
            seen is not None
            and (text, result.is_error, result.exit_code) == (seen.text, seen.is_error, seen.exit_code)
            and result.value is seen.value
            # No framework knows how to show a process or a ToolResult to a model.
            and not (seen is self.native or hasattr(self.native, "returncode"))
        )

    def _keep(self, native: Any) -> ToolResult:
        self.native = native
        self.seen = self.read(native)
        return self.seen

    def _deliver(self, result: ToolResult) -> Any:
        note_delivery(self.dispatch, self.call.id, result.text)
        return self.output(result)


class LiveConversation:
    """A conversation that parallel calls share, whose changes go to a saved copy piece by piece."""

    def __init__(self, pipeline: Pipeline, saved: Json | None) -> None:
        self._opened = self._handed = saved or None
        self.dispatch = pipeline.open(state=self._opened)
        self._lock = threading.Lock()

    def hand_over(self) -> Json:
        """The changes to merge into the saved copy.

        Each count is handed over once. Values are handed over every time, which is harmless, because a
        framework that retries a step throws away what the first attempt returned.
        """
        with self._lock:
            now = self.dispatch.state()
            counted = state_changes(self._handed, now)["parts"]
            self._handed = now
        update = state_changes(self._opened, now)
        for name in update["parts"].keys() | counted.keys():
            part = update["parts"].setdefault(name, {"values": {}})
            part["counters"] = counted.get(name, {}).get("counters", {})
        return update


class Attached(Generic[T]):
    """Values that each last as long as some object of a framework, told apart by that object's identity."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, Hashable], tuple[weakref.ref[Any], T]] = {}

    def get(self, owner: object, make: Callable[[], T], key: Hashable = None) -> T:
        """The value for `owner` and `key`. Threads that race to make it all get the same one."""
        slot = (id(owner), key)
        entry = self._entries.get(slot) or self._entries.setdefault(
            slot, (weakref.ref(owner, lambda _: self._entries.pop(slot, None)), make())
        )
        return entry[1]

    def discard(self, identity: int, key: Hashable = None) -> None:
        """Drop a value early. It takes the owner's `id`, so that a value need not keep its owner alive."""
        self._entries.pop((identity, key), None)
