"""A large framework. A third of its suite runs once, to record which functions each test runs.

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

from agentsensors._impact.selection import ReachMap, selection
from agentsensors._source.files import Files
from agentsensors._text.syntax import on_deep_stack
from benchmarks.affected.measures import Score, score
from benchmarks.support import CACHE, release

_RECORD = CACHE / "django-record.jsonl"
_CHANGES = 250
_TESTS = 6_000


def _record(root: Path) -> dict[str, list[str]]:
    """By test, the functions that it ran."""
    if not _RECORD.exists():
        partial = _RECORD.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        command = [sys.executable, str(Path(__file__).with_name("recorder.py")), "tests/runtests.py"]
        env = os.environ | {"RECORD": str(partial), "MOST_TESTS": str(_TESTS), "PYTHONPATH": str(root)}
        subprocess.run([*command, "--parallel=1"], cwd=root, env=env, capture_output=True)
        partial.rename(_RECORD)
    return dict(map(json.loads, _RECORD.read_text(encoding="utf-8").splitlines()))


@on_deep_stack
def changes() -> list[Score]:
    root = release("django", "5.2.7", CACHE / "trees-affected" / "django")
    record = {test: ran for test, ran in _record(root).items() if test.startswith("tests/")}
    # One map serves every change, since reading Django takes far longer than a selection.
    return list(_scores(ReachMap(Files(root), {}), record))


def _scores(project: ReachMap, record: dict[str, list[str]]) -> Iterator[Score]:
    runners = defaultdict(set)
    for test, functions in record.items():
        for function in functions:
            runners[function].add(test)
    functions = {f"{one.file}::{one.name}": one for one in project.definitions if one.kind == "function"}
    run = [name for name in functions if name.startswith("django/") and name in runners]
    for name in random.Random(0).sample(run, _CHANGES):
        impacts = project.of_definitions(functions[name].file, [functions[name]])
        yield score(selection(project, list(impacts)), record, runners[name])
