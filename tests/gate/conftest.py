import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from agentsensors import Pipeline, PlanLockGate, ToolCall
from agentsensors.testing import RecordingTool

FILES = {
    "pay/__init__.py": "from pay.fees import fee\n",
    "pay/fees.py": "def fee(cents):\n    return cents // 100\n",
    "shop.py": "from pay import fee\n\nTOTAL = fee(500)\n",
    "alone.py": "ALONE = True\n\n\ndef lonely():\n    return ALONE\n",
    "notes.md": "Some notes.\n",
    "tests/test_fees.py": "from pay.fees import fee\n",
    ".git/config": "[core]\n",
}


def run_in(folder, line):
    return subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, text=True)


def hidden(line):
    """`line` in a form whose effects the gate cannot see."""
    return f"source /dev/stdin <<< {shlex.quote(line)}"


class Agent:
    """Drives a gate whose tools only record, apart from `read_file` and the lines given to `really`."""

    def __init__(self, root, *outer, inner=(), catalogue=None, state=None, workspace=None, **options):
        self.root = Path(root)
        self.gate = PlanLockGate(workspace or root, **options)
        self.tool = RecordingTool(replies={"read_file": self._read, "execute": self._run})
        self.dispatch = Pipeline(*outer, self.gate, *inner, catalogue=catalogue).wrap(self.tool, state=state)

    def call(self, name, turn=None, **args):
        return self.dispatch(ToolCall(name, args, turn=turn))

    def reaches(self, name, turn=None, **args):
        before = len(self.tool.calls)
        result = self.call(name, turn, **args)
        reached = len(self.tool.calls) > before
        assert reached or (result.is_error and result.text.startswith("Refused"))
        return reached

    def really(self, line):
        return self.call("execute", command=line)

    def read(self, *paths, turn=None):
        for path in paths:
            self.call("read_file", turn, path=path)

    def submit(self, plan, turn=None):
        return self.call("submit_impact_plan", turn, module_plan=plan)

    def unlock(self, *paths):
        self.read(*(path for path in paths if (self.root / path).exists()))
        result = self.submit(dict.fromkeys(paths, "edit"))
        assert not result.is_error, result.text
        return self

    def _read(self, call):
        path = self.root / call.args["path"]
        return path.read_text() if path.is_file() else f"Error: there is no {path.name}"

    def _run(self, call):
        return subprocess.run(["bash", "-c", call.args["command"]], cwd=self.root, capture_output=True)


@pytest.fixture
def root(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "project"


@pytest.fixture
def repository(root):
    """`root`, with everything committed."""
    shutil.rmtree(root / ".git")
    identity = "git config user.name Test && git config user.email test@example.com"
    run_in(root, f"git init -q && {identity} && git add -A && git commit -qm First").check_returncode()
    return root


@pytest.fixture
def start(root):
    return lambda *outer, **options: Agent(root, *outer, **options)


@pytest.fixture
def agent(start):
    return start()
