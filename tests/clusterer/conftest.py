import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from agentsensors import FailureClusterer, Pipeline, ToolCall, ToolResult, parse_run
from agentsensors.testing import RecordingTool

EXAMPLE = Path(__file__).parents[2] / "docs/examples/settlement"


class Project:
    """Real files, tested by a real pytest."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def below(self, folder):
        return Project(self.root / folder)

    def replace(self, name, old, new):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new), encoding="utf-8")

    def python(self, *arguments):
        env = {key: value for key, value in os.environ.items() if not key.startswith(("CI", "PYTEST"))}
        env |= {"PYTHONPATH": f"{self.root}{os.pathsep}{self.root / 'src'}", "PYTHONDONTWRITEBYTECODE": "1"}
        env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=self.root, env=env, text=True, **pipes).stdout

    def pytest(self, *flags):
        return self.python("-m", "pytest", "-p", "no:cacheprovider", *flags)

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True)

    def commit(self):
        for step in (["init"], ["add", "-A"], ["commit", "-m", "all"]):
            self.git(*step)

    def clusters(self, log):
        return FailureClusterer(self.root).cluster(parse_run(log, 1))

    def roots(self, log):
        return [(cluster.locations[0].symbol, len(cluster.failures)) for cluster in self.clusters(log)]

    def report(self, log):
        tool = RecordingTool(ToolResult(log, exit_code=1))
        return Pipeline(FailureClusterer(self.root)).wrap(tool)(ToolCall("run_tests")).text


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project")


@pytest.fixture
def settlement(tmp_path):
    return Project(shutil.copytree(EXAMPLE, tmp_path / "settlement"))


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """A copy of the example that no test changes, and its log."""
    project = Project(shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "settlement"))
    return project, project.pytest("--tb=short")
