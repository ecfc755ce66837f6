"""Reads LangChain's messages for a compaction, and puts the recap among them."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from agentsensors import Dispatcher
from agentsensors.adapters._history import Shown, first_watched_call, recap
from agentsensors.adapters._wire import field
from agentsensors.adapters.langchain._messages import text_of


def shown_results(messages: Sequence[Any]) -> list[Shown]:
    """The tool results that a model is shown by these messages."""
    shown = []
    for message in messages:
        if isinstance(message, ToolMessage):
            shown.append(Shown(message.tool_call_id, len(text_of(message))))
        elif isinstance(message, AIMessage) and _holds_compaction(message):
            shown.clear()
    return shown


def with_recap(dispatch: Dispatcher, messages: list[AnyMessage]) -> list[AnyMessage]:
    """The messages of a request, with the recap where it was first shown, so that prompt caches hold."""
    if (text := recap(dispatch)) is None:
        return messages
    first = first_watched_call(dispatch)
    replies = (
        index
        for index, message in enumerate(messages)
        if isinstance(message, AIMessage) and any(call["id"] == first for call in message.tool_calls)
    )
    position = next(replies, len(messages))
    return [*messages[:position], HumanMessage(text), *messages[position:]]


def _holds_compaction(reply: AIMessage) -> bool:
    """Whether the provider summarised the history itself, after which it ignores all that came before."""
    return isinstance(reply.content, list) and any(
        field(one, "type") == "compaction" for one in reply.content
    )
