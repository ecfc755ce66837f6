"""Stands in for a model with fixed turns."""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

from agentsensors import ToolCall
from benchmarks.experiments.agent import Message, Model

Turn: TypeAlias = list[ToolCall]


def scripted(turns: Iterable[Turn]) -> Model:
    """A model that plays `turns` and then stops. It skips calls to tools that it is not offered."""
    waiting = iter(turns)

    def reply(messages: list[Message], tools: list[Any]) -> Message:
        offered = {tool["function"]["name"] for tool in tools}
        for turn in waiting:
            if calls := [call for call in turn if call.name in offered]:
                requests = [_request(call, f"call_{len(messages)}_{at}") for at, call in enumerate(calls)]
                return {"role": "assistant", "content": None, "tool_calls": requests}
        return {"role": "assistant", "content": "The tests pass."}

    return reply


def reads(paths: Iterable[str]) -> Turn:
    return [ToolCall("read_file", {"path": path}) for path in paths]


def plan(fixes: Iterable[dict[str, str]]) -> Turn:
    changes = [{"path": fix["path"], "change": f"Replace {fix['old']} with {fix['new']}"} for fix in fixes]
    return [ToolCall("submit_impact_plan", {"module_plan": changes})]


def patch(fixes: Iterable[dict[str, str]]) -> Turn:
    return [ToolCall("apply_batch_patch", {"edits": list(fixes)})]


def run_tests() -> Turn:
    return [ToolCall("run_tests")]


def _request(call: ToolCall, call_id: str) -> Message:
    function = {"name": call.name, "arguments": json.dumps(call.args)}
    return {"id": call_id, "type": "function", "function": function}
