import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest_plugins = ["tests.workspaces"]

EXAMPLE = Path(__file__).parents[1] / "docs/examples/settlement"


@pytest.fixture
def run_program(tmp_path):
    """Runs Python source as a script, in a copy of the example project, and returns what it printed."""

    def run(source):
        script = tmp_path / "page.py"
        script.write_text(source, encoding="utf-8")
        project = shutil.copytree(EXAMPLE, tmp_path / "settlement")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = os.environ | {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run([sys.executable, script], cwd=project, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(params=["sync", "async"])
def send(request):
    """Sends one call through a dispatcher, under each driver."""
    if request.param == "sync":
        return lambda dispatch, call: dispatch(call)
    return lambda dispatch, call: asyncio.run(dispatch.acall(call))


@pytest.fixture(params=["sync", "async"])
def send_batch(request):
    """Sends one reply's calls through a dispatcher, under each driver."""
    if request.param == "sync":
        return lambda dispatch, calls: dispatch.batch(calls)
    return lambda dispatch, calls: asyncio.run(dispatch.abatch(calls))
