import os
import re
import subprocess
import sys

import pytest


@pytest.fixture
def project(tmp_path, put, commit):
    """Commits files, and returns a function that makes an uncommitted edit to one."""

    def edit(path, old, new):
        text = (tmp_path / path).read_text()
        assert old in text
        (tmp_path / path).write_text(text.replace(old, new))

    def project(files):
        put(files)
        commit()
        return edit

    return project


@pytest.fixture
def run_pytest(tmp_path):
    """Runs the real pytest, and returns the outcome of each test by its node id."""

    def run(*arguments):
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-rA", "--tb=line", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return {
            test: outcome for outcome, test in re.findall(r"^(PASSED|FAILED|ERROR) (\S+)", done.stdout, re.M)
        }

    return run
