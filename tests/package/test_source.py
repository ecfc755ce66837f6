import re
import shutil
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

import agentsensors


def test_no_pattern_repeats_a_group_possessively():
    """Before Python 3.11.5, as on Debian 12, `(...)*+` matches wrongly. An atomic group is safe."""
    sources = Path(agentsensors.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"(?<!\\)\)[*+?]\+", path.read_text("utf-8"))] == []


def test_no_two_classes_have_one_name():
    sources = Path(agentsensors.__file__).parent.rglob("*.py")
    names = Counter(
        name for path in sources for name in re.findall(r"(?m)^class (\w+)", path.read_text("utf-8"))
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.skipif(not find_spec("importlinter"), reason="needs import-linter")
@pytest.mark.parametrize("source", ["agentsensors", "agentsensors._gate.middleware"])
def test_the_layer_check_fails_on_an_upward_import(tmp_path, source):
    package = Path(agentsensors.__file__).parent
    shutil.copytree(package, tmp_path / "agentsensors", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(Path(__file__).parents[2] / "pyproject.toml", tmp_path)
    with (tmp_path / "agentsensors/_pipeline/chain.py").open("a") as module:
        module.write(f"from {source} import PlanLockGate\n")
    check = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    done = subprocess.run([sys.executable, "-c", check], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "agentsensors._pipeline.chain -> " in done.stdout
