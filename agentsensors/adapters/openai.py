"""For your own loop over OpenAI's Chat Completions or Responses API. It does not need the SDK."""

from collections.abc import Sequence
from typing import Any

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._tools.specs import ToolSpec
from agentsensors.adapters._strict import strict_schema, without_placeholders
from agentsensors.adapters._wire import attachments, field, parse_arguments, unflagged_text

__all__ = ["aanswer", "answer", "chat_tools", "responses_tools"]

_CHAT = "chat"
_RESPONSES_CALLS = ("function_call", "custom_tool_call")


def chat_tools(dispatch: Dispatcher, *, strict: bool = True) -> list[Any]:
    """The `tools` of a Chat Completions request.

    Args:
        dispatch: The conversation.
        strict: Use strict mode for each tool whose schema it can express.
    """
    return [{"type": "function", "function": _function(spec, strict)} for spec in dispatch.tools]


def responses_tools(dispatch: Dispatcher, *, strict: bool = True) -> list[Any]:
    """The `tools` of a Responses request. The arguments are those of `chat_tools`."""
    return [{"type": "function", **_function(spec, strict)} for spec in dispatch.tools]


def answer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """Run the tool calls of a model's reply as one turn.

    Args:
        dispatch: The conversation.
        reply: A chat completion or its message, or a response or its `output`; SDK objects or plain dicts.

    Returns:
        The messages or input items to send next, which answer every call. Empty if the reply has no calls.

    Raises:
        TypeError: `reply` is none of those.
    """
    kinds, calls = _read(reply, dispatch)
    return _write(kinds, calls, dispatch.batch(calls))


async def aanswer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """As `answer`, running the calls concurrently."""
    kinds, calls = _read(reply, dispatch)
    return _write(kinds, calls, await dispatch.abatch(calls))


def _function(spec: ToolSpec, strict: bool) -> dict[str, Any]:
    schema = strict_schema(spec.parameters) if strict else None
    return {
        "name": spec.name,
        "description": spec.description,
        "parameters": schema or spec.parameters,
        "strict": schema is not None,
    }


def _read(reply: Any, dispatch: Dispatcher) -> tuple[list[str], list[ToolCall]]:
    """Each call's kind, which is `_CHAT` or the type of its Responses item, and the calls."""
    if choices := field(reply, "choices"):
        reply = field(choices[0], "message")
    items = reply if isinstance(reply, list | tuple) else field(reply, "output")
    if items is not None:
        items = [item for item in items if field(item, "type") in _RESPONSES_CALLS]
        kinds = [field(item, "type") for item in items]
        calls = [_call(item, field(item, "call_id")) for item in items]
    elif field(reply, "role") or field(reply, "tool_calls"):
        items = field(reply, "tool_calls") or ()
        kinds = [_CHAT] * len(items)
        calls = [_call(field(item, "function") or field(item, "custom"), field(item, "id")) for item in items]
    else:
        raise TypeError(
            f"Expected a chat completion, its message, a response or its output, not {reply!r:.80}."
        )
    schemas = {spec.name: spec.parameters for spec in dispatch.tools}
    return kinds, [
        attrs.evolve(call, args=without_placeholders(call.args, schemas.get(call.name, {}))) for call in calls
    ]


def _call(request: Any, call_id: str) -> ToolCall:
    free_text = field(request, "input")
    args = parse_arguments(field(request, "arguments")) if free_text is None else {"input": free_text}
    return ToolCall(field(request, "name") or "", args, id=call_id)


def _write(kinds: Sequence[str], calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> list[Any]:
    answers: list[Any] = []
    chat_media: list[Any] = []
    for kind, call, result in zip(kinds, calls, results, strict=True):
        text = unflagged_text(result)
        if kind == _CHAT:
            answers.append({"role": "tool", "tool_call_id": call.id, "content": text})
            if media := attachments(result, _chat_image):
                chat_media += [{"type": "text", "text": f"Returned by tool call {call.id}:"}, *media]
        else:
            media = attachments(result, _responses_image)
            output = [{"type": "input_text", "text": text}, *media] if media else text
            answers.append({"type": f"{kind}_output", "call_id": call.id, "output": output})
    # A tool message holds only text, and nothing may come between the tool messages of one reply.
    return [*answers, {"role": "user", "content": chat_media}] if chat_media else answers


def _chat_image(media_type: str, data: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}


def _responses_image(media_type: str, data: str) -> dict[str, Any]:
    return {"type": "input_image", "image_url": f"data:{media_type};base64,{data}"}
