"""Watches an agent's requests and replies, which no tool can see."""

from collections.abc import Sequence
from typing import Any

from agents import Agent, AgentHooks, RunContextWrapper

from agentsensors import Dispatcher
from agentsensors.adapters import _history as history
from agentsensors.adapters._wire import field
from agentsensors.adapters.openai_agents._state import Conversations

_CALLS = ("function_call", "custom_tool_call", "shell_call", "apply_patch_call")
_OUTPUTS = tuple(f"{kind}_output" for kind in _CALLS)


class Hooks(AgentHooks[Any]):
    """Notices a compaction, starts a turn at each reply, and passes every event on to the agent's hooks."""

    def __init__(self, conversations: Conversations, hooks: AgentHooks[Any]) -> None:
        self._conversations = conversations
        self._hooks = hooks
        for event in dir(AgentHooks):
            if event.startswith("on_") and event not in vars(Hooks):
                setattr(self, event, getattr(hooks, event))

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: Any, input_items: list[Any]
    ) -> None:
        if not _is_kept_by_the_server(input_items):
            with self._conversations.open(context) as dispatch:
                history.notice_compaction(dispatch, _shown_results(input_items))
                _insert_recap(dispatch, input_items)
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: Any) -> None:
        with self._conversations.open(context) as dispatch:
            self._conversations.start_turn(dispatch, agent.name)
            if any(map(history.is_summary, response.output)):
                history.forget(dispatch)
            history.watch_from(dispatch, next(iter(_call_ids(response.output, _CALLS)), None))
        await self._hooks.on_llm_end(context, agent, response)


def _call_ids(items: Sequence[Any], kinds: Sequence[str]) -> list[str]:
    return [field(item, "call_id") for item in items if field(item, "type") in kinds]


def _is_kept_by_the_server(items: Sequence[Any]) -> bool:
    """With `previous_response_id` or `conversation_id`, a request has results without their calls."""
    return bool(_call_ids(items, _OUTPUTS)) and not _call_ids(items, _CALLS)


def _shown_results(items: Sequence[Any]) -> list[history.Shown]:
    shown = []
    for item in items:
        if field(item, "type") in _OUTPUTS:
            shown.append(history.Shown(field(item, "call_id"), _length(field(item, "output"))))
        elif history.is_summary(item):
            shown.clear()
    return shown


def _length(output: Any) -> int:
    if isinstance(output, list):
        return sum(len(field(part, "text") or field(part, "stdout") or "") for part in output)
    return len(output or "")


def _insert_recap(dispatch: Dispatcher, items: list[Any]) -> None:
    """Put the recap where it was first shown. The SDK sends this very list, and builds it anew each turn."""
    if (text := history.recap(dispatch)) is None:
        return
    first = history.first_watched_call(dispatch)
    position = next(
        (n for n, item in enumerate(items) if first and field(item, "call_id") == first), len(items)
    )
    # The API wants a reply's reasoning and text to stay next to its calls.
    while 0 < position < len(items) and _is_from_the_model(items[position - 1]):
        position -= 1
    items.insert(position, {"role": "user", "content": text})


def _is_from_the_model(item: Any) -> bool:
    return bool(field(item, "type") == "reasoning" or field(item, "role") == "assistant")
