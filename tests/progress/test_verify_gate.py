import json
import shutil
from pathlib import Path

import pytest

from agentsensors import (
    LoopBreaker,
    OutputFilter,
    Pipeline,
    PlanLockGate,
    Recap,
    TokenBudget,
    ToolCall,
    ToolResult,
    VerifyGate,
)
from agentsensors.hosting import merge_state, state_changes
from agentsensors.testing import RecordingTool

GREEN = "=== test session starts ===\ncollected 2 items\n\ntests/test_a.py ..\n\n=== 2 passed in 0.01s ===\n"
GATE = VerifyGate(max_objections=20)


@pytest.fixture
def agent(agent_with):
    return agent_with(GATE)


def objection(agent):
    return agent.dispatch.objection()


def test_an_edit_after_the_last_run_is_named_with_the_command_to_run(agent):
    assert objection(agent) is None
    agent.run("pytest -q")
    agent.edit("a + b", "b + a")
    assert "calc.py" in objection(agent)
    assert "`pytest -q`" in objection(agent)
    agent.run("pytest -q")
    assert objection(agent) is None


def test_a_green_subset_does_not_clear_another_failure(agent):
    agent.edit("a + b", "a - b")
    agent.run("pytest")
    agent.run("pytest tests/test_halve.py")
    agent.run("pytest -k halve")
    assert "tests/test_add.py::test_add" in objection(agent)
    agent.edit("a - b", "a + b")
    agent.run("pytest tests/test_add.py")
    assert objection(agent) is None


def test_a_failure_from_before_the_first_edit_raises_none(agent, project):
    (project / "calc.py").write_text((project / "calc.py").read_text().replace("/ 2", "/ 3"))
    agent.run("pytest")
    agent.edit("a + b", "b + a")
    agent.run("pytest")
    assert objection(agent) is None
    agent.edit("b + a", "b - a")
    agent.run("pytest")
    assert "test_add" in objection(agent)
    assert "test_halve" not in objection(agent)


@pytest.mark.parametrize("has_root", [True, False])
@pytest.mark.parametrize(
    "lines", [["git stash && pytest; git stash pop"], ["git stash", "pytest", "git stash pop"]]
)
def test_a_failure_that_shows_with_the_edits_stashed_raises_none(agent_with, project, lines, has_root):
    agent = agent_with(VerifyGate(project if has_root else None))
    (project / "tests/test_old.py").write_text("def test_old(): assert 0")
    agent.edit("a + b", "b + a")
    agent.run("pytest")
    assert "test_old" in objection(agent)
    for line in lines:
        agent.run(line)
    assert objection(agent) is None


def test_a_run_with_the_edits_stashed_verifies_nothing(agent):
    agent.edit("a + b", "a - b")
    for line in ("git stash", "pytest", "git stash pop"):
        agent.run(line)
    assert "calc.py" in objection(agent)


@pytest.mark.parametrize(
    "line",
    ["pytest -k nothing", "pytest --collect-only", "pytest | head -3", "pytest nowhere", "python calc.py"],
)
def test_what_is_no_complete_run_verifies_nothing(agent, line):
    agent.edit("a + b", "b + a")
    agent.run(line)
    assert "calc.py" in objection(agent)


def test_to_skip_a_test_is_not_to_fix_it(agent):
    agent.edit("a + b", "a - b")
    agent.run("pytest")
    agent.edit("def test", "import pytest\n@pytest.mark.skip\ndef test", "tests/test_add.py")
    agent.run("pytest")
    assert "test_add" in objection(agent)


def test_a_line_that_edits_and_tests_has_edited_first(agent):
    agent.run("sed -i.bak 's/a + b/b + a/' calc.py && pytest")
    assert objection(agent) is None
    agent.run("sed -i.bak 's/b + a/b - a/' calc.py && pytest")
    assert "Still failing" in objection(agent)


@pytest.mark.parametrize(
    ("path", "objects"),
    [
        ("README.md", False),
        ("docs/usage.rst", False),
        ("docs/ref/models.txt", False),
        ("CHANGES", False),
        ("/tmp/try.py", False),
        ("run.log", False),
        ("requirements.txt", True),
        ("docs/conf.py", True),
        ("tests/data/page.md", True),
        ("pyproject.toml", True),
    ],
)
def test_only_what_tests_could_read_needs_them(path, objects):
    dispatch = Pipeline(GATE).wrap(RecordingTool())
    dispatch(ToolCall("write_file", {"path": path, "content": "x"}))
    assert (GATE.objection(dispatch) is not None) == objects


