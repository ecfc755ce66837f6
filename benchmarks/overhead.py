"""What the four middleware add to a call with a small result, and what importing them costs.

The yardstick is four LangChain middleware that only pass a call on, timed inside a real agent with tracing
off. Our figure is the whole of `dispatch(call)`, for one call sent again and again with a new result each
time. The part that an empty pipeline also costs, for its driver and ledger, is shown too. All are timed
in alternation, as the least CPU time.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, wrap_tool_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langsmith import tracing_context

from agentsensors import (
    FailureClusterer,
    OutputFilter,
    Pipeline,
    PlanLockGate,
    TokenBudget,
    ToolCall,
    ToolResult,
)
from benchmarks.support import REPOSITORY, cpu_seconds

CALL_BAR = 1 / 2
IMPORT_BAR = 3
ROUNDS = 15
CALLS = 200
RESULTS = [
    ToolResult(f"def settle(batch):\n    return sum(txn.amount for txn in batch) + {n}\n") for n in range(999)
]
CASES = {
    "read_file": ToolCall("read_file", {"path": "settlement.py"}),
    "grep": ToolCall("grep", {"pattern": "settle"}),
    "bash": ToolCall("bash", {"command": "git status --short"}),
}
IMPORTS = {
    "attrs": "import attrs",
    "agentsensors": "import agentsensors",
    "all four middleware": "from agentsensors import "
    "FailureClusterer, OutputFilter, Pipeline, PlanLockGate, TokenBudget",
}


class _Model(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> Any:
        return self


def noop() -> str:
    """Do nothing."""
    return ""


def seconds_a_call(function: Callable[[Any], object], argument: object) -> float:
    return cpu_seconds(lambda: [function(argument) for _ in range(CALLS)], repeats=1) / CALLS


def langchain_seconds(layers: int) -> float:
    """The time of one call from outside `layers` idle middleware to one inside them that answers it."""
    times = []
    answer = ToolMessage(RESULTS[0].text, tool_call_id="call")

    def time(request: Any, handler: Any) -> ToolMessage:
        times.append(seconds_a_call(handler, request))
        return answer

    hooks = [time, *[lambda request, handler: handler(request)] * layers, lambda request, handler: answer]
    middleware: list[AgentMiddleware] = [wrap_tool_call(name=f"m{n}")(hook) for n, hook in enumerate(hooks)]
    replies = [AIMessage("", tool_calls=[{"name": "noop", "args": {}, "id": "call"}]), AIMessage("done")]
    with tracing_context(enabled=False):
        agent = create_agent(_Model(messages=iter(replies)), [noop], middleware=middleware)
        agent.invoke({"messages": [HumanMessage("go")]})
    return times[0]


def call_seconds(root: Path) -> dict[str, float]:
    pipeline = Pipeline(PlanLockGate(root), TokenBudget(), FailureClusterer(root), OutputFilter())
    results = cycle(RESULTS)
    dispatch = pipeline.wrap(lambda call: next(results))
    empty = Pipeline().wrap(lambda call: next(results))
    assert all(dispatch(call) in RESULTS for call in CASES.values())
    rounds = [
        {"four": langchain_seconds(4), "none": langchain_seconds(0)}
        | {"empty": seconds_a_call(empty, CASES["grep"])}
        | {name: seconds_a_call(dispatch, call) for name, call in CASES.items()}
        for _ in range(ROUNDS)
    ]
    return {name: min(one[name] for one in rounds) for name in rounds[0]}


def import_seconds(cache: Path) -> dict[str, float]:
    """Each import's time in a new interpreter, with bytecode cached."""
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}

    def once(statement: str) -> float:
        code = f"from time import process_time as now; start = now(); {statement}; print(now() - start)"
        return float(subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY, env=env))

    rounds = [{name: once(statement) for name, statement in IMPORTS.items()} for _ in range(ROUNDS)]
    return {name: min(one[name] for one in rounds) for name in IMPORTS}


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        calls, imports = call_seconds(Path(folder)), import_seconds(Path(folder))
    theirs = calls["four"] - calls["none"]
    print(f"{'four idle LangChain middleware':<34}{theirs * 1e6:7.1f} us")
    for name, label in (
        {name: f"our four on {name}" for name in CASES} | {"empty": "an empty pipeline"}
    ).items():
        print(f"{label:<34}{calls[name] * 1e6:7.1f} us {calls[name] / theirs:6.2f} of that")
    for name, seconds in imports.items():
        print(f"{f'import {name}':<34}{seconds * 1e3:7.1f} ms {seconds / imports['attrs']:6.2f} of attrs")
    print(f"bars: {CALL_BAR:.2f} for a call, {IMPORT_BAR} for an import")
    slowest_call = max(calls[name] for name in CASES)
    return int(slowest_call > CALL_BAR * theirs or max(imports.values()) > IMPORT_BAR * imports["attrs"])


if __name__ == "__main__":
    sys.exit(main())
