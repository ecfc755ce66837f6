"""A failure stands until its test is seen to pass, or a run that surely includes it no longer shows it."""

import pytest

from agentsensors import Pipeline, ToolCall, ToolResult
from agentsensors._pipeline.history import History, recorded
from agentsensors.hosting import merge_state, state_changes

ONE, TWO = "tests/test_a.py::test_one", "tests/test_b.py::test_two"


def log(*failed, passed=3, more=""):
    lines = [f"FAILED {test} - assert 0" for test in failed]
    heading = ["=========== short test summary info ==========="] if failed else []
    counts = f"{len(failed)} failed, " if failed else ""
    text = "\n".join(
        ["F" * len(failed) + "." * passed, *heading, *lines, f"{counts}{passed} passed{more} in 0.10s\n"]
    )
    return ToolResult(text, exit_code=int(bool(failed)))


class Conversation:
    def __init__(self, askers=1, state=None):
        def ask(call, context):
            result = yield call
            self.answers.append(recorded(call, result, context).progress)
            return result

        self.answers, self.ask = [], ask
        self.dispatch = Pipeline(*[ask] * askers).open(state=state)

    def run(self, line, result=""):
        self.dispatch.relay(ToolCall("bash", {"command": line}), lambda _: result)
        return self.answers[-1]

    def standing(self):
        return [test for run in History(self.dispatch.state_of(self.ask)).runs() for test in run.failing]


def test_a_rerun_says_what_is_fixed_new_and_left():
    agent = Conversation()
    assert agent.run("pytest -q", log(ONE, TWO)).is_first
    progress = agent.run("pytest", log(TWO, "tests/test_c.py::test_three"))
    assert progress[:3] == ((ONE,), ("tests/test_c.py::test_three",), (TWO,))


def test_a_call_is_recorded_once_whoever_asks():
    agent = Conversation(askers=2)
    agent.run("pytest", log(ONE))
    assert [answer.new for answer in agent.answers] == [(ONE,), (ONE,)]


@pytest.mark.parametrize(
    "line",
    [
        "python -m pytest -x --tb short -n 2 -p no:cacheprovider 2>&1 | tail -5",
        "timeout 60 uv run pytest tests/",
        "pytest ./tests/test_a.py tests/test_c.py",
        f"pytest {ONE}",
        "cd tests && pytest test_a.py",
        "pytest -k 'test_one or test_three'",
        "pytest --lf",
        "make test",
    ],
)
def test_a_green_run_that_includes_the_test_clears_it(line):
    agent = Conversation()
    agent.run("pytest", log(ONE))
    assert agent.run(line, log(passed=4)).fixed == (ONE,)
    assert not agent.standing()


@pytest.mark.parametrize(
    "line",
    [
        "pytest tests/test_ab.py",
        "pytest tests/test_a.py::test_one_more",
        "cd web && pytest",
        "pytest -kother",
        "pytest -k 'not test_one'",
        "pytest -m one",
        f"pytest --deselect {ONE}",
        "pytest --ignore=tests/test_a.py",
        "PYTEST_ADDOPTS='-k other' pytest",
    ],
)
def test_a_green_run_of_other_tests_does_not(line):
    agent = Conversation()
    agent.run("pytest", log(ONE))
    assert agent.run(line, log(passed=9)).unknown == (ONE,)
    assert agent.standing() == [ONE]


def test_a_test_is_the_same_from_any_folder():
    agent = Conversation()
    agent.run("pytest", log(ONE))
    assert agent.run("cd tests && pytest", log("test_a.py::test_one")).left == ("test_a.py::test_one",)


@pytest.mark.parametrize(
    "after", [log(passed=3), log(passed=3, more=", 1 skipped")], ids=["deleted", "skipped"]
)
def test_a_test_that_is_deleted_or_skipped_is_not_fixed(after):
    agent = Conversation()
    agent.run("pytest", log(ONE))
    agent.run("sed -i 1d tests/test_a.py")
    assert agent.run("pytest", after).removed == (ONE,)
    assert agent.run(f"pytest {ONE}", log(passed=1)).fixed == (ONE,)


def test_a_log_that_does_not_name_all_failures_fixes_nothing():
    agent = Conversation()
    agent.run("pytest", log(ONE))
    assert not agent.run("pytest | tail -1", ToolResult("2 failed, 2 passed in 0.10s\n")).fixed


def test_a_pass_with_the_edits_stashed_clears_nothing():
    agent = Conversation()
    agent.run("sed -i 1d a.py; pytest", log(ONE))
    agent.run("git stash; pytest; git stash pop", log(passed=4))
    assert agent.standing() == [ONE]


def test_parallel_runs_keep_each_other_s_failures():
    merged = start = Conversation().dispatch.state()
    for test in (ONE, TWO):
        branch = Conversation(state=start)
        branch.run(f"pytest {test}", log(test))
        merged = merge_state(merged, state_changes(start, branch.dispatch.state()))
    assert sorted(Conversation(state=merged).standing()) == [ONE, TWO]


def test_a_failure_that_an_error_in_collection_hid_is_not_called_new():
    agent = Conversation()
    stopped = "ERROR tests/test_a.py - ImportError: no\n!!! Interrupted: 1 error during collection !!!\n"
    agent.run("pytest", ToolResult(f"{stopped}1 error in 0.10s\n", exit_code=2))
    assert agent.run("pytest", log(TWO)).new == ()
