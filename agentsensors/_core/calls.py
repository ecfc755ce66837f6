"""The two values that every part of the library exchanges."""

from collections.abc import Mapping
from typing import Any

import attrs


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
