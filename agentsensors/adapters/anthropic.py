"""For your own loop over Anthropic's Messages API. It does not need the SDK."""

from collections.abc import Sequence
from typing import Any

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors.adapters._wire import attachments, field, flagged_text, parse_arguments

__all__ = ["aanswer", "answer", "tools"]


def tools(dispatch: Dispatcher) -> list[Any]:
    """The `tools` of a Messages request."""
    return [
        {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}
        for spec in dispatch.tools
    ]


def answer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """Run the `tool_use` blocks of a model's reply as one turn.

    Args:
        dispatch: The conversation.
        reply: A message or its `content`; SDK objects or plain dicts.

    Returns:
        A list of one user message with a `tool_result` for every call, or an empty list if there are none.

    Raises:
        TypeError: `reply` is neither.
    """
    calls = _read(reply)
    return _write(calls, dispatch.batch(calls))


async def aanswer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """As `answer`, running the calls concurrently."""
    calls = _read(reply)
    return _write(calls, await dispatch.abatch(calls))


def _read(reply: Any) -> list[ToolCall]:
    blocks = reply if isinstance(reply, list | tuple) else field(reply, "content")
    if blocks is None:
        raise TypeError(f"Expected a message or its content, not {reply!r:.80}.")
    return [
        ToolCall(field(block, "name"), parse_arguments(field(block, "input")), id=field(block, "id"))
        for block in blocks
        if field(block, "type") == "tool_use"
    ]


def _write(calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> list[Any]:
    blocks = [
        {"type": "tool_result", "tool_use_id": call.id, "content": _content(one), "is_error": one.is_error}
        for call, one in zip(calls, results, strict=True)
    ]
    return [{"role": "user", "content": blocks}] if blocks else []


def _content(result: ToolResult) -> str | list[dict[str, Any]]:
    # The API refuses an empty error and an empty text block.
    text = flagged_text(result) or ("Error" if result.is_error else "")
    media = attachments(result, _image)
    return [{"type": "text", "text": text}] * bool(text) + media if media else text


def _image(media_type: str, data: str) -> dict[str, Any]:
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
