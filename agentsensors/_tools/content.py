"""Reads the content blocks in which MCP, OpenAI and Anthropic tools return text and media."""

from typing import Any, NamedTuple

# A record that only looks like a text block has fields besides these, which its text alone would lose.
_TEXT_FIELDS = frozenset({"type", "text", "annotations", "meta", "_meta", "cache_control", "citations"})


class Content(NamedTuple):
    """A tool's content: its text for the middleware, and the blocks that go to the model beside it."""

    text: str
    attachments: list[dict[str, Any]]
    is_error: bool


def read_content(value: object) -> Content | None:
    """The content of a block, a list of blocks or an MCP `CallToolResult`, or `None` for other data."""
    is_error = False
    if type(value).__name__ == "CallToolResult":
        is_error = bool(getattr(value, "is_error", None) or getattr(value, "isError", None))
        value = getattr(value, "content", None)
    texts, attachments = [], []
    for item in value if isinstance(value, list) else [value]:
        block = _as_mapping(item)
        if _is_text(block):
            texts.append(block["text"])
        elif _is_attachment(block):
            attachments.append(block)
        else:
            return None
    if not (texts or attachments):
        return None
    text = "\n".join(texts) or (f"[{len(attachments)} attached]" if attachments else "")
    return Content(text, attachments, is_error)


def _as_mapping(item: Any) -> Any:
    """The MCP SDK's blocks are pydantic models."""
    is_model = hasattr(type(item), "model_dump") and hasattr(item, "type")
    return item.model_dump(exclude_none=True, by_alias=True) if is_model else item


def _is_text(block: object) -> bool:
    match block:
        case {"type": "text" | "input_text", "text": str(), **others}:
            return others.keys() <= _TEXT_FIELDS
    return False


def _is_attachment(block: object) -> bool:
    match block:
        case (
            {"type": "image" | "document", "source": {"type": "base64" | "url" | "file" | "text" | "content"}}
            | {"type": "image_url", "image_url": {"url": str()}}
            | {"type": "input_image" | "input_file" | "browser_state"}
            | {"type": "input_audio", "input_audio": dict()}
            | {"type": "file", "file": dict()}
            | {"type": "tool_reference", "tool_name": str()}
            | {"type": "search_result", "source": str(), "content": list()}
            | {"type": "image" | "audio", "data": str(), "mimeType": str()}
        ):
            return True
    return False
