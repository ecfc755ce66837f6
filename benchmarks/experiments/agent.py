"""The loop that every experiment runs, whether a script or a model writes the replies."""

import json
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import attrs

from agentsensors import Dispatcher
from agentsensors.adapters.openai import answer, chat_tools

Message: TypeAlias = dict[str, Any]
Model: TypeAlias = Callable[[list[Message], list[Any]], Message]
"""Gives the reply to a conversation's messages and tools, in the Chat Completions format."""

TASK = (
    "The tests of this payment settlement project fail. Find the causes and mend the source, leaving the "
    "tests as they are. When the tests pass, say so and stop."
)


@attrs.define
class Agent:
    """One conversation about `TASK`."""

    dispatch: Dispatcher
    messages: list[Message] = attrs.Factory(lambda: [{"role": "user", "content": TASK}])

    def run(self, model: Model, *, most_turns: int) -> bool:
        """Take turns until the model calls no tool, and say whether it got that far."""
        for _ in range(most_turns):
            reply = model(self.messages, self.tools)
            results = answer(self.dispatch, reply)
            self.messages += [reply, *results]
            if not results:
                return True
        return False

    @property
    def tools(self) -> list[Any]:
        return chat_tools(self.dispatch, strict=False)

    @property
    def results(self) -> list[str]:
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    def input_tokens(self, count: Callable[[str], int]) -> int:
        """The sum over all requests of their tool specs and their history, less a provider's framing."""
        total, context = 0, count(json.dumps(self.tools))
        for message in self.messages:
            if message["role"] == "assistant":
                total += context
            context += sum(map(count, _texts(message)))
        return total


def _texts(message: Message) -> Iterator[str]:
    yield str(message.get("content") or "")
    for call in message.get("tool_calls") or ():
        yield f"{call['function']['name']} {call['function']['arguments']}"
