"""What a middleware may yield and raise."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias

import attrs

from agentsensors._core.calls import ToolCall, ToolResult


@attrs.frozen(init=False)
class Offload:
    """Slow work for the driver to do: `value = yield Offload(function, *args)`.

    The sync driver calls the function in place. The async driver awaits a coroutine function and runs
    any other on a thread. An exception is raised at the `yield`.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.__attrs_init__(function, args)


Flow: TypeAlias = Generator[ToolCall | Offload, Any, ToolResult]
"""A middleware's handling of one call: yield the call, receive its result, return the answer."""

Pauses: TypeAlias = tuple[type[BaseException], ...]
"""A framework's signals, such as an interrupt, that no middleware may swallow."""


class Halt(Exception):
    """Raised by a middleware to stop the host's loop. No middleware further out can catch it."""
