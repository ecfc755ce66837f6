"""`explore="audit"`, with a real shell in a real repository."""

import json
import subprocess

import pytest

from agentsensors import Pipeline, PlanLockGate, ShellWorkspace, ToolCall, ToolResult, standard_pipeline
from agentsensors.testing import RecordingTool
from tests.gate.conftest import Agent, hidden, run_in

NOTHING = hidden("true")


@pytest.fixture(params=["git", "no git", "git by shell", "no git by shell"])
def anywhere(request, root):
    """An audited agent, on each kind of project."""
    if request.param.startswith("git"):
        request.getfixturevalue("repository")
    remote = ShellWorkspace(lambda line: run_in("/", line), root) if "shell" in request.param else None
    return Agent(root, workspace=remote, explore="audit")


@pytest.fixture
def agent(repository):
    return Agent(repository, explore="audit")


def test_a_change_is_named_and_holds_scripts_until_it_is_undone(anywhere, root):
    notes = (root / "notes.md").read_text()
    assert anywhere.really(hidden("cat alone.py; mkdir __pycache__; touch __pycache__/a.pyc")).text.endswith(
        "return ALONE\n"
    )
    told = anywhere.really(hidden("echo more >> notes.md; touch pay/new.py")).text
    assert "Changed: notes.md, pay/new.py (new)." in told
    assert (root / "pay/new.py").exists(), "the gate reverts nothing"
    assert "notes.md" in anywhere.really(NOTHING).text
    assert anywhere.reaches("bash", command="cat notes.md")
    assert anywhere.reaches("bash", command="pytest")

    assert not anywhere.really("rm pay/new.py").is_error
    assert "Changed: notes.md." in anywhere.really(NOTHING).text
    assert not anywhere.really(f"printf '{notes}' > notes.md").is_error
    assert anywhere.really(NOTHING).text == ""
    assert not anywhere.reaches("write_file", path="notes.md"), "it was writable only to be put back"


def test_a_plan_that_covers_the_change_releases_it(agent):
    agent.really(hidden("echo more >> notes.md"))
    agent.unlock("alone.py")
    assert not agent.reaches("bash", command=NOTHING)
    assert agent.unlock("notes.md").reaches("bash", command=NOTHING)


def test_under_a_plan_only_what_strays_is_reported(anywhere):
    anywhere.unlock("alone.py")
    assert anywhere.really(hidden("echo >> alone.py")).text == ""
    told = anywhere.really(hidden("echo >> alone.py; rm notes.md")).text
    assert "outside the plan. Changed: notes.md." in told


def test_ignored_files_and_the_users_earlier_work_do_not_count(agent, root):
    (root / ".gitignore").write_text("build/\n")
    (root / "notes.md").write_text("The user's draft.\n")
    assert agent.really(hidden("mkdir build; touch build/a.o notes.md")).text == ""
    (root / "shop.py").write_text("# saved by the user between two lines\n")
    assert agent.really(NOTHING).text == ""


def test_git_checkout_is_offered_only_where_it_loses_nothing(agent, root):
    assert "`git checkout`" in agent.really(hidden("echo >> alone.py")).text
    agent.really("git checkout alone.py")
    (root / "notes.md").write_text("The user's draft.\n")
    told = agent.really(hidden("echo >> notes.md")).text
    assert "Changed: notes.md" in told
    assert "checkout" not in told


def test_a_checkout_that_converts_line_endings_puts_a_file_back(agent, root):
    run_in(root, "git config core.autocrlf true; rm alone.py; git checkout -q alone.py")
    assert "Changed: alone.py" in agent.really(hidden("echo x >> alone.py")).text
    agent.really("git checkout alone.py")
    assert agent.reaches("bash", command=NOTHING)


def test_a_script_cannot_hide_a_change_by_committing_it(agent):
    assert "Changed: alone.py" in agent.really(hidden("echo >> alone.py; git commit -qam hide")).text


def test_a_change_of_branch_is_told_and_holds_nothing(agent, root):
    run_in(root, "git switch -qc other; echo >> shop.py; git commit -qam other; git switch -q -")
    assert "which changed shop.py" in agent.really("git switch -q other").text
    assert agent.reaches("bash", command=NOTHING)


