"""Fakes for unit-testing a pipeline's policies without a model or real tools."""

from collections.abc import Iterable, Mapping
from typing import Any

from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._protocol import ToolCall, ToolResult
from agentsensors._tools.returns import to_result

__all__ = ["RecordingTool", "arun_script", "run_script"]


class RecordingTool:
    """Stands in for every tool behind `Pipeline.wrap`, and records the calls that reach it.

    A reply is anything that a tool may return, an exception to raise, or a function from the call to one
    of those.

    Args:
        reply: The reply to any tool that `replies` does not name.
        replies: Replies by tool name.

    Attributes:
        calls: The calls that reached it, in order.
    """

    def __init__(self, reply: Any = "ok", *, replies: Mapping[str, Any] | None = None) -> None:
        self.calls: list[ToolCall] = []
        self._reply = reply
        self._replies = dict(replies or {})

    @property
    def names(self) -> list[str]:
        """The tool names of `calls`."""
        return [call.name for call in self.calls]

    def __call__(self, call: ToolCall) -> ToolResult:
        self.calls.append(call)
        reply = self._replies.get(call.name, self._reply)
        if callable(reply):
            reply = reply(call)
        if isinstance(reply, BaseException):
            raise reply
        return to_result(reply)


def run_script(dispatch: Dispatcher, *turns: ToolCall | Iterable[ToolCall]) -> list[ToolResult]:
    """Play a model's replies, each one call or a list of parallel calls, and return every result in order."""
    return [result for turn in turns for result in dispatch.batch(_calls(turn))]


async def arun_script(dispatch: Dispatcher, *turns: ToolCall | Iterable[ToolCall]) -> list[ToolResult]:
    """As `run_script`, through the async driver."""
    return [result for turn in turns for result in await dispatch.abatch(_calls(turn))]


def _calls(turn: ToolCall | Iterable[ToolCall]) -> Iterable[ToolCall]:
    return [turn] if isinstance(turn, ToolCall) else turn
