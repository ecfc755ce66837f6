import pytest

from agentsensors import OutputFilter, Pipeline, PlanLockGate, TokenBudget, ToolCall, ToolResult, VerifyGate
from agentsensors.hosting import merge_state, state_changes
from agentsensors.testing import RecordingTool

GREEN = "=== test session starts ===\ncollected 2 items\n\ntests/test_a.py ..\n\n=== 2 passed in 0.01s ===\n"
GATE = VerifyGate(max_objections=20)


@pytest.fixture
def agent(agent_with):
    return agent_with(GATE)


def objection(agent):
    return GATE.objection(agent.dispatch)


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


def test_a_failure_that_shows_with_the_edits_stashed_raises_none(agent):
    agent.run("echo 'def test_old(): assert 0' > tests/test_old.py")
    agent.edit("a + b", "b + a")
    agent.run("pytest")
    assert "test_old" in objection(agent)
    agent.run("git stash && pytest; git stash pop")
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
