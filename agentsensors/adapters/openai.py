"""For your own loop over OpenAI's Chat Completions or Responses API. It does not need the SDK."""

from collections.abc import Sequence
from typing import Any

from agentsensors import Dispatcher, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._history import follow_reply
from agentsensors.adapters._media import attachments
from agentsensors.adapters._replies import cut_off
from agentsensors.adapters._strict import strict_schema, without_placeholders
from agentsensors.adapters._wire import echoed, field, parse_arguments, unflagged_text

__all__ = ["aanswer", "answer", "chat_tools", "responses_tools"]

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

    If the reply ended early, as at its token limit, no call runs and each is answered with the reason.
    If it holds a `compaction` item, `dispatch.forget()` is called, and its text follows the answers.

    Args:
        dispatch: The conversation.
        reply: A chat completion or a response, as an SDK object or a dict. The completion's message or the
            response's `output` will do, but may not show an early end.

    Returns:
        The messages or input items to send next, which answer every call. Empty if the reply has no calls.

    Raises:
        TypeError: `reply` is none of those.
    """
    items, refusal = _read(reply)
    recap = follow_reply(dispatch, _output(reply) or (), len(items))
    results = [refusal] * len(items) if refusal else dispatch.batch(_calls(items, dispatch))
    return _write(items, results, recap)


async def aanswer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """As `answer`, running the calls concurrently."""
    items, refusal = _read(reply)
    recap = follow_reply(dispatch, _output(reply) or (), len(items))
    results = [refusal] * len(items) if refusal else await dispatch.abatch(_calls(items, dispatch))
    return _write(items, results, recap)


def _function(spec: ToolSpec, strict: bool) -> dict[str, Any]:
    schema = strict_schema(spec.parameters) if strict else None
    return {
        "name": spec.name,
        "description": spec.description,
        "parameters": schema or spec.parameters,
        "strict": schema is not None,
    }


def _output(reply: Any) -> Any:
    """The items of a response, or `None` for a chat completion."""
    return reply if isinstance(reply, list | tuple) else field(reply, "output")


def _read(reply: Any) -> tuple[list[Any], ToolResult | None]:
    """The calls in a reply as the API wrote them, and their common answer if the reply ended early."""
    if (output := _output(reply)) is not None:
        items = [item for item in output if field(item, "type") in _RESPONSES_CALLS]
        # A hosted tool's item may have failed in a reply that is whole, so only our calls count.
        return items, cut_off(reply, *items)
    choice = choices[0] if (choices := field(reply, "choices")) else reply
    message = field(choice, "message") or choice
    if not (field(message, "role") or field(message, "tool_calls")):
        raise TypeError(
            f"Expected a chat completion, its message, a response or its output, not {reply!r:.80}."
        )
    return list(field(message, "tool_calls") or ()), cut_off(choice)


def _calls(items: Sequence[Any], dispatch: Dispatcher) -> list[ToolCall]:
    schemas = {spec.name: spec.parameters for spec in dispatch.tools}
    calls = []
    for item in items:
        request = field(item, "function") or field(item, "custom") or item
        name, free_text = field(request, "name") or "", field(request, "input")
        args = parse_arguments(field(request, "arguments")) if free_text is None else {"input": free_text}
        calls.append(ToolCall(name, without_placeholders(args, schemas.get(name, {})), id=_call_id(item)))
    return calls


def _call_id(item: Any) -> Any:
    return field(item, "call_id" if field(item, "type") in _RESPONSES_CALLS else "id")


def _write(items: Sequence[Any], results: Sequence[ToolResult], recap: str | None) -> list[Any]:
    answers: list[Any] = []
    chat_media: list[Any] = []
    for item, result in zip(items, results, strict=True):
        kind, call_id, text = field(item, "type"), _call_id(item), unflagged_text(result)
        if kind in _RESPONSES_CALLS:
            media = attachments(result, "responses")
            output = [{"type": "input_text", "text": text}, *media] if media else text
            answers.append(
                {"type": f"{kind}_output", "call_id": call_id, "output": output, **echoed(item, "caller")}
            )
        else:
            answers.append({"role": "tool", "tool_call_id": call_id, "content": text})
            if media := attachments(result, "chat"):
                chat_media += [{"type": "text", "text": f"Returned by tool call {call_id}:"}, *media]
    # A tool message holds only text, and nothing may come between the tool messages of one reply.
    return answers + [{"role": "user", "content": content} for content in (chat_media, recap) if content]
