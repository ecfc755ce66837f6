"""`run_tests_tool`, with a real pytest, here and through a shell."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from agentsensors import FailureClusterer, Pipeline, ShellWorkspace, ToolCall, parse_run
from agentsensors._clusterer.run_tests import run_tests_tool

FILES = {
    "shop.py": "def tax(n):\n    return n * 2\n",
    "test_shop.py": "import shop\n\ndef test_tax():\n    assert shop.tax(1) == 2\n",
}
PYTEST = [sys.executable, "-m", "pytest"]


@pytest.fixture(autouse=True)
def plain_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(params=["local", "shell"])
def root(request, project):
    project.write(FILES)
    if request.param == "local":
        return project.root
    return ShellWorkspace(lambda line: subprocess.run(["sh", "-c", line], capture_output=True), project.root)


def test_a_cause_is_confirmed_in_an_environment_without_agentsensors(project, root):
    project.write({".gitignore": ".venv\n"}).commit()
    project.replace("shop.py", "* 2", "* 3")
    venv.create(project.root / ".venv", symlinks=True)
    (packages,) = project.root.glob(".venv/lib/*/site-packages")
    for pattern in ("pytest", "_pytest", "pluggy*", "iniconfig", "packaging", "pygments", "py.py"):
        for path in Path(pytest.__file__).parents[1].glob(pattern):
            (packages / path.name).symlink_to(path)
    result = Pipeline(FailureClusterer(root)).bind([run_tests_tool(root, confirm=True)])(
        ToolCall("run_tests")
    )
    assert result.exit_code == 1 and "shop.py:2  impacts 1 test, confirmed" in result.text


def test_it_traces_only_where_that_is_fast_and_tests_see_the_usual_environment(project, root):
    tests = """
        import os, sys
        def test_unchanged():
            assert not {"PYTHONPATH", "PYTEST_PLUGINS"} & set(os.environ) and sys.gettrace() is None
    """
    project.write({"test_env.py": tests}).replace("shop.py", "* 2", "* 3")
    run = parse_run(run_tests_tool(root, command=PYTEST)().text, 1)
    assert (run.failed, run.passed, bool(run.trace)) == (1, 1, sys.version_info >= (3, 12))


def test_arguments_are_data(project, root):
    run_tests = run_tests_tool(root, command=PYTEST)
    assert "1 passed" in run_tests("-k 'tax or other'").text
    assert run_tests("; touch made '$(touch made)' `touch made` > made").is_error
    assert not (project.root / "made").exists()
    assert "No closing quotation" in run_tests("-k 'tax").text


def test_a_run_that_hangs_is_stopped_with_its_output(project, root):
    project.write({"test_z.py": "import time\ndef test_hangs():\n    time.sleep(100)\n"})
    result = run_tests_tool(root, command=PYTEST, timeout=4)()
    assert result.exit_code == 124 and result.text.endswith("stopped at its time limit of 4 s.")
    assert "test_z.py:3: KeyboardInterrupt" in result.text


def test_a_command_that_sets_its_own_import_path_still_runs(project):
    result = run_tests_tool(project.write(FILES).root, command=["env", f"PYTHONPATH={os.curdir}", *PYTEST])()
    assert (result.exit_code, "1 passed" in result.text) == (0, True)


def test_a_missing_program_is_named(root):
    result = run_tests_tool(root, command="no-such-runner")()
    assert result.is_error and "no-such-runner" in result.text


@pytest.mark.parametrize("options", [{"timeout": 0}, {"command": " "}])
def test_bad_options_are_refused(project, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        run_tests_tool(project.root, **options)