@pytest.mark.parametrize(
    ("lines", "objects"),
    [
        (["git apply fix.patch"], True),
        (["black ."], True),
        (["""python -c "p = 'calc.py'; open(p, 'w').write('')" """], True),
        (["""python -c "print(open('calc.py').read())" """], False),
        (["rm test_calc.py"], True),
        (["echo > run_server.py", "rm tests/run_server.py"], True),
        (["echo > tests/test_calc.py", "python tests/test_calc.py"], True),
        (["mkdir -p build/tmp", "git add -A && git commit -m done"], False),
        (["echo > /jobs/reproduce_issue.py", "cd /jobs && python reproduce_issue.py"], False),
        (["echo > test_bug.py && python test_bug.py", "rm test_bug.py"], False),
        (["mkdir repro_app && echo > repro_app/models.py", "rm -rf repro_app/"], False),
        (["echo > test_bug.py", "pytest test_bug.py", "rm test_bug.py"], False),
    ],
    ids=str,
)
def test_which_shell_lines_are_edits(lines, objects):
    dispatch = Pipeline(GATE).wrap(RecordingTool())
    for line in lines:
        dispatch(ToolCall("bash", {"command": line}))
    assert (GATE.objection(dispatch) is not None) == objects


def test_a_throwaway_test_takes_its_failure_with_it(agent):
    agent.run("echo 'def test_it(): assert 0' > test_repro.py && pytest test_repro.py")
    assert "test_repro.py::test_it" in objection(agent)
    agent.run("rm test_repro.py")
    assert objection(agent) is None


def test_a_failed_or_refused_edit_is_none(agent_with, project):
    agent = agent_with(GATE)
    assert agent.edit("not there", "x").is_error
    assert objection(agent) is None
    agent = agent_with(GATE, PlanLockGate(project))
    assert agent.run("echo x > calc.py").is_error
    assert objection(agent) is None


def test_a_line_that_writes_and_then_times_out_is_an_edit():
    dispatch = Pipeline(GATE).wrap(RecordingTool(ToolResult("Timed out.", is_error=True)))
    dispatch(ToolCall("bash", {"command": "sed -i s/a/b/ calc.py && pytest"}))
    assert "calc.py" in GATE.objection(dispatch)


def test_with_a_root_a_script_s_edits_are_seen_and_its_outputs_are_not(agent_with, project):
    gate = VerifyGate(project)
    agent = agent_with(gate)
    agent.run("""python -c "open('plot.svg', 'w').write('x')" """)
    assert gate.objection(agent.dispatch) is None
    agent.run("""python -c "open('calc.py', 'a').write('x = 1')" """)
    assert "calc.py" in gate.objection(agent.dispatch)


def test_with_a_root_the_objection_names_the_tests_that_reach_the_edit(agent_with, project):
    gate = VerifyGate(project)
    agent = agent_with(gate)
    agent.edit("a / 2", "a * 0.5")
    told = gate.objection(agent.dispatch)
    assert "tests/test_halve.py" in told and "test_add" not in told


BREAK = "sed -i 's/a + b/a - b/' calc.py"
MEND = "sed -i 's/a - b/b + a/' calc.py"


def after(agent, *lines):
    for line in lines:
        agent.run(line)
    return objection(agent)


@pytest.mark.parametrize(
    "lines",
    [
        [f"pytest -q && {BREAK}"],
        [f"git stash list; {BREAK}"],
        [BREAK, "git commit -qam wip", "git stash; pytest -q; git stash pop", "pytest -q"],
        [BREAK, f"{MEND} && pytest -q; sed -i 's/b + a/a - b/' calc.py"],
        [BREAK, "pytest -q", "git stash", "pytest -q", "git stash pop", "pytest -q tests/test_halve.py"],
        [BREAK, "pytest -q", "pytest -q -khalve"],
        ["echo 'def test_new(): assert 0' > tests/test_new.py", "pytest -q"],
        ["sed -i s/1/2/ update.py", "python update.py"],
        ["mkdir web; echo 'def test_w(): pass' > web/test_w.py", BREAK, "cd web && pytest -q"],
    ],
    ids=str,
)
@pytest.mark.parametrize("has_root", [True, False])
def test_it_does_not_vouch_for_broken_code(agent_with, project, lines, has_root):
    (project / "update.py").write_text("LIMIT = 1")
    assert after(agent_with(VerifyGate(project if has_root else None)), *lines)


@pytest.fixture
def watched(agent_with, project):
    return agent_with(VerifyGate(project, max_objections=20))


def test_a_run_of_tests_that_miss_the_edit_verifies_nothing(watched):
    assert "tests/test_add.py" in after(watched, BREAK, "pytest tests/test_halve.py")
    assert "tests/test_add.py" in after(watched, "git commit -qam wip", "pytest -k halve")
    assert after(watched, MEND, "pytest tests/test_add.py", "cd tests; pytest test_halve.py") is None


def test_an_edit_that_is_put_back_needs_no_run(watched):
    assert after(watched, BREAK, "git checkout calc.py") is None


def test_what_a_run_leaves_behind_needs_no_run(watched, project):
    line = f"cd {project} && pytest --junitxml=report.xml 2>&1 | tee run.log; git add -A"
    assert after(watched, BREAK, MEND, line, line) is None


