"""For your own loop over Anthropic's Messages API. It does not need the SDK."""

from collections.abc import Sequence
from typing import Any

from agentsensors import Dispatcher, ToolCall, ToolResult
from agentsensors.adapters._history import follow_reply
from agentsensors.adapters._wire import attachments, cut_off, echoed, field, flagged_text, parse_arguments

__all__ = ["aanswer", "answer", "tools"]


def tools(dispatch: Dispatcher) -> list[Any]:
    """The `tools` of a Messages request."""
    return [
        {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}
        for spec in dispatch.tools
    ]


def answer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """Run the `tool_use` blocks of a model's reply as one turn.

    If the message ended early, as at `max_tokens`, no call runs and each is answered with the reason.
    If it says that the API summarised or cleared earlier results, `dispatch.forget()` is called, and its
    text follows the results. If the model wants to finish, `dispatch.objection()` is asked.

    Args:
        dispatch: The conversation.
        reply: A message, as an SDK object or a dict. Its `content` will do, but does not show an early end.

    Returns:
        A list of one user message with a `tool_result` for every call, or with the objection. The list is
        empty when the model may finish.

    Raises:
        TypeError: `reply` is neither.
    """
    uses, note = _read(dispatch, reply)
    refusal = cut_off(reply)
    return _write(uses, [refusal] * len(uses) if refusal else dispatch.batch(map(_call, uses)), note)


async def aanswer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """As `answer`, running the calls concurrently."""
    uses, note = _read(dispatch, reply)
    refusal = cut_off(reply)
    return _write(uses, [refusal] * len(uses) if refusal else await dispatch.abatch(map(_call, uses)), note)


def _read(dispatch: Dispatcher, reply: Any) -> tuple[list[Any], str | None]:
    """The calls in a reply, and the text to send after their answers."""
    blocks = reply if isinstance(reply, list | tuple) else field(reply, "content")
    if blocks is None:
        raise TypeError(f"Expected a message or its content, not {reply!r:.80}.")
    uses = [block for block in blocks if field(block, "type") == "tool_use"]
    edits = field(reply, "context_management", "applied_edits") or ()
    cleared = sum(field(edit, "cleared_tool_uses") or 0 for edit in edits)
    is_final = field(reply, "stop_reason") in (None, "end_turn", "stop_sequence")
    call_ids = [field(use, "id") for use in uses]
    return uses, follow_reply(dispatch, blocks, call_ids, is_final=is_final, cleared=cleared)


def _call(use: Any) -> ToolCall:
    return ToolCall(field(use, "name"), parse_arguments(field(use, "input")), id=field(use, "id"))


def _write(uses: Sequence[Any], results: Sequence[ToolResult], note: str | None) -> list[Any]:
    blocks = [
        {
            "type": "tool_result",
            "tool_use_id": field(use, "id"),
            "content": _content(result),
            "is_error": result.is_error,
            **echoed(use, "toolset_name"),
        }
        for use, result in zip(uses, results, strict=True)
    ]
    if note:  # the API takes text only after the results
        blocks.append({"type": "text", "text": note})
    return [{"role": "user", "content": blocks}] if blocks else []


def _content(result: ToolResult) -> str | list[Any]:
    # The API refuses an empty error and an empty text block.
    text, media = flagged_text(result), attachments(result, "anthropic")
    if result.is_error:
        text = text or "Error"
    if text and media:
        return [{"type": "text", "text": text}, *media]
    return media or text
