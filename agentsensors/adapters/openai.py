"""For your own loop over OpenAI's Chat Completions or Responses API. It does not need the SDK."""

from collections.abc import Sequence
from typing import Any

from agentsensors import Dispatcher, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._history import follow_reply
from agentsensors.adapters._strict import strict_schema, without_placeholders
from agentsensors.adapters._wire import (
    Json,
    attachments,
    cut_off,
    echoed,
    field,
    parse_arguments,
    unflagged_text,
)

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
    If the model wants to finish, `dispatch.objection()` is asked.

    Args:
        dispatch: The conversation.
        reply: A chat completion or a response, as an SDK object or a dict. The completion's message or the
            response's `output` will do, but may not show an early end.

    Returns:
        The messages or input items to send next, which answer every call or hold the objection. The list
        is empty when there is nothing to answer.

    Raises:
        TypeError: `reply` is none of those.
    """
    items, refusal, note = _read(dispatch, reply)
    results = [refusal] * len(items) if refusal else dispatch.batch(_calls(items, dispatch))
    return _write(items, results, note)


async def aanswer(dispatch: Dispatcher, reply: Any) -> list[Any]:
    """As `answer`, running the calls concurrently."""
    items, refusal, note = _read(dispatch, reply)
    results = [refusal] * len(items) if refusal else await dispatch.abatch(_calls(items, dispatch))
    return _write(items, results, note)


def _function(spec: ToolSpec, strict: bool) -> Json:
    schema = strict_schema(spec.parameters) if strict else None
    return {
        "name": spec.name,
        "description": spec.description,
        "parameters": schema or spec.parameters,
        "strict": schema is not None,
    }


def _read(dispatch: Dispatcher, reply: Any) -> tuple[list[Any], ToolResult | None, str | None]:
    """The calls in a reply, their common answer if it ended early, and the text to send after the answers."""
    output = reply if isinstance(reply, list | tuple) else field(reply, "output")
    if output is not None:
        items = [item for item in output if field(item, "type") in _RESPONSES_CALLS]
        # A hosted tool's item may have failed in a reply that is whole, so only our calls count.
        refusal = cut_off(reply, *items)
        # A reply that ends in another kind of item, such as a `shell_call`, waits for the loop's answer.
        is_final = any(field(last, "type") == "message" for last in output[-1:])
    else:
        choice = (field(reply, "choices") or [reply])[0]
        message = field(choice, "message") or choice
        if not (field(message, "role") or field(message, "tool_calls")):
            raise TypeError(
                f"Expected a chat completion, its message, a response or its output, not {reply!r:.80}."
            )
        items = list(field(message, "tool_calls") or ())
        refusal = cut_off(choice)
        is_final = True
    call_ids = list(map(_call_id, items))
    return items, refusal, follow_reply(dispatch, output or (), call_ids, is_final=is_final and not refusal)


def _calls(items: Sequence[Any], dispatch: Dispatcher) -> list[ToolCall]:
    schemas = {spec.name: spec.parameters for spec in dispatch.tools}
    calls = []
    for item in items:
        request = field(item, "function") or field(item, "custom") or item
        name = field(request, "name") or ""
        args = parse_arguments(field(request, "arguments"))
        if (free_text := field(request, "input")) is not None:
            args = {"input": free_text}
        calls.append(ToolCall(name, without_placeholders(args, schemas.get(name, {})), id=_call_id(item)))
    return calls


def _call_id(item: Any) -> Any:
    return field(item, "call_id") or field(item, "id")


def _write(items: Sequence[Any], results: Sequence[ToolResult], note: str | None) -> list[Any]:
    answers: list[Any] = []
    chat_media: list[Any] = []
    for item, result in zip(items, results, strict=True):
        kind = field(item, "type")
        call_id = _call_id(item)
        text = unflagged_text(result)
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
    return answers + [{"role": "user", "content": content} for content in (chat_media, note) if content]
