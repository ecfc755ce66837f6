"""What the adapters share whose framework runs the loop and keeps the conversation's state."""

import asyncio
import inspect
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeAlias, TypeVar

import attrs

from agentsensors import Dispatcher, Pipeline, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._history import note_delivery
from agentsensors.adapters._strict import strict_schema
from agentsensors.hosting import state_changes

STATE_KEY = "agentsensors"

Saved: TypeAlias = dict[str, Any]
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


def unanswered(*_: object, **__: object) -> str:
    """The body of each of `own_tools`, which only a call that went around the pipeline reaches."""
    raise RuntimeError("This tool belongs to an agentsensors pipeline, and no middleware answered it.")


def descriptions(dispatch: Dispatcher, offered: Iterable[ToolSpec | Mapping[str, Any]]) -> dict[str, str]:
    """By name, the tools that the model may see now, as the middleware describe them."""
    return {spec.name: spec.description for spec in dispatch.tools_for(offered)}


class CallOrder:
    """Orders the calls of a reply that a framework starts all at once.

    One of the pipeline's own tools, such as a plan, waits for the calls before it, and those after it wait
    for it. So a plan unlocks the edits that follow it in the same reply.

    Args:
        calls: The tool's name by the id of each call, in the reply's order.
    """

    def __init__(self, dispatch: Dispatcher, calls: Mapping[Any, str]) -> None:
        self.done: set[str | None] = set()
        self._begun: set[str | None] = set()
        self._calls, self._dispatch = calls, dispatch

    def pauses(self, call_id: str | None) -> Iterator[float]:
        """The times to sleep until that call may run. Add it to `done` afterwards."""
        self._begun.add(call_id)
        if call_id not in self._calls or len(self._calls) == 1:
            return
        own = {spec.name for spec in self._dispatch.tools}
        deadline = time.monotonic() + _START_SECONDS
        for earlier, name in self._calls.items():
            if earlier == call_id:
                return
            while earlier not in self.done and own & {name, self._calls[call_id]}:
                if earlier not in self._begun and time.monotonic() > deadline:
                    break
                yield _POLL_SECONDS


@attrs.define
class Relay:
    """Takes one call through a conversation to a framework's tool, and keeps what that tool returned.

    Attributes:
        dispatch: The conversation.
        call: The model's call.
        read: Makes a result of what the tool returned.
        pauses: The framework's exceptions that no middleware may swallow.
        order: That of the call's reply.
        native: What the tool returned.
        seen: The result made of it, or `None` if the tool did not run.
    """

    dispatch: Dispatcher
    call: ToolCall
    read: Callable[[Any], ToolResult]
    pauses: tuple[type[BaseException], ...]
    order: CallOrder
    native: Any = attrs.field(default=None, init=False)
    seen: ToolResult | None = attrs.field(default=None, init=False)

    def run(self, invoke: Callable[[Mapping[str, Any]], Any]) -> ToolResult:
        """The pipeline's answer. `invoke` runs the tool with the arguments that reach it."""

        def handler(call: ToolCall) -> ToolResult:
            return self._keep(invoke(self._arguments(call)))

        try:
            for seconds in self.order.pauses(self.call.id):
                time.sleep(seconds)
            return self._deliver(self.dispatch.relay(self.call, handler, pauses=self.pauses))
        finally:
            self.order.done.add(self.call.id)

    async def arun(self, invoke: Callable[[Mapping[str, Any]], Any]) -> ToolResult:
        """As `run`. What `invoke` returns is awaited if it can be."""

        async def handler(call: ToolCall) -> ToolResult:
            native = invoke(self._arguments(call))
            return self._keep(await native if inspect.isawaitable(native) else native)

        try:
            for seconds in self.order.pauses(self.call.id):
                await asyncio.sleep(seconds)
            return self._deliver(await self.dispatch.arelay(self.call, handler, pauses=self.pauses))
        finally:
            self.order.done.add(self.call.id)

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

    def _arguments(self, call: ToolCall) -> Mapping[str, Any]:
        if call.name != self.call.name:
            raise ValueError(
                f"Under a framework, a call to {self.call.name} cannot become one to {call.name}."
            )
        return call.args

    def _keep(self, native: Any) -> ToolResult:
        self.native, self.seen = native, self.read(native)
        return self.seen

    def _deliver(self, result: ToolResult) -> ToolResult:
        note_delivery(self.dispatch, self.call.id, result.text)
        return result


class LiveConversation:
    """A conversation that parallel calls share, whose changes go to a saved copy piece by piece."""

    def __init__(self, pipeline: Pipeline, saved: Saved | None) -> None:
        self.dispatch = pipeline.open(state=saved or None)
        self._opened = self._handed = saved or None
        self._lock = threading.Lock()

    def hand_over(self) -> Saved:
        """The changes to merge into the saved copy.

        Each count is handed over once. Values are handed over every time, which is harmless, because a
        framework that retries a step throws away what the first attempt returned.
        """
        with self._lock:
            now = self.dispatch.state()
            counted, self._handed = state_changes(self._handed, now)["parts"], now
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
