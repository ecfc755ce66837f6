"""The protocol: a call, its result, and what a middleware may yield and raise."""

import inspect
import logging
from collections.abc import Callable, Generator, Mapping
from typing import Any, TypeAlias

import attrs

logger = logging.getLogger("agentsensors")


def _own_copy(args: Mapping[str, Any] | None) -> Mapping[str, Any]:
    # A model may send `[1]` for arguments. It is kept, so that the dispatcher can answer with an error.
    if args is None:
        return {}
    return dict(args) if isinstance(args, Mapping) else args


@attrs.frozen
class ToolCall:
    """A model's request to run a tool.

    Attributes:
        name: The tool's name.
        args: Its arguments, by name.
        id: The provider's id for this call.
        turn: Shared by the calls of one model reply. Without it, the call is a turn of its own.
    """

    name: str
    args: Mapping[str, Any] = attrs.field(factory=dict, converter=_own_copy, hash=False)
    id: str | None = attrs.field(default=None, kw_only=True)
    turn: str | int | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class ToolResult:
    """The answer to a `ToolCall`.

    Attributes:
        text: What the model reads.
        is_error: Whether the call failed or was refused.
        exit_code: The status of the process that the tool ran, if any.
        value: The tool's own return value, such as an image. Middleware leave it alone.
    """

    text: str = attrs.field(validator=attrs.validators.instance_of(str))
    is_error: bool = attrs.field(default=False, kw_only=True)
    exit_code: int | None = attrs.field(default=None, kw_only=True)
    value: Any = attrs.field(default=None, kw_only=True, hash=False, repr=False)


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


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
