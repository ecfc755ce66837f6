"""Translates what a LangChain tool returns: a `ToolMessage`, a `Command`, or a list of both."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from agentsensors import Dispatcher, ToolCall, ToolResult
from agentsensors.adapters._hosting import Relay
from agentsensors.adapters._wire import unflagged_text

Invoke = Callable[[Mapping[str, Any]], Any]


class MessageRelay:
    """Relays one call, and puts the pipeline's answer where the tool's own message was."""

    def __init__(self, dispatch: Dispatcher, call: ToolCall, messages_key: str = "messages") -> None:
        self.call = call
        self.messages_key = messages_key
        self.relay = Relay(dispatch, call, self.read, (GraphBubbleUp,))

    def run(self, invoke: Invoke) -> Any:
        """What to give LangChain for the call. `invoke` runs the tool with the arguments that reach it."""
        return self.output(self.relay.run(invoke))

    async def arun(self, invoke: Invoke) -> Any:
        return self.output(await self.relay.arun(invoke))

    def read(self, native: Any) -> ToolResult:
        """The result for what the tool returned."""
        found: list[ToolMessage] = []
        self._map(native, found.append)
        is_error = any(message.status == "error" for message in found)
        return ToolResult("\n".join(map(text_of, found)), is_error=is_error, value=native)

    def output(self, result: ToolResult) -> Any:
        """What to give LangChain for `result`."""
        text, status = unflagged_text(result), "error" if result.is_error else "success"
        if self.relay.seen is None:
            return ToolMessage(text, tool_call_id=self.call.id, name=self.call.name, status=status)
        if self.relay.is_untouched(result, text):
            return self.relay.native

        def rewrite(message: ToolMessage) -> ToolMessage:
            media = [] if result.value is None else [one for one in _blocks(message) if _text(one) is None]
            content = [{"type": "text", "text": text}] * bool(text) + media if media else text
            return message.model_copy(update={"content": content, "status": status})

        return self._map(self.relay.native, rewrite)

    def _map(self, native: Any, change: Any) -> Any:
        """A copy of `native` in which `change` has replaced the message that answers this call."""
        if isinstance(native, ToolMessage):
            return change(native) if native.tool_call_id == self.call.id else native
        if isinstance(native, list):
            return [self._map(one, change) for one in native]
        if isinstance(native, dict) and "tool_call_id" in native:
            return self._map(convert_to_messages([native])[0], change)
        if isinstance(native, Command) and isinstance(native.update, dict):
            messages = {k: self._map(v, change) for k, v in native.update.items() if k == self.messages_key}
            return replace(native, update=native.update | messages)
        return native


def text_of(message: ToolMessage) -> str:
    """A message's text, without its images and files."""
    return "\n".join(text for text in map(_text, _blocks(message)) if text is not None)


def _blocks(message: ToolMessage) -> list[Any]:
    return [message.content] if isinstance(message.content, str) else list(message.content)


def _text(block: Any) -> str | None:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
    return None
