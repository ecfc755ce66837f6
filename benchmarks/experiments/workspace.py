"""A scratch copy of the settlement example, and the tools that an agent gets for it."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from agentsensors import batch_patch_tool
from benchmarks.support import REPOSITORY

EXAMPLE = REPOSITORY / "docs/examples/settlement"
DATA = Path(__file__).parent / "data"
MODULES = ("validator.py", "settlement.py", "statement.py")
VERBOSE = ("-vv", "--tb=long", "--color=yes")
QUIET = ("-q", "--tb=short")

_TIMEOUT_SECONDS = 300
# The tests run code that a model wrote, so they get none of the caller's keys.
_INHERITED = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH")
_SETTINGS = {
    "COLUMNS": "80",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # a cached module would hide an edit of equal size in the same second
    "PYTHONUTF8": "1",
}


@attrs.frozen
class Workspace:
    """The project under `root`, whose tests run with `flags`."""

    root: Path
    flags: Sequence[str]

    def tools(self) -> list[Any]:
        return [self.list_files, self.read_file, self.write_file, self.run_tests, batch_patch_tool(self.root)]

    def list_files(self) -> str:
        """List the project's files."""
        files = (path.relative_to(self.root) for path in self.root.rglob("*") if path.is_file())
        return "\n".join(sorted(path.as_posix() for path in files))

    def read_file(self, path: str) -> str:
        """Read a file of the project."""
        return self._inside(path).read_text("utf-8")

    def write_file(self, path: str, content: str) -> str:
        """Replace a file of the project."""
        self._inside(path).write_text(content, "utf-8")
        return f"Wrote {path}."

    def run_tests(self) -> subprocess.CompletedProcess[bytes]:
        """Run the project's tests."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *self.flags]
        return subprocess.run(
            command, cwd=self.root, env=inherited | _SETTINGS, capture_output=True, timeout=_TIMEOUT_SECONDS
        )

    def edit(self, edits: Iterable[Mapping[str, str]]) -> None:
        """Prepare the project, outside any conversation."""
        for edit in edits:
            source = self.read_file(edit["path"])
            if edit["old"] not in source:
                raise ValueError(f"{edit['path']} no longer holds {edit['old']!r}.")
            self.write_file(edit["path"], source.replace(edit["old"], edit["new"]))

    def use_only(self, suite: str) -> None:
        """Replace the project's tests with one file from `DATA`."""
        shutil.rmtree(self.root / "tests")
        (self.root / "tests").mkdir()
        shutil.copy(DATA / suite, self.root / "tests")

    def _inside(self, path: str) -> Path:
        resolved = (self.root / path).resolve()
        if not resolved.is_relative_to(self.root):
            raise ValueError(f"{path} is outside the project")
        return resolved


@contextmanager
def workspace(flags: Sequence[str]) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "settlement"
        shutil.copytree(EXAMPLE, root, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        yield Workspace(root, flags)
