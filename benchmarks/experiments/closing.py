"""Scripts that go in circles, finish too soon and test too much, each without and with our help.

Real pytest runs on a copy of the settlement example. Exits 1 if the help makes no difference.
"""

import sys
from collections.abc import Iterator

import attrs

from agentsensors import LoopBreaker, Middleware, Pipeline, ToolCall, VerifyGate, affected_tests, parse_run
from benchmarks.experiments.agent import Agent
from benchmarks.experiments.script import Turn, patch, run_tests, scripted
from benchmarks.experiments.workspace import QUIET, workspace
from docs.examples.fixes import FIXES

_REPEATS = 8
_SLIP = {"path": "statement.py", "old": '"|".join', "new": '" | ".join'}


@attrs.frozen
class Outcome:
    """How a conversation went."""

    test_runs: int
    refusals: int
    result_tokens: int
    ends_green: bool


def loop(*middleware: Middleware) -> Outcome:
    """The script runs the failing tests again and again, whatever it is told, and then mends the fault."""
    turns = [patch(FIXES[::2]), *[run_tests()] * _REPEATS, patch([FIXES[1]]), run_tests()]
    with workspace(QUIET) as space:
        agent = Agent(Pipeline(*middleware).bind(space.tools()))
        agent.run(scripted(turns), most_turns=20)
        return _outcome(agent, space.run_tests().returncode == 0)


def early_finish(*middleware: Middleware) -> Outcome:
    """The script breaks the code after a green run, and finishes. If refused, it tests and mends."""

    def finish() -> str:
        """Say that the task is done."""
        return "Finished."

    def turns() -> Iterator[Turn]:
        yield from (patch(FIXES), run_tests(), patch([_SLIP]), [ToolCall("finish")])
        if agent.results[-1] != "Finished.":
            undo = {**_SLIP, "old": _SLIP["new"], "new": _SLIP["old"]}
            yield from (run_tests(), patch([undo]), run_tests(), [ToolCall("finish")])

    with workspace(QUIET) as space:
        agent = Agent(Pipeline(*middleware).bind([*space.tools(), finish]))
        agent.run(scripted(turns()), most_turns=20)
        return _outcome(agent, space.run_tests().returncode == 0)


def after_one_edit(*, select: bool) -> tuple[int, int]:
    """How many tests run after a slip in one module of a green project, and how many of them fail."""
    with workspace(QUIET) as space:
        space.edit([*FIXES, _SLIP])
        chosen = affected_tests(space.root, [_SLIP["path"]]) if select else []
        done = attrs.evolve(space, flags=[*QUIET, *chosen]).run_tests()
    run = parse_run(done.stdout.decode(), exit_code=done.returncode)
    assert run and run.passed and run.failed
    return run.passed + run.failed, run.failed


def _outcome(agent: Agent, ends_green: bool) -> Outcome:
    ledger = agent.dispatch.ledger()
    tests = ledger.tools["run_tests"]
    return Outcome(tests.calls - tests.refused, ledger.total.refused, ledger.total.tokens_out, ends_green)


def main() -> int:
    arms = {
        "Loop": loop(),
        "Loop, LoopBreaker": loop(LoopBreaker()),
        "Early finish": early_finish(),
        "Early finish, VerifyGate": early_finish(VerifyGate()),
    }
    print(f"{'':<26}{'test runs':>10}{'refusals':>10}{'result tokens':>15}  ends")
    for name, arm in arms.items():
        ending = "green" if arm.ends_green else "failing"
        print(f"{name:<26}{arm.test_runs:>10}{arm.refusals:>10}{arm.result_tokens:>15,}  {ending}")
    (every, failing), (chosen, found) = after_one_edit(select=False), after_one_edit(select=True)
    print(f"After one edit, {failing} of {every} tests fail. affected_tests runs {chosen}, and {found} fail.")
    looping, broken, hasty, verified = arms.values()
    ends_better = verified.ends_green and not hasty.ends_green
    return not (broken.test_runs < looping.test_runs and ends_better and found == failing and chosen < every)


if __name__ == "__main__":
    sys.exit(main())
