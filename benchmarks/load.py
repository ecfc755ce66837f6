"""Many conversations on one pipeline, and how long a cold call graph keeps other tasks waiting."""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from agentsensors import (
    Dispatcher,
    FailureClusterer,
    LoopBreaker,
    OutputFilter,
    Pipeline,
    PlanLockGate,
    Recap,
    RepeatFilter,
    TokenBudget,
    ToolCall,
    ToolResult,
    VerifyGate,
    estimate_tokens,
)
from benchmarks.support import LARGE_PROJECT, release

CONVERSATIONS = 1000
THREADS = 32
PARALLEL_READS = 8
TOTAL = 100_000
TICK = 0.001
STALL_BAR = 0.25

Script: TypeAlias = Generator[list[ToolCall], list[ToolResult], None]

LOG = """\
============================= test session starts ==============================
collected 1 item

test_{name}.py F                                                          [100%]

=================================== FAILURES ===================================
__________________________________ test_{name} _________________________________
test_{name}.py:4: in test_{name}
    assert {function}(1) == 1
E   assert 0 == 1
----------------------------- Captured stdout call -----------------------------
{noise}
=========================== short test summary info ============================
FAILED test_{name}.py::test_{name} - assert 0 == 1
============================== 1 failed in 0.01s ===============================
"""


def every_middleware(root: Path, gate: PlanLockGate, budget: TokenBudget) -> Pipeline:
    sensors = FailureClusterer(root), OutputFilter()
    return Pipeline(LoopBreaker(), VerifyGate(), gate, RepeatFilter(), budget, *sensors, Recap())


class Crowd:
    """Conversations that share a pipeline. Every other one submits a plan, for a file of its own."""

    def __init__(self, root: Path, size: int) -> None:
        self._gate, self._budget = PlanLockGate(root, explore="audit"), TokenBudget(total=TOTAL)
        pipeline = every_middleware(root, self._gate, self._budget)
        self._dispatchers = [pipeline.wrap(self._tool) for _ in range(size)]
        self._handles: dict[int, str] = {}
        self.faults: list[str] = []

    def run_on_threads(self) -> None:
        def play(number: int) -> None:
            script, results = self._script(number), None
            with suppress(StopIteration):
                while True:
                    results = list(calls.map(self._dispatchers[number], script.send(results)))  # type: ignore[arg-type]

        with ThreadPoolExecutor(THREADS) as conversations, ThreadPoolExecutor(THREADS) as calls:
            list(conversations.map(play, range(len(self._dispatchers))))

    def run_as_tasks(self) -> None:
        async def play(number: int) -> None:
            script, results = self._script(number), None
            with suppress(StopIteration):
                while True:
                    results = await self._dispatchers[number].abatch(script.send(results))  # type: ignore[arg-type]

        async def play_all() -> None:
            await asyncio.gather(*map(play, range(len(self._dispatchers))))

        asyncio.run(play_all())

    @property
    def calls(self) -> int:
        return sum(dispatch.ledger().total.calls for dispatch in self._dispatchers)

    @staticmethod
    def _tool(call: ToolCall) -> str:
        if call.name == "run_tests":
            return LOG.format(name=call.args["name"], function="fee", noise="noise\n" * 200)
        return f"# {call.args['path']}\n"

    def _script(self, number: int) -> Script:
        name, plans = f"c{number}_", number % 2 == 0
        reads = [ToolCall("read_file", {"path": f"{name}{n}.py"}) for n in range(PARALLEL_READS)]
        results = yield [ToolCall("run_tests", {"name": name}), *reads]
        self._handles[number] = re.findall(r'"([0-9a-f]{10})"', results[0].text)[-1]
        stranger = next((handle for n, handle in self._handles.copy().items() if n != number), "none")
        own, foreign = yield [
            ToolCall("read_output", {"handle": handle, "search": "FAILED"})
            for handle in (self._handles[number], stranger)
        ]
        plan = {f"{name}.py": "create it"}
        if plans:
            yield [ToolCall("submit_impact_plan", {"module_plan": plan})]
        writes = yield [ToolCall("write_file", {"path": f"c{n}_.py"}) for n in (number, number ^ 1)]
        spent = [*results, own, foreign, *(write for write in writes if not write.is_error)]
        dispatch = self._dispatchers[number]
        checks = {
            "reads its own output": name in results[0].text and name in own.text,
            "cannot read another's": foreign.is_error,
            "writes only under its own plan": [write.is_error for write in writes] == [not plans, True],
            "keeps its own plan": self._gate.plan(dispatch) == (plan if plans else None),
            "counts every call": dispatch.ledger().total.calls == PARALLEL_READS + 5 + plans,
            "counts every token": self._spent(dispatch) == sum(estimate_tokens(one.text) for one in spent),
            "holds only its own state": set(re.findall(r"\bc\d+_", json.dumps(dispatch.state()))) == {name},
        }
        self.faults += [
            f"conversation {number} fails: {check}" for check, holds in checks.items() if not holds
        ]

    def _spent(self, dispatch: Dispatcher) -> int:
        return TOTAL - (self._budget.remaining(dispatch) or 0)


