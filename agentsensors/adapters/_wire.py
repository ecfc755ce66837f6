"""Reads calls and writes results as model providers spell them."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from agentsensors._core.calls import ToolResult
from agentsensors._core.returns import media_blocks, with_exit_code
from agentsensors._outputs.characters import encodable

_SAYS_ERROR = re.compile(r"\W{0,3}(?:an )?(?:error|refused|rejected)\b", re.IGNORECASE)
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)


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


def attachments(result: ToolResult, image: Callable[[str, str], dict[str, Any]]) -> list[dict[str, Any]]:
    """A result's media blocks. `image` makes the block for an image's bytes, from its type and base64."""
    if isinstance(result.value, bytes | bytearray) and (found := _IMAGE.match(result.value)):
        return [image(f"image/{found.lastgroup}", base64.b64encode(result.value).decode())]
    return media_blocks(result.value)