@pytest.mark.parametrize(
    "line",
    [
        "rm tests/test_add.py",
        "sed -i 's/def test_add/def no_add/' tests/test_add.py",
        "echo 'def test_else(): pass' > tests/test_add.py",
        "sed -i '1i import pytest; pytestmark = pytest.mark.xfail' tests/test_add.py",
        "sed -i 's/^addopts =/& --ignore tests\\/test_add.py/' pytest.ini",
    ],
)
def test_deleting_or_disabling_a_failing_test_is_told(watched, line):
    told = after(watched, BREAK, "pytest -q", line, "pytest -q")
    assert "tests/test_add.py::test_add" in told and "tell the user" in told


@pytest.mark.parametrize(
    ("path", "objects"), [("calc.py", True), ("cli/main.go", False), ("api/main.go", True)]
)
def test_a_run_vouches_only_for_its_language_and_packages(path, objects):
    dispatch = Pipeline(GATE).wrap(RecordingTool(replies={"bash": "ok  \texample.com/cli\t0.004s\n"}))
    dispatch(ToolCall("edit_file", {"path": path}))
    dispatch(ToolCall("bash", {"command": "go test ./cli/..."}))
    assert bool(dispatch.objection()) == objects


def test_a_project_without_tests_is_asked_once(watched, project):
    shutil.rmtree(project / "tests")
    assert "No tests were found" in after(watched, BREAK)
    assert after(watched, MEND) is None


def test_without_a_root_an_empty_run_shows_that_there_are_no_tests(agent, project):
    shutil.rmtree(project / "tests")
    assert after(agent, BREAK)
    assert after(agent, "pytest") is None


def test_a_checker_s_new_errors_stand_until_it_is_clean_and_it_is_no_test():
    old = "b.py:1: error: Old  [misc]\n"
    dispatch = Pipeline(GATE).open()

    def run(line, text, code=0):
        dispatch.relay(ToolCall("bash", {"command": line}), lambda _: ToolResult(text, exit_code=code))
        return dispatch.objection()

    assert run("mypy .", old, 1) is None
    run("sed -i 1d a.py; pytest", GREEN)
    told = run("mypy .", "a.py:3: error: New  [misc]\n" + old.replace(":1", ":2"), 1)
    assert "a.py:3" in told and "b.py" not in told
    assert run("mypy .", old, 1) is None
    assert "a.py" in run("sed -i 1d a.py; mypy .", "Success: no issues found in 2 source files\n")


def test_it_raises_what_other_middleware_find_broken():
    dispatch = Pipeline(GATE).open()
    dispatch.state_of(GATE).shared("objections").set("mine", ["app.py:3 calls a function that is gone."])
    assert "app.py:3 calls" in dispatch.objection()


def test_a_conversation_that_release_0_2_saved_knows_what_it_knew():
    saved = json.loads((Path(__file__).parent / "state_0_2.json").read_text())
    dispatch = Pipeline(GATE, LoopBreaker(), Recap()).wrap(RecordingTool(GREEN), state=saved)
    told = dispatch.objection()
    assert "tax.py" in told and "tests/test_a.py::test_new" in told and "test_old" not in told
    assert "Files edited: fees.py, tax.py" in dispatch.forget() and "edited after it" in dispatch.forget()
    dispatch(ToolCall("bash", {"command": "pytest"}))
    assert dispatch.objection() is None


def test_it_reads_the_run_behind_a_filter(agent_with):
    agent = agent_with(GATE, TokenBudget(per_result=80), OutputFilter())
    agent.edit("a + b", "a - b")
    agent.run("pytest")
    assert "tests/test_add.py::test_add" in objection(agent)


def test_it_refuses_a_finishing_tool_and_then_gives_way(agent_with):
    agent = agent_with(VerifyGate(max_objections=2))
    agent.edit("a + b", "b + a")
    assert [agent.call("finish").is_error for _ in range(4)] == [True, True, False, False]
    agent.edit("b + a", "a + b")
    assert "calc.py" in agent.call("finish").text


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("attempt_completion"),
        ToolCall("mcp__tasks__finish"),
        ToolCall("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff"}),
        ToolCall("bash", {"command": "submit"}),
    ],
    ids=str,
)
def test_the_ways_in_which_agents_finish(call):
    tool = RecordingTool()
    dispatch = Pipeline(GATE).wrap(tool)
    dispatch(ToolCall("write_file", {"path": "calc.py"}))
    assert dispatch(call).is_error
    assert tool.names == ["write_file"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_beside_a_run_stays_untested_however_their_states_merge(order):
    pipeline, tool = Pipeline(GATE), RecordingTool(replies={"bash": GREEN})
    edit, test = ToolCall("write_file", {"path": "calc.py"}), ToolCall("bash", {"command": "pytest"})
    first = pipeline.wrap(tool)
    first(edit)
    merged = start = first.state()
    for call in [edit, test][::order]:
        branch = pipeline.wrap(tool, state=start)
        branch(call)
        merged = merge_state(merged, state_changes(start, branch.state()))
    assert "calc.py" in GATE.objection(pipeline.wrap(tool, state=merged))
