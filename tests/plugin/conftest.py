import os
import subprocess
import sys
import textwrap

import pytest

from agentsensors import parse_run
from agentsensors._clusterer.experiment import read_experiment


class Project:
    """A git checkout, and real pytest sessions in it."""

    command = (sys.executable, "-m", "pytest", "-p", "agentsensors.pytest_plugin", "--agentsensors-confirm")

    def __init__(self, root):
        self.root = root
        self.env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        self.log = ""

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))

    def commit(self, files, folder="."):
        self.write(files)
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
            self.git("-C", folder, *step)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        subprocess.run(command, cwd=self.root, check=True, capture_output=True)

    def edit(self, name, *replacements):
        text = (self.root / name).read_text()
        for old, new in replacements:
            assert text.count(old) == 1
            text = text.replace(old, new)
        (self.root / name).write_text(text)

    def confirm(self, *arguments, status=1, folder="."):
        done = subprocess.run(
            [*self.command, *arguments], cwd=self.root / folder, env=self.env, capture_output=True, text=True
        )
        self.log = done.stdout
        assert (done.returncode, done.stderr) == (status, ""), done.stdout
        return read_experiment(parse_run(done.stdout, status), lambda path: None)

    def verdicts(self, *arguments, **options):
        """For each failing test's name: its confirmed causes, or the remark on it."""
        experiment = self.confirm(*arguments, **options)
        told = [(one.failures, [place.symbol for place in one.locations]) for one in experiment.confirmed]
        told += [
            (one.failures, "preexisting" if one.preexisting else one.remark) for one in experiment.groups
        ]
        return {
            failure.test.rpartition("::")[2]: verdict for failures, verdict in told for failure in failures
        }


SHOP = """
RATE = 2


def tax(n):
    return n * RATE


class Cart:
    def total(self, n):
        return n + tax(n)

    def label(self):
        return "cart"
"""
TESTS = """
import shop


def test_total():
    assert shop.Cart().total(1) == 3


def test_label():
    assert shop.Cart().label() == "cart"
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def shop(project):
    """A committed project whose two tests pass."""
    project.commit({"shop.py": SHOP, "test_shop.py": TESTS})
    return project
