"""Builds a case's broken source tree and runs the project's own tests on it."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from benchmarks.support import CACHE, release

CASES = Path(__file__).parent / "cases"
TRACE = ("-p", "agentsensors.pytest_plugin")

Edit = dict[str, Any]
"""A replacement within one line: `file`, `line`, the byte columns `start` and `end`, and `new`."""


@attrs.frozen
class Case:
    """Faults in one project. Each also names its `function` and that function's `span` of lines.

    Attributes:
        harmless: Edits that change no behaviour, left uncommitted when the tree is a git checkout.
        faults_committed: Whether git then shows the faults as old.
        flags: For pytest, to leave out tests that fail without any fault.
    """

    project: str
    version: str
    id: str
    faults: list[Edit]
    harmless: list[Edit]
    faults_committed: bool
    flags: Sequence[str] = ()

    def fault_at(self, file: str, line: int | None) -> tuple[str, str] | None:
        """The faulty function that holds a place."""
        for fault in self.faults:
            if file.endswith(fault["file"]) and fault["span"][0] <= (line or 0) <= fault["span"][1]:
                return fault["file"], fault["function"]
        return None

    def broken_tree(self, folder: Path, *, in_git: bool = False) -> Path:
        tree = release(self.project, self.version, folder)
        are_old = self.faults_committed or not in_git
        apply(tree, self.faults if are_old else [])
        if in_git:
            git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-C", str(tree)]
            for step in (["init"], ["add", "-A"], ["commit", "-m", "release"]):
                subprocess.run([*git, *step], check=True, capture_output=True)
            apply(tree, self.harmless + ([] if are_old else self.faults))
        return tree

    def log(self, tree: Path, flags: Sequence[str], saved_as: str | None) -> str:
        """pytest's output on the broken tree, kept between runs if `saved_as` labels it."""
        saved = CACHE / "logs" / f"{self.id}-{saved_as}.txt"
        if saved_as is None or not saved.exists():
            done = run_pytest(tree, [*flags, *self.flags])
            if done.returncode != 1:
                sys.exit(f"{self.id}: pytest exited {done.returncode}\n{done.stdout[-2000:]!r}")
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(done.stdout)
        return saved.read_bytes().decode(errors="replace")


def read_cases(folder: Path, prefix: str = "") -> Iterator[Case]:
    for path in sorted(folder.rglob("*.json")):
        project = json.loads(path.read_text(encoding="utf-8"))
        for case in project["cases"]:
            if case["id"].startswith(prefix):
                yield Case(project["project"], project["version"], flags=project.get("flags", ()), **case)


def apply(tree: Path, edits: Iterable[Edit]) -> None:
    for edit in edits:
        path = tree / edit["file"]
        lines = path.read_bytes().split(b"\n")
        old = lines[edit["line"] - 1]
        lines[edit["line"] - 1] = old[: edit["start"]] + edit["new"].encode() + old[edit["end"] :]
        path.write_bytes(b"\n".join(lines))


def run_pytest(tree: Path, flags: Sequence[str], timeout: float = 300) -> subprocess.CompletedProcess[bytes]:
    env = {key: value for key, value in os.environ.items() if key not in ("CI", "BUILD_NUMBER")} | {
        "PYTHONPATH": os.pathsep.join([str(tree / "src"), str(tree)]),
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-o", "addopts=", *flags]
    return subprocess.run(
        command, cwd=tree, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=timeout
    )
