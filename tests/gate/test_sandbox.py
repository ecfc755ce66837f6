"""`explore="sandbox"`, under the real Landlock."""

import json
import shlex
import subprocess
import sys

import pytest

from agentsensors import Pipeline, PlanLockGate, ShellWorkspace, ToolCall
from agentsensors._gate import landlock
from agentsensors.testing import RecordingTool
from tests.gate.conftest import Agent, hidden, run_in

needs_landlock = pytest.mark.skipif(not landlock.version(), reason="needs Linux's Landlock")


@pytest.fixture
def agent(repository):
    return Agent(repository, explore="sandbox", scratch="work")


def test_where_it_cannot_be_enforced_it_says_so(root, monkeypatch):
    with pytest.raises(ValueError, match="not on this machine"):
        PlanLockGate(ShellWorkspace(RecordingTool(), root), explore="sandbox")
    monkeypatch.setattr(landlock, "version", lambda: 0)
    with pytest.raises(ValueError, match="has no Landlock"):
        PlanLockGate(root, explore="sandbox")


@needs_landlock
@pytest.mark.parametrize(
    "line",
    [
        "echo x >> alone.py",
        "sh -c 'touch pay/new.py' & wait",
        "rm -r pay",
        "mv alone.py ../alone.py",
        "mv ../project ../moved",
        "git commit --allow-empty -m x",
    ],
)
def test_a_write_is_denied_and_the_next_step_is_named(agent, root, line):
    assert "submit_impact_plan" in agent.really(hidden(line)).text
    assert run_in(root, "git status --short; git log --format=%s").stdout == "First\n"


@needs_landlock
def test_temporary_folders_and_scratch_work_though_the_project_is_in_one(agent, root):
    (root / "work").mkdir()
    line = "d=$(mktemp -d) && echo a > $d/a && mv $d/a work/a && rmdir $d && cat work/a 2> /dev/null"
    assert agent.really(hidden(line)).text == "a\n"
    assert agent.really(f"{hidden('echo b')} > ../out.txt; cat ../out.txt").text == "b\n"


@needs_landlock
def test_pytest_runs_and_keeps_its_cache(agent, root):
    (root / "test_it.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'a').touch()\n    assert 0\n")
    pytest_line = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest test_it.py"
    assert "warning" not in agent.really(pytest_line).text
    assert "rerun previous 1 failure" in agent.really(f"{pytest_line} --last-failed").text


@needs_landlock
def test_a_line_keeps_its_text_and_its_exit_code(agent):
    result = agent.really(hidden("yes 'a  $b' | head -1; exit 3"))
    assert (result.text.splitlines()[0], result.exit_code) == ("a  $b", 3)
    assert "pipe" not in result.text.lower()


@needs_landlock
def test_nothing_stays_locked(agent, root):
    modes = {path: path.stat().st_mode for path in root.rglob("*.py")}
    agent.really(hidden("kill -9 $$"))
    assert {path: path.stat().st_mode for path in root.rglob("*.py")} == modes
    agent.unlock("alone.py").really(hidden("echo planned > alone.py"))
    assert (root / "alone.py").read_text() == "planned\n"
    assert "Changed: notes.md" in agent.really(hidden("echo stray > notes.md")).text


@needs_landlock
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("shell", {"command": ["bash", "-c", hidden("rm alone.py")]}),
        ("exec_command", {"cmd": hidden("rm ../alone.py"), "workdir": "pay"}),
        ("run_commands", {"commands": ["ls", hidden("rm alone.py")]}),
        ("terminal", {"commands": ["cd pay", hidden("rm ../alone.py")]}),
    ],
)
def test_each_form_of_a_command_is_confined(root, name, args):
    def tool(call):
        lines = call.args.get("commands") or [call.args.get("cmd") or shlex.join(call.args["command"])]
        return run_in(root / call.args.get("workdir", "."), "\n".join(lines))

    result = Pipeline(PlanLockGate(root, explore="sandbox")).wrap(tool)(ToolCall(name, args))
    assert "Permission denied" in result.text
    assert (root / "alone.py").exists()


@needs_landlock
def test_middleware_further_in_still_sees_what_the_line_does(root):
    seen = []

    def watcher(call, context):
        seen.append(context.effects(call).runs_tests)
        return (yield call)

    Agent(root, inner=[watcher], explore="sandbox").call("bash", command="cd tests && pytest -q")
    assert seen == [True]


@needs_landlock
def test_what_cannot_be_confined_is_refused(agent):
    assert not agent.reaches("write_file", path="repro.py")
    assert not agent.reaches("write_stdin", chars="rm alone.py\n")
    assert not agent.reaches("Task", subagent_type="Explore")


@needs_landlock
def test_a_launcher_that_cannot_start_runs_nothing(root):
    command = [sys.executable, landlock.__file__, json.dumps([str(root), [], []]), "--", root / "missing"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == landlock.CANNOT_RUN
    assert "was not run" in done.stderr
