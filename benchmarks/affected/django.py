"""A large framework. Its suite runs once, to record which functions each test runs.

Every test that ran a function is then needed for a change to it, which asks more than a real fault would.
"""

import json
import os
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from agentsensors._impact.changes import impacts
from agentsensors._impact.project import Snapshot, is_needed
from agentsensors._impact.selection import selection
from agentsensors._text.syntax import on_deep_stack
from benchmarks.affected.measures import Score, score
from benchmarks.support import CACHE, release

_RECORD = CACHE / "django-record.jsonl"
_CHANGES = 250


def _record(root: Path) -> dict[str, list[str]]:
    """By test, the functions that it ran."""
    if not _RECORD.exists():
        partial = _RECORD.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        command = [sys.executable, str(Path(__file__).with_name("recorder.py")), "tests/runtests.py"]
        env = os.environ | {"RECORD": str(partial), "PYTHONPATH": str(root)}
        subprocess.run([*command, "--parallel=1"], cwd=root, env=env, capture_output=True)
        partial.rename(_RECORD)
    return dict(map(json.loads, _RECORD.read_text(encoding="utf-8").splitlines()))


@on_deep_stack
def changes() -> list[Score]:
    root = release("django", "5.2.7", CACHE / "trees-affected" / "django")
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    files = {name: path.read_bytes() if is_needed(name) else b"" for name, path in paths.items()}
    record = {test: ran for test, ran in _record(root).items() if test.startswith("tests/")}
    # One snapshot serves every change, since reading Django takes far longer than a selection.
    return list(_scores(Snapshot(files, {}, root.name), record))


def _scores(snapshot: Snapshot, record: dict[str, list[str]]) -> Iterator[Score]:
    runners = defaultdict(set)
    for test, functions in record.items():
        for function in functions:
            runners[function].add(test)
    functions = [one for one in snapshot.units if one.kind == "function" and one.file.startswith("django/")]
    run = [unit for unit in functions if f"{unit.file}::{unit.label}" in runners]
    for unit in random.Random(0).sample(run, _CHANGES):
        unit.versions = (["now"], ["before"])
        arguments = selection(snapshot, list(impacts(unit.file, snapshot, is_whole=False, is_new=False)))
        unit.versions = None
        yield score(arguments, record, runners[f"{unit.file}::{unit.label}"])
