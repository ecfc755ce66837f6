"""Reads calls and writes results as model providers spell them: arguments, text, images and early ends."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from agentsensors import ToolResult
from agentsensors.hosting import encodable, media_blocks, with_exit_code

Api = Literal["chat", "responses", "anthropic"]
Json = dict[str, Any]
Arguments = Mapping[str, Any]
Function = Callable[..., Any]

_SAYS_ERROR = re.compile(r"\W{0,3}(?:an )?(?:error|refused|rejected)\b", re.IGNORECASE)

# Why a reply ended, as Anthropic, OpenAI, Gemini, Bedrock and Ollama spell it, and frameworks pass it on.
_REASON_FIELDS = (
    "incomplete_details.reason",
    "stop_reason",
    "finish_reason",
    "stopReason",
    "done_reason",
    "status",
)
_OUT_OF_TOKENS = {"max_tokens", "length", "max_output_tokens", "model_context_window_exceeded"}
_INTERRUPTED = {
    "content_filter",
    "refusal",
    "schema_enforcement_failed",
    "server_timeout",
    # The status of an OpenAI response, or of an item in one.
    "incomplete",
    "failed",
    "cancelled",
}
_TOO_LONG = (
    "Error: your reply reached its token limit, so none of its tool calls ran. "
    "Send them again in smaller steps."
)
_ENDED_EARLY = (
    "Error: your reply ended early ({}), so none of its tool calls ran. Send again those that you still need."
)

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


def field(item: Any, *path: str) -> Any:
    """What these names lead to in an SDK object or in its plain dict, or `None`."""
    for name in path:
        item = item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
    return item


def parsed(text: str, otherwise: Any = None) -> Any:
    """The JSON data in `text`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return otherwise


def parse_arguments(arguments: Any) -> Any:
    """A call's JSON arguments. Malformed ones are returned as they are, for the pipeline to answer."""
    return parsed(arguments.strip() or "{}", arguments) if isinstance(arguments, str) else arguments


def is_text(block: object) -> bool:
    """Whether a content block is text. Gemini's have no type."""
    return isinstance(field(block, "text"), str) and field(block, "type") in ("text", None)


def joined_text(blocks: Iterable[Any]) -> str:
    """The text of content blocks, without their images and files."""
    return "\n".join(field(block, "text") for block in blocks if is_text(block))


def flagged_text(result: ToolResult) -> str:
    """What the model reads under an API that has an error flag. It always encodes as UTF-8."""
    return encodable(with_exit_code(result))


def unflagged_text(result: ToolResult) -> str:
    """What the model reads under an API that has no error flag, so that the text must show a failure."""
    text = flagged_text(result)
    if result.is_error and not result.exit_code and not _SAYS_ERROR.match(text):
        return f"Error: {text}"
    return text


def echoed(call: Any, name: str) -> Json:
    """A call's field as JSON data to repeat in its answer, or nothing if the call lacks it."""
    if (value := field(call, name)) is None:
        return {}
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json", exclude_none=True)
    return {name: value}


def map_strings(data: Any, change: Callable[[str], object]) -> Any:
    """A copy of JSON data in which `change` has replaced each string. Keys stay."""
    match data:
        case str():
            return change(data)
        case list():
            return [map_strings(item, change) for item in data]
        case dict():
            return {key: map_strings(item, change) for key, item in data.items()}
    return data


def cut_off(*parts: Any) -> ToolResult | None:
    """The answer to every call of a reply that ended early, or `None` if nothing says that it did.

    None of those calls may run. They may be half of a change that only makes sense whole. Worse, clients
    mend a cut JSON string, so half of a file can look like all of it.

    Args:
        parts: The reply, and whichever of its parts or metadata may say why it ended.
    """
    for part in parts:
        for path in _REASON_FIELDS:
            reason = field(part, *path.split("."))
            if str(reason).lower() in _OUT_OF_TOKENS:
                return ToolResult(_TOO_LONG, is_error=True)
            if str(reason).lower() in _INTERRUPTED:
                return ToolResult(_ENDED_EARLY.format(reason), is_error=True)
    return None


def attachments(result: ToolResult, api: Api) -> list[Json]:
    """The blocks to send after a result's text."""
    if isinstance(result.value, bytes | bytearray) and (found := _IMAGE.match(result.value)):
        return [_image(f"data:image/{found.lastgroup};base64,{base64.b64encode(result.value).decode()}", api)]
    return [_translated(block, api) for block in media_blocks(result.value)]


def _translated(block: Json, api: Api) -> Json:
    match block:
        case {"type": "image", "mimeType": kind, "data": data}:  # MCP's, which has the type of Anthropic's
            return _image(f"data:{kind};base64,{data}", api)
        case {"type": kind} if kind in _BLOCK_TYPES[api]:
            return block
        case {"type": "image", "source": {"media_type": kind, "data": data}}:
            return _image(f"data:{kind};base64,{data}", api)
        case {"type": "image", "source": {"url": url}} | {"image_url": {"url": url} | str(url)}:
            return _image(url, api)
    # An unknown block would make the API refuse the whole request, and every later one.
    text = f"[A block of type {block['type']} was left out, because this model API cannot take it.]"
    return {"type": "input_text" if api == "responses" else "text", "text": text}


def _image(url: str, api: Api) -> Json:
    if api == "chat":
        return {"type": "image_url", "image_url": {"url": url}}
    if api == "responses":
        return {"type": "input_image", "image_url": url}
    if inline := _DATA_URL.match(url):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[1], "data": inline[2]}}
    return {"type": "image", "source": {"type": "url", "url": url}}
