"""The filter, cluster and plan-lock experiments, played by a script."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs

from agentsensors import FailureClusterer, Middleware, OutputFilter, Pipeline, PlanLockGate, ToolCall
from benchmarks.experiments.agent import Agent
from benchmarks.experiments.script import Turn, patch, plan, reads, run_tests, scripted
from benchmarks.experiments.workspace import MODULES, QUIET, VERBOSE, Workspace, workspace
from docs.examples.fixes import FIXES

Count = Callable[[str], int]

RAW, FAIR, OURS = "verbose pytest", "pytest -q --tb=short", "with middleware"

_DEBUG = (*VERBOSE, "-rA", "--log-level=DEBUG")
_ASSERTIONS = {
    "test_first_tier_discount": (1500, 0),
    "test_second_tier_discount": (4000, 1500),
    "test_first_tier_payout": (98_600, 97_100),
    "test_second_tier_payout": (489_500, 487_000),
}
_FURTHER_FAULTS = (
    {"path": "validator.py", "old": "unsupported currency", "new": "bad currency"},
    {"path": "validator.py", "old": "must be positive", "new": "is too small"},
    {"path": "validator.py", "old": 'if txn["id"] in seen', "new": 'if txn["ref"] in seen'},
    {"path": "settlement.py", "old": "= 290", "new": "= 280"},
)


@attrs.frozen
class Arm:
    """One conversation: its first test result, and what all its requests took in together."""

    first_result: str
    first_tokens: int
    input_tokens: int
    ends_green: bool


@attrs.frozen
class Experiment:
    """An experiment's arms by name, and each of its findings with whether it meets the bar."""

    title: str
    arms: dict[str, Arm]
    findings: dict[str, bool]

    @property
    def passes(self) -> bool:
        return all(self.findings.values()) and all(arm.ends_green for arm in self.arms.values())


def filter_experiment(count: Count) -> Experiment:
    def arm(flags: Sequence[str], *middleware: Middleware) -> Arm:
        with workspace(flags) as space:
            space.edit(fix for fix in FIXES if fix["path"] != "settlement.py")
            space.use_only("test_audit.py")
            turns = [run_tests(), reads(["settlement.py"]), patch(_pending(space)), run_tests()]
            return _play(space, middleware, turns, count)

    arms = {RAW: arm(_DEBUG), FAIR: arm(QUIET), OURS: arm(_DEBUG, OutputFilter())}
    before, after = len(arms[RAW].first_result), len(arms[OURS].first_result)
    kept = _assertions_kept(arms[OURS].first_result)
    findings = {
        f"{before:,} characters to {after:,}, {before / after:.0f} times smaller": before >= 40 * after,
        f"{kept} of 4 assertions kept, with both values": kept == 4,
    }
    return Experiment("Filter: 4 of 80 tests fail", arms, findings)


def cluster_experiment(count: Count) -> Experiment:
    def arm(flags: Sequence[str], *, clusters: bool = False) -> Arm:
        with workspace(flags) as space:
            middleware = [FailureClusterer(space.root), OutputFilter()] if clusters else []
            return _play(space, middleware, [run_tests(), reads(MODULES), patch(FIXES), run_tests()], count)

    arms = {RAW: arm(VERBOSE), FAIR: arm(QUIET), OURS: arm(VERBOSE, clusters=True)}
    causes = re.findall(r"^RC-\d+ .*?(\w+\.py):\d+", arms[OURS].first_result, re.MULTILINE)
    tokens, worst = arms[OURS].first_tokens, _report_when_all_fail()
    findings = {
        f"{len(causes)} causes, in {', '.join(causes)}": tuple(causes) == MODULES,
        f"{tokens} tokens for 222 failures": tokens < 500 and "222 failed" in arms[OURS].first_result,
        f"{count(worst)} tokens when all 500 fail": count(worst) < 1000 and "500 failed" in worst,
    }
    return Experiment("Cluster: 222 of 500 tests fail", arms, findings)


def plan_lock_experiment(count: Count) -> Experiment:
    on_disk: list[int] = []

    def turns(space: Workspace) -> Iterator[Turn]:
        yield run_tests()
        for fix in FIXES[:2]:
            content = space.read_file(fix["path"]).replace(fix["old"], fix["new"])
            yield [ToolCall("write_file", {"path": fix["path"], "content": content})]
        on_disk.append(len(FIXES) - len(_pending(space)))
        yield from (reads(MODULES), plan(FIXES), patch(_pending(space)), run_tests())

    def arm(*, locks: bool) -> Arm:
        with workspace(QUIET) as space:
            gates = [PlanLockGate(space.root, required_modules=MODULES)] if locks else []
            return _play(space, gates, turns(space), count)

    arms = {FAIR: arm(locks=False), OURS: arm(locks=True)}
    finding = "premature writes on the disk: {} without the gate, {} with it".format(*on_disk)
    return Experiment("Plan lock: 2 writes before any read", arms, {finding: on_disk == [2, 0]})


def _play(space: Workspace, middleware: Iterable[Middleware], turns: Iterable[Turn], count: Count) -> Arm:
    agent = Agent(Pipeline(*middleware).bind(space.tools()))
    agent.run(scripted(turns), most_turns=10)
    first = agent.results[0]
    return Arm(first, count(first), agent.input_tokens(count), space.run_tests().returncode == 0)


def _pending(space: Workspace) -> list[dict[str, str]]:
    return [fix for fix in FIXES if fix["new"] not in space.read_file(fix["path"])]


def _assertions_kept(report: str) -> int:
    failures, _ = json.JSONDecoder().raw_decode(report)
    told = {one["test"].rpartition("::")[2]: one for one in failures.get("failures", ())}
    return sum(
        told[test].get("assertion", "").startswith("assert batch[")
        and told[test].get("expected_vs_actual") == f"expected {expected}, got {actual}"
        for test, (expected, actual) in _ASSERTIONS.items()
        if test in told
    )


def _report_when_all_fail() -> str:
    with workspace(VERBOSE) as space:
        space.edit(_FURTHER_FAULTS)
        dispatch = Pipeline(FailureClusterer(space.root), OutputFilter()).bind(space.tools())
        return dispatch(ToolCall("run_tests")).text
