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


def test_git_may_put_a_file_back_only_where_that_loses_nothing(agent, root):
    agent.really(hidden("echo >> alone.py"))
    assert not agent.really("git checkout alone.py").is_error
    (root / "notes.md").write_text("The user's draft.\n")
    assert "Changed: notes.md" in agent.really(hidden("echo >> notes.md")).text
    for line in ("git checkout notes.md", "git checkout .", "rm notes.md"):
        assert "hold work that git does not have" in agent.really(line).text
    assert agent.reaches("edit_file", path="notes.md")


def test_an_uncommitted_file_that_a_script_moved_can_be_moved_back_but_not_removed(agent, root):
    (root / "draft.md").write_text("The user's draft.\n")
    assert "old.md (new)" in agent.really(hidden("mv draft.md old.md")).text
    assert "put it back first" in agent.really("rm old.md").text
    agent.really("mv old.md draft.md")
    assert (root / "draft.md").read_text() == "The user's draft.\n"
    assert agent.reaches("bash", command=NOTHING)


def saves_during(agent, line, names):
    """What the agent is told of a line during which the user saves some files."""
    pending = agent.dispatch.begin(ToolCall("bash", {"command": line}))
    for name in names:
        (agent.root / name).parent.mkdir(exist_ok=True)
        (agent.root / name).write_text("SAVED = 'in an editor'\n")
    return pending.finish("done").text


@pytest.mark.parametrize("line", ["pytest", "./build.sh"])
def test_what_the_user_saves_during_a_call_cannot_be_discarded(agent, line):
    told = saves_during(agent, line, ["alone.py", "drafts/idea.py", "tmp_notes.md"])
    assert "someone else" in told.lower()
    assert "Delete" not in told and "checkout" not in told
    for undo in (
        "git checkout alone.py",
        "rm -r drafts",
        "git clean -fd",
        "rm tmp_notes.md",
        "echo > alone.py",
    ):
        assert not agent.reaches("bash", command=undo)


def test_the_users_next_prompt_ends_a_hold_and_the_leave_to_undo(agent):
    agent.really(hidden("echo >> alone.py"))
    agent.dispatch.new_prompt()
    assert agent.reaches("bash", command=NOTHING)
    assert not agent.reaches("bash", command="git checkout alone.py")


def test_a_change_during_a_test_run_is_told_once_and_stops_nothing(agent):
    assert "alone.py" in saves_during(agent, "pytest", ["alone.py"])
    assert agent.reaches("bash", command=NOTHING)
    (agent.root / "alone.py").write_text("")
    assert saves_during(agent, "pytest", ["alone.py"]) == "done"


def test_a_file_that_the_call_does_not_name_can_be_put_back_once_it_is_read(agent):
    saves_during(agent, "./build.sh", ["out.txt"])
    assert "Read it again" in agent.really("rm out.txt").text
    agent.read("out.txt")
    agent.really("rm out.txt")
    assert agent.reaches("bash", command=NOTHING)


def test_a_file_that_git_no_longer_ignores_is_not_new(agent, root):
    run_in(root, "echo .env > .gitignore; git add -A; git commit -qm Ignore; echo KEY=1 > .env")
    assert "(new)" not in agent.really(hidden("echo > .gitignore")).text
    assert not agent.reaches("bash", command="rm .env")


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("ln -s pay shortcut", "shortcut (new)"),
        ("chmod +x alone.py", "Changed: alone.py"),
        ("git branch -qD feature", "feature (was "),
    ],
)
def test_links_modes_and_branches_are_seen(agent, root, line, told):
    run_in(root, "git branch feature")
    assert told in agent.really(hidden(line)).text


@pytest.mark.parametrize("line", ["echo >> library/core.py", "rm library/core.py"])
def test_a_file_of_a_submodule_is_seen_and_can_be_put_back(agent, root, line):
    commit = "git -c user.name=T -c user.email=t@example.com commit -qm Library"
    run_in(root.parent, f"git init -q library; cd library; echo x = 1 > core.py; git add .; {commit}")
    run_in(root, f"git -c protocol.file.allow=always submodule add ../library; {commit}").check_returncode()
    assert "Changed: library/core.py." in agent.really(hidden(line)).text
    run_in(root / "library", "git checkout core.py")
    assert agent.reaches("bash", command=NOTHING)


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
    assert "tests/test_fees.py" in agent.really("sh run_tests.sh").text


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
