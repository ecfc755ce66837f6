import itertools
import json

import pytest

from agentsensors import Halt, LoopBreaker, Pipeline, ToolCall, ToolResult, standard_pipeline
from agentsensors.testing import RecordingTool

FAILURE = ToolResult("make: *** No rule to make target 'all'.", is_error=True, exit_code=2)


def shell(line, **args):
    return ToolCall("bash", {"command": line, **args})


def outcomes(calls, reply=FAILURE, breaker=None):
    """What became of each call: passed untouched (.), noted (n) or refused (r)."""
    tool = RecordingTool(reply)
    dispatch = Pipeline(breaker or LoopBreaker()).wrap(tool)
    return "".join(outcome(dispatch(call)) for call in calls)


def outcome(result):
    return "r" if result.text.startswith("Refused") else "n" if "[Loop:" in result.text else "."


def test_a_repeat_is_noted_and_then_refused():
    assert outcomes([shell("make")] * 5) == "..nrr"


def test_two_calls_that_take_turns_are_a_loop():
    """The first `make all` may have changed something, so the first `make` does not count."""
    assert outcomes([shell("make"), shell("make all")] * 5) == ".....nnrrr"


def test_a_new_description_does_not_make_a_call_new():
    assert outcomes([shell("make", description=f"Try {number}") for number in range(4)]) == "..nr"


@pytest.mark.parametrize(
    "text",
    [
        "failed in 0.{}s",
        "<Cart at 0x7f3a0000{0}{0}>",
        "2026-01-01T10:00:0{} error",
        "/tmp/pytest-{}/a is missing",
    ],
)
def test_times_and_addresses_do_not_make_a_result_new(text):
    numbers = itertools.count()
    assert outcomes([shell("make")] * 4, lambda _: text.format(next(numbers))) == "..nr"


def test_a_result_that_changes_is_no_loop():
    numbers = itertools.count()
    assert outcomes([shell("wc -l build.log")] * 9, lambda _: str(next(numbers))) == "." * 9


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        ([shell("sleep 5; curl localhost:8000")] * 8, FAILURE),
        ([shell("sleep 5"), shell("curl localhost:8000")] * 4, FAILURE),
        ([shell("gh run view 7")] * 8, "status: in_progress"),
        ([ToolCall("BashOutput", {"bash_id": "1"})] * 8, "(no new output)"),
        ([ToolCall("write_stdin", {"session_id": 1, "chars": ""})] * 8, ""),
        ([ToolCall("read_file", {"path": "a.py", "offset": 100 * page}) for page in range(8)], "text"),
    ],
)
def test_polling_and_paging_are_no_loops(calls, reply):
    assert outcomes(calls, reply) == "." * 8


def test_parallel_copies_count_once():
    assert outcomes([ToolCall("bash", {"command": "make"}, turn=1)] * 5) == "....."


def test_anything_new_lifts_a_refusal():
    assert outcomes([*[shell("make")] * 4, shell("cat Makefile"), shell("make")])[-1] != "r"


def test_forgetting_lifts_a_refusal():
    dispatch = Pipeline(LoopBreaker()).wrap(RecordingTool(FAILURE))
    assert [outcome(dispatch(shell("make"))) for _ in range(4)][-1] == "r"
    dispatch.forget()
    assert dispatch(shell("make")) == FAILURE


def test_halting_is_an_option():
    with pytest.raises(Halt, match="make"):
        outcomes([shell("make")] * 4, breaker=LoopBreaker(on_repeat="halt"))


def test_one_undo_is_no_loop_and_going_back_again_is(agent_with):
    agent = agent_with(LoopBreaker())
    there, back = ("a + b", "a - b"), ("a - b", "a + b")
    assert "".join(outcome(agent.edit(*edit)) for edit in [there, back, there, back, back]) == "..nnr"


def test_rounds_of_edits_that_fix_nothing_are_listed(agent_with):
    agent = agent_with(LoopBreaker())
    results = []
    for old, new in itertools.pairwise(["a + b", "a - b", "a * b", "b - a"]):
        agent.edit(old, new)
        results.append(agent.run("pytest -q"))
    assert "".join(map(outcome, results)) == "..n"
    note = results[-1].text.partition("[Loop:")[2]
    assert "2. edited calc.py to `a * b`; then 1 failed, first tests/test_add.py::test_add" in note
    assert "hypothesis" in note


def test_edits_that_fix_one_test_each_are_progress(agent_with):
    agent = agent_with(LoopBreaker(rounds=2))
    agent.run("sed -i.bak 's/a + b/a - b/; s/2$/3/' calc.py")
    results = [agent.run("pytest -q")]
    for edit in [("a - b", "a + b"), ("/ 3", "/ 2")]:
        agent.edit(*edit)
        results.append(agent.run("pytest -q"))
    assert "".join(map(outcome, results)) == "..."


def test_the_standard_pipeline_breaks_a_loop_of_test_runs(agent_with, project):
    (project / "calc.py").write_text("add = halve = None\n")
    agent = agent_with(standard_pipeline(project))
    assert "".join(outcome(agent.run("pytest -q")) for _ in range(4)) == "..nr"


def test_an_edit_that_the_gate_kept_refusing_goes_through_after_a_plan(agent_with, project):
    agent = agent_with(standard_pipeline(project))
    for _ in range(5):
        assert agent.edit("A calculator.", "A small calculator.", "README.md").is_error
    agent.call("read_file", path="README.md")
    plan = agent.call("submit_impact_plan", module_plan=[{"path": "README.md", "change": "Reword."}])
    assert not plan.is_error, plan.text
    assert agent.edit("A calculator.", "A small calculator.", "README.md").text == "Written."


def test_its_state_is_bounded():
    dispatch = Pipeline(LoopBreaker()).wrap(RecordingTool())
    sizes = []
    for number in range(1000):
        dispatch(ToolCall("write_file", {"path": f"{number}.py"}))
        if number in (199, 999):
            sizes.append(len(json.dumps(dispatch.state())))
    assert sizes[1] < 1.1 * sizes[0]