async def longest_stall(dispatch: Dispatcher, call: ToolCall) -> dict[str, Any]:
    """Send a call while another task asks to wake every millisecond.

    A stall is counted in this process's CPU time too, since the clock includes other processes' work.
    """
    started = time.perf_counter()
    task = asyncio.create_task(dispatch.acall(call))
    by_clock = by_cpu = 0.0
    while not task.done():
        clock, cpu = time.perf_counter(), time.process_time()
        await asyncio.sleep(TICK)
        by_clock, by_cpu = max(by_clock, time.perf_counter() - clock), max(by_cpu, time.process_time() - cpu)
    return {
        "text": task.result().text,
        "seconds": time.perf_counter() - started,
        "clock": by_clock,
        "cpu": by_cpu,
    }


def cold_call(root: Path, tool: str) -> dict[str, Any]:
    """The first call of a process that needs the graph: a failing run, or a plan."""
    module = "sympy/core/expr.py"
    test = "from sympy import simplify\n\ndef test_cold():\n    assert simplify(1) == 1\n"
    (root / "test_cold.py").write_text(test)
    log = LOG.format(name="cold", function="simplify", noise="noise\n" * 200)
    pipeline = every_middleware(root, PlanLockGate(root, explore="audit"), TokenBudget())
    dispatch = pipeline.wrap(lambda call: log if call.name == "run_tests" else "source")
    dispatch(ToolCall("read_file", {"path": module}))
    return asyncio.run(longest_stall(dispatch, ToolCall(tool, {"module_plan": {module: "change it"}})))


def report_crowd(root: Path, title: str, run: Callable[[Crowd], None]) -> bool:
    crowd, started = Crowd(root, CONVERSATIONS), time.process_time()
    run(crowd)
    seconds = time.process_time() - started
    print(
        f"{CONVERSATIONS} conversations {title}: {crowd.calls} calls in {seconds:.1f} s of CPU, "
        f"{len(crowd.faults)} faults",
        *crowd.faults[:5],
        sep="\n  ",
    )
    return not crowd.faults


def report_stall(root: Path, tool: str, evidence: str) -> bool:
    cold = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.load", root, tool]))
    assert evidence in cold["text"], f"the graph was not used: {cold['text']}"
    print(
        f"cold {tool} on {' '.join(LARGE_PROJECT)}: {cold['seconds']:.1f} s, longest stall "
        f"{cold['clock'] * 1e3:.0f} ms by the clock, {cold['cpu'] * 1e3:.0f} ms of CPU "
        f"(bar {STALL_BAR * 1e3:.0f})"
    )
    return bool(cold["cpu"] <= STALL_BAR)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            report_crowd(Path(folder), f"on {THREADS} threads", Crowd.run_on_threads),
            report_crowd(Path(folder), "as tasks", Crowd.run_as_tasks),
        ]
        root = release(*LARGE_PROJECT, Path(folder, "large"))
        passed += [
            report_stall(root, "run_tests", " sympy/"),
            report_stall(root, "submit_impact_plan", "import"),
        ]
    return int(not all(passed))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(cold_call(Path(sys.argv[1]), sys.argv[2])))
    else:
        sys.exit(main())
