"""Reads LangChain's messages for a compaction, and puts the recap among them."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from agentsensors import Dispatcher
from agentsensors.adapters._history import Shown, first_watched_call, is_summary, recap
from agentsensors.adapters.langchain._messages import text_of


def shown_results(messages: Sequence[Any]) -> list[Shown]:
    """The tool results that a model is shown by these messages."""
    shown = []
    for message in messages:
        if isinstance(message, ToolMessage):
            shown.append(Shown(message.tool_call_id, len(text_of(message))))
        elif isinstance(message, AIMessage) and _holds_summary(message):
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


def _holds_summary(reply: AIMessage) -> bool:
    return isinstance(reply.content, list) and any(map(is_summary, reply.content))
