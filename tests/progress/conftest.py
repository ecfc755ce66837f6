import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from agentsensors import Pipeline, ToolCall, ToolResult

FILES = {
    "calc.py": "def add(a, b):\n    return a + b\n\n\ndef halve(a):\n    return a / 2\n",
    "tests/test_add.py": "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
    "tests/test_halve.py": "from calc import halve\n\n\ndef test_halve():\n    assert halve(4) == 2\n",
    "README.md": "A calculator.\n",
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = -p no:cacheprovider\n",
}


class Agent:
    """Works on real files with a real shell, and restarts from saved state before every call."""

    def __init__(self, root, *middleware):
        self.root = root
        self.pipeline = Pipeline(*middleware)
        self.dispatch = self.pipeline.bind(self.tools())

    def tools(self):
        def read_file(path: str) -> str:
            return (self.root / path).read_text()

        def write_file(path: str, content: str) -> str:
            (self.root / path).write_text(content)
            return "Written."

        def edit_file(path: str, old: str, new: str) -> str:
            if old not in (text := read_file(path)):
                raise ValueError("The old text is not there.")
            return write_file(path, text.replace(old, new))

        def bash(command: str) -> ToolResult:
            done = subprocess.run(
                command, shell=True, cwd=self.root, env=environment(), capture_output=True, text=True
            )
            return ToolResult(
                done.stdout + done.stderr, exit_code=done.returncode, is_error=done.returncode > 0
            )

        def finish() -> str:
            return "Finished."

        return [read_file, write_file, edit_file, bash, finish]

    def call(self, name, **args):
        self.dispatch = self.pipeline.bind(self.tools(), state=json.loads(json.dumps(self.dispatch.state())))
        return self.dispatch(ToolCall(name, args))

    def run(self, command):
        return self.call("bash", command=command)

    def edit(self, old, new, path="calc.py"):
        return self.call("edit_file", path=path, old=old, new=new)


@cache
def environment():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    quiet = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return {"PATH": path, "HOME": os.devnull, **quiet}


@pytest.fixture
def project(tmp_path):
    (tmp_path := tmp_path / "project").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    commit = "git init -q && git config user.name t && git config user.email t@example.com"
    subprocess.run(f"{commit} && git add . && git commit -qm start", shell=True, cwd=tmp_path, check=True)
    return tmp_path


@pytest.fixture
def agent_with(project):
    return lambda *middleware: Agent(project, *middleware)
