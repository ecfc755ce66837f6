import os
import subprocess
import sys
from pathlib import PurePosixPath

import pytest

from agentsensors import parse_run
from agentsensors._sections.trace import read_section

FILES = {
    "calc.py": "def double(n):\n    return n\n",
    "tests/test_calc.py": "import calc\n\ndef test_it():\n    assert calc.double(3) == 6\n",
}


def traced_lines(root, files, *arguments, launch=("-m", "pytest"), folder="."):
    for name, text in (FILES | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    log = subprocess.run(
        [sys.executable, *launch, "-p", "agentsensors.pytest_plugin", *arguments],
        cwd=root / folder,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    ).stdout
    blocks = read_section(parse_run(log, 1).trace).blocks
    return [(PurePosixPath(block.file).name, block.lines) for block in blocks]


@pytest.mark.parametrize(
    ("project", "files", "arguments", "folder"),
    [
        (".", {"tests/pytest.ini": "[pytest]\n"}, ["tests"], "."),
        (".", {"tests/pytest.ini": "[pytest]\npythonpath = ..\n", "setup.py": ""}, [], "tests"),
        (".", {"ci/pytest.ini": "[pytest]\n"}, ["-c", "ci/pytest.ini", "tests"], "."),
        ("my-packages/shop", {}, [], "."),
    ],
    ids=["ini-in-tests", "started-in-tests", "ini-elsewhere", "folder-named-packages"],
)
def test_the_project_is_traced_wherever_pytests_root_lies(tmp_path, project, files, arguments, folder):
    assert traced_lines(tmp_path / project, files, *arguments, folder=folder) == [("calc.py", (2,))]


def test_a_stray_marker_far_above_does_not_widen_the_trace(tmp_path):
    (tmp_path / "setup.py").touch()
    (tmp_path / "other.py").write_text("def same(n):\n    return n\n")
    calc = f"import sys\nsys.path.append({str(tmp_path)!r})\nimport other\ndouble = lambda n: other.same(n)\n"
    assert traced_lines(tmp_path / "a/b/c/shop", {"calc.py": calc}) == [("calc.py", (4,))]


def test_the_plugin_needs_no_type_that_pytest_6_lacks(tmp_path):
    hidden = ("Config", "CallInfo", "TestReport", "CollectReport", "Parser", "ExceptionInfo")
    older = f"import pytest; [delattr(pytest, name) for name in {hidden}]; pytest.main()"
    assert traced_lines(tmp_path, {}, "--agentsensors-confirm", launch=("-c", older)) == [("calc.py", (2,))]
