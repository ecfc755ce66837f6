import itertools
import json

import pytest

from agentsensors import Halt, LoopBreaker, Pipeline, ToolCall, ToolResult, VerifyGate, standard_pipeline
from agentsensors.testing import RecordingTool

FAILURE = ToolResult("make: *** No rule to make target 'all'.", is_error=True, exit_code=2)
DOWN = ToolResult("curl: (7) Failed to connect to localhost port 8000", exit_code=7)


def shell(line, **args):
    return ToolCall("bash", {"command": line, **args})


def outcomes(calls, reply=FAILURE, breaker=None):
    """What became of each call: passed untouched (.), noted (n) or refused (r)."""
    tool = RecordingTool(reply)
    dispatch = Pipeline(breaker or LoopBreaker()).wrap(tool)
    return "".join(outcome(dispatch(call)) for call in calls)


def outcome(result):
    return "r" if result.text.startswith("Refused") else "n" if "Loop:" in result.text else "."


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
        "403 Forbidden (request id req_7f{0}a)",
        '{{"error": "quota", "requestId": "Zk{0}Qx"}}',
        "denied, see 4bf92f3577b34da{0}a3ce929d",
    ],
)
def test_times_addresses_and_ids_do_not_make_a_failure_new(text):
    numbers = itertools.count()
    assert (
        outcomes([shell("make")] * 4, lambda _: ToolResult(text.format(next(numbers)), exit_code=1)) == "..nr"
    )


def test_a_result_that_changes_is_no_loop():
    numbers = itertools.count()
    assert outcomes([shell("wc -l build.log")] * 9, lambda _: str(next(numbers))) == "." * 9


@pytest.mark.parametrize(
    ("calls", "reply"),
    [
        ([shell("sleep 5; curl localhost:8000")] * 8, DOWN),
        ([shell("sleep 5"), shell("curl localhost:8000")] * 4, DOWN),
        ([shell("")] * 8, ToolResult("Nothing new in 30 seconds.", exit_code=-1)),
        ([ToolCall("TodoWrite", {"todos": []})] * 8, "Saved."),
        ([shell("git reset --soft HEAD~1")] * 8, ""),
        ([shell("gh run view 7")] * 8, "status: in_progress"),
        ([ToolCall("BashOutput", {"bash_id": "1"})] * 8, "(no new output)"),
        ([ToolCall("write_stdin", {"session_id": 1, "chars": ""})] * 8, ""),
        ([ToolCall("read_file", {"path": "a.py", "offset": 100 * page}) for page in range(8)], "text"),
    ],
)
def test_polling_and_paging_are_no_loops(calls, reply):
    assert outcomes(calls, reply) == "." * 8


def test_a_call_that_succeeds_is_noted_and_never_refused():
    assert outcomes([shell("make")] * 5, "Nothing to be done.") == "..nnn"
    assert outcomes([ToolCall("read_file", {"path": "a.py"})] * 5, "text") == "...nn"


def test_a_poll_between_the_repeats_does_not_hide_a_loop():
    def reply(call):
        return FAILURE if call.name == "bash" else "status: running"

    assert outcomes([shell("make"), ToolCall("BashOutput")] * 7, reply)[::2] == ".....nn"


def test_a_failing_command_that_changes_the_project_each_time_is_no_loop(agent_with, project):
    agent = agent_with(VerifyGate(project), LoopBreaker())
    assert [outcome(agent.run("echo 'x = 1' >> calc.py; false")) for _ in range(5)] == ["."] * 5


def test_a_command_s_own_log_is_no_change(agent_with, project):
    agent = agent_with(VerifyGate(project), LoopBreaker())
    assert "".join(outcome(agent.run("echo failed | tee -a run.log; false")) for _ in range(4)) == "..nr"


def test_a_word_from_the_user_starts_the_count_again():
    dispatch = Pipeline(LoopBreaker()).wrap(RecordingTool(FAILURE))
    assert [outcome(dispatch(shell("make"))) for _ in range(4)][-1] == "r"
    dispatch.new_prompt()
    assert "".join(outcome(dispatch(shell("make"))) for _ in range(4)) == "..nr"


def test_its_note_keeps_json_valid():
    dispatch = Pipeline(LoopBreaker()).wrap(RecordingTool('{"ok": false, "error": "no such crate"}'))
    reply = [json.loads(dispatch(ToolCall("ship")).text) for _ in range(3)][-1]
    assert reply["error"] == "no such crate" and reply["_loop"].startswith("Loop:")


def test_a_checker_that_stays_red_makes_rounds_though_the_tests_pass():
    dispatch, seen = Pipeline(LoopBreaker()).open(), ""
    for line in range(1, 4):
        red = ToolResult(f"src/a.ts({line},7): error TS2322: Type 'string' is no 'number'.\n", exit_code=2)
        dispatch.relay(ToolCall("edit_file", {"path": "src/a.ts", "new": str(line)}), lambda _: "Edited.")
        dispatch.relay(shell("pytest"), lambda _: "..\n2 passed in 0.01s\n")
        dispatch.relay(shell("npx eslint ."), lambda _: ToolResult("", exit_code=0))
        result = dispatch.relay(shell("npx tsc"), lambda _, red=red: red)
        seen += outcome(result)
    assert seen == "..n" and "then 1 failed, first src/a.ts:3: TS2322" in result.text


def test_a_script_that_edits_back_and_forth_is_seen_with_a_root(agent_with, project):
    (project / "flip.sh").write_text("sed -i 's/a + b/X/; s/b + a/a + b/; s/X/b + a/' calc.py")
    agent = agent_with(VerifyGate(project), LoopBreaker())
    assert "".join(outcome(agent.run("sh flip.sh")) for _ in range(3)) == "..n"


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
    assert "".join(outcome(agent.edit(*edit)) for edit in [there, back, there, back]) == "..nn"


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
    for number in range(500):
        dispatch(ToolCall("write_file", {"path": f"{number}.py"}))
        if number in (249, 499):
            sizes.append(len(json.dumps(dispatch.state())))
    assert sizes[1] < 1.1 * sizes[0]
