"""Records which of a project's functions each unittest test runs. Needs Python 3.12.

From the project's root, run `python recorder.py SCRIPT ARGUMENT...`, where the script runs the tests.
`RECORD` names the file to add to. It stops after `MOST_TESTS` tests.
"""

import itertools
import json
import os
import runpy
import sys
import unittest
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

_ROOT = f"{Path.cwd()}{os.sep}"
_MONITORING: Any = getattr(sys, "monitoring")  # noqa: B009 (type checked as Python 3.11)
_TOOL = 4
_started: set[str] = set()
_counts = itertools.count(1)


def _on_start(code: CodeType, offset: int) -> object:
    if code.co_filename.startswith(_ROOT):
        _started.add(f"{code.co_filename.removeprefix(_ROOT)}::{code.co_qualname.partition('.<')[0]}")
    return _MONITORING.DISABLE  # until the next test


@contextmanager
def _recording(test: str) -> Iterator[None]:
    _started.clear()
    _MONITORING.restart_events()
    yield
    line = json.dumps([test, sorted(_started)])
    with Path(os.environ["RECORD"]).open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")
    if next(_counts) == int(os.environ["MOST_TESTS"]):
        os._exit(0)  # the runner would catch SystemExit


def _run_script(script: str) -> None:
    run = unittest.TestCase.run
    running: list[unittest.TestCase] = []

    def recorded(test: unittest.TestCase, result: Any = None) -> Any:
        file = getattr(sys.modules.get(type(test).__module__), "__file__", None) or ""
        with ExitStack() as stack:
            if not running:  # some tests run tests of their own
                name = f"{file.removeprefix(_ROOT)}::{type(test).__name__}::{test._testMethodName}"
                stack.enter_context(_recording(name))
            running.append(test)
            stack.callback(running.pop)
            return run(test, result)

    unittest.TestCase.run = recorded  # type: ignore[assignment, method-assign]
    sys.path[0] = str(Path(script).resolve().parent)
    runpy.run_path(str(Path(script).resolve()), run_name="__main__")


_MONITORING.use_tool_id(_TOOL, "recorder")
_MONITORING.register_callback(_TOOL, _MONITORING.events.PY_START, _on_start)
_MONITORING.set_events(_TOOL, _MONITORING.events.PY_START)

if __name__ == "__main__":
    del sys.argv[0]
    _run_script(sys.argv[0])
