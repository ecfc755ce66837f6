"""Writes a result's images and other attachments in the form that one model API takes."""

import base64
import re
from typing import Any, Literal

from agentsensors import ToolResult
from agentsensors.hosting import media_blocks

Api = Literal["chat", "responses", "anthropic"]

# The first bytes of the four formats that every provider takes.
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
_BLOCK_TYPES = {
    "chat": {"image_url", "input_audio", "file"},
    "responses": {"input_image", "input_file", "input_audio"},
    "anthropic": {"image", "document", "search_result", "tool_reference", "browser_state"},
}


def attachments(result: ToolResult, api: Api) -> list[dict[str, Any]]:
    """The blocks to send after a result's text."""
    if isinstance(result.value, bytes | bytearray) and (found := _IMAGE.match(result.value)):
        return [_image(f"data:image/{found.lastgroup};base64,{base64.b64encode(result.value).decode()}", api)]
    return [_translated(block, api) for block in media_blocks(result.value)]


def _translated(block: dict[str, Any], api: Api) -> dict[str, Any]:
    # MCP's image has the type of Anthropic's, but no `source`.
    is_mcp_image = block["type"] == "image" and "source" not in block
    if block["type"] in _BLOCK_TYPES[api] and not is_mcp_image:
        return block
    if url := _image_url(block):
        return _image(url, api)
    # An unknown block would make the API refuse the whole request, and every later one.
    text = f"[A block of type {block['type']} was left out, because this model API cannot take it.]"
    return {"type": "input_text" if api == "responses" else "text", "text": text}


def _image_url(block: dict[str, Any]) -> str | None:
    match block:
        case (
            {"type": "image", "source": {"media_type": kind, "data": data}}
            | {"type": "image", "mimeType": kind, "data": data}
            | {"type": "image", "mime_type": kind, "data": data}
        ):
            return f"data:{kind};base64,{data}"
        case (
            {"type": "image", "source": {"url": url}} | {"image_url": {"url": url}} | {"image_url": str(url)}
        ):
            return str(url)
    return None


def _image(url: str, api: Api) -> dict[str, Any]:
    if api == "chat":
        return {"type": "image_url", "image_url": {"url": url}}
    if api == "responses":
        return {"type": "input_image", "image_url": url}
    if inline := _DATA_URL.match(url):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[1], "data": inline[2]}}
    return {"type": "image", "source": {"type": "url", "url": url}}
