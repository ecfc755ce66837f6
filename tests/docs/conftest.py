import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_page(tmp_path):
    """Runs a page's Python blocks as one script, in a copy of the example project."""

    def run(page):
        blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
        assert blocks
        script = tmp_path / "page.py"
        script.write_text("\n".join(blocks), encoding="utf-8")
        project = shutil.copytree(ROOT / "docs/examples/settlement", tmp_path / "settlement")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = os.environ | {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run([sys.executable, script], cwd=project, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
