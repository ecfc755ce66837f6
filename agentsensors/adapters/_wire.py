"""Reads calls and writes results as model providers spell them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from agentsensors import ToolResult
from agentsensors.hosting import encodable, with_exit_code

_SAYS_ERROR = re.compile(r"\W{0,3}(?:an )?(?:error|refused|rejected)\b", re.IGNORECASE)


def field(item: Any, name: str) -> Any:
    """A field of an SDK object or of its plain dict, or `None`."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def parse_arguments(arguments: Any) -> Any:
    """A call's JSON arguments. Malformed ones are returned as they are, for the pipeline to answer."""
    if not isinstance(arguments, str):
        return arguments
    try:
        return json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments


def flagged_text(result: ToolResult) -> str:
    """What the model reads under an API that has an error flag. It always encodes as UTF-8."""
    return encodable(with_exit_code(result))


def unflagged_text(result: ToolResult) -> str:
    """What the model reads under an API that has no error flag, so that the text must show a failure."""
    text = flagged_text(result)
    is_evident = not result.is_error or result.exit_code or _SAYS_ERROR.match(text)
    return text if is_evident else f"Error: {text}"


def echoed(call: Any, name: str) -> dict[str, Any]:
    """A call's field as JSON data to repeat in its answer, or nothing if the call lacks it."""
    value = field(call, name)
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json", exclude_none=True)
    return {} if value is None else {name: value}