def test_a_test_run_that_writes_is_reported(agent, root):
    (root / "run_tests.sh").write_text("echo new > tests/test_fees.py\n")
    assert "Changed: tests/test_fees.py" in agent.really("sh run_tests.sh").text


def test_a_script_that_timed_out_is_still_audited(repository):
    def bash(call):
        (repository / "alone.py").write_text("")
        raise subprocess.TimeoutExpired("fix.sh", 1)

    dispatch = Pipeline(PlanLockGate(repository, explore="audit")).wrap(bash)
    with pytest.raises(subprocess.TimeoutExpired):
        dispatch(ToolCall("bash", {"command": "./fix.sh"}))
    assert "Changed: alone.py" in dispatch(ToolCall("bash", {"command": "./fix.sh"})).text


def test_the_audit_ends_in_another_process(repository):
    pipeline = Pipeline(PlanLockGate(repository, explore="audit"))
    first = pipeline.open()
    saved = json.dumps([first.begin(ToolCall("bash", {"command": "./fix.sh"})).save(), first.state()])
    (repository / "alone.py").write_text("")
    pending, state = json.loads(saved)
    second = pipeline.open(state=state)
    assert "Changed: alone.py" in second.resume(pending).finish("done").text
    assert second.begin(ToolCall("bash", {"command": "./fix.sh"})).result.is_error


def test_a_result_in_json_stays_json(repository):
    def bash(call):
        (repository / "alone.py").write_text("")
        return '{"stdout": "done"}'

    dispatch = Pipeline(PlanLockGate(repository, explore="audit")).wrap(bash)
    result = json.loads(dispatch(ToolCall("bash", {"command": "./fix.sh"})).text)
    assert result["stdout"] == "done"
    assert "alone.py" in result["_gate"]


@pytest.mark.parametrize(
    "line", ["sed -i s/a/b/ alone.py", "./x.sh > notes.md", "git commit -am x", "ruff format", "jest -u"]
)
def test_a_write_that_can_be_seen_is_refused(agent, line):
    assert not agent.reaches("bash", command=line)


@pytest.mark.parametrize(
    ("name", "args", "runs"),
    [
        ("Task", {"subagent_type": "Explore"}, True),
        ("Skill", {"skill": "review"}, True),
        ("write_stdin", {"chars": "y\n"}, True),
        ("Task", {"subagent_type": "general-purpose"}, False),
        ("deploy", {}, False),
    ],
)
def test_of_other_tools_those_that_explore_run(agent, name, args, runs):
    assert agent.reaches(name, **args) == runs


def test_the_standard_pipeline_audits(root):
    dispatch = standard_pipeline(root).wrap(RecordingTool("ok"))
    assert dispatch(ToolCall("bash", {"command": "python repro.py"})).text == "ok"


FAULTS = {
    "fails": lambda done: ToolResult("connection lost", exit_code=255),
    "cuts": lambda done: ToolResult(done.stdout[: len(done.stdout) // 2], exit_code=0),
    "raises": lambda done: 1 / 0,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_workspace_that_fails_makes_the_gate_refuse(root, fault):
    outcome = [lambda done: done]
    remote = ShellWorkspace(lambda line: outcome[0](run_in("/", line)), root)
    agent = Agent(root, workspace=remote, explore="audit").unlock("alone.py")
    outcome[0] = FAULTS[fault]
    assert not agent.reaches("write_file", path="alone.py")
    assert not agent.reaches("bash", command=NOTHING)
    assert "could not look at the project" in agent.submit({"new.py": "create"}).text
    assert agent.call("read_file", path="notes.md").text == "Some notes.\n"


def test_a_workspace_that_fails_after_the_line_says_so(root):
    calls = []

    def run(line):
        return ToolResult("connection lost", exit_code=255) if calls else run_in("/", line)

    gate = PlanLockGate(ShellWorkspace(run, root), explore="audit")
    result = Pipeline(gate).wrap(lambda call: calls.append(call) or "ran")(
        ToolCall("bash", {"command": "./x"})
    )
    assert result.text.startswith("ran\n[The gate could not check what this call changed")
