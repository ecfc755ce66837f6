"""The pytest hooks of the trace: they tell which test, fixture or import each recorded line belongs to."""

from __future__ import annotations  # pytest 6 does not export the types that the hooks name

import inspect
import os
import re
from collections import Counter
from collections.abc import Generator
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from agentsensors._plugin.recorders import Line, best_recorder
from agentsensors._sections.trace import TITLE, Place, summarise, write_section

_MAX_FAILURES = 2_000
_TEST_FILE = re.compile(r"test_.*|.*_test\.py|conftest\.py")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.*)")
_MARKS = ("pyproject.toml", "setup.py", ".git")
_WORKER_KEY = "agentsensors_trace"


class Tracer:
    """Records the lines of the project that each test runs, and prints them if a test failed."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # Tests may patch os and pathlib, so nothing that runs while they do may touch the disk.
        self._root = _prefix(config.rootpath)
        folders = _project_folders(config)
        self._folders = tuple(map(_prefix, folders))
        folders += [folder / "src" for folder in folders]
        self._packages = {path.parent.name for folder in folders for path in folder.glob("*/__init__.py")}
        self._name_of = cache(self._project_name)
        self._recorder = best_recorder(cache(lambda filename: self._name_of(filename) is not None))
        self._on_import: set[Line] = set()
        self._by_fixture: dict[str, list[Line]] = {}
        self._passed: Counter[Line] = Counter()
        self._failed: dict[str, list[Line]] = {}
        self._from_workers: list[dict[str, Any]] = []
        self._lines: list[Line] = []
        self._outcomes: set[str] = set()
        self._has_compared = False
        self._recorder.start()

    def pytest_collection_finish(self) -> None:
        codes = self._recorder.codes
        # A module's or class's own body is no function, so it is never a suspect.
        self._on_import = {
            line for line in self._recorder.take() if codes[line[0]].co_flags & inspect.CO_NEWLOCALS
        }

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._lines, self._outcomes = [], set()
        self._recorder.start()
        yield
        rest = self._recorder.take()
        shared = [
            line for name in getattr(item, "fixturenames", ()) for line in self._by_fixture.get(name, ())
        ]
        if "failed" in self._outcomes and len(self._failed) < _MAX_FAILURES:
            self._failed[item.nodeid] = list(dict.fromkeys(shared + (self._lines or rest)))
        elif self._outcomes == {"passed"}:
            self._passed.update({*shared, *self._lines, *rest})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        """A fixture of wider scope runs once, on behalf of every test that uses it."""
        is_shared = fixturedef.scope != "function"
        if is_shared:
            self._lines += self._recorder.take()
        yield
        if is_shared:
            self._by_fixture[fixturedef.argname] = self._recorder.take()

    @pytest.hookimpl(tryfirst=True)
    def pytest_assertrepr_compare(self) -> None:
        """A comparison has failed, and pytest is about to describe it."""
        self._lines += self._recorder.take()
        self._has_compared = True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        """What pytest runs to describe a failure, such as `__repr__`, had no part in it."""
        # A unittest case's exception is filled in only during this hook.
        latest = self._recorder.take() if call.excinfo or call.when == "call" else []
        has_compared, self._has_compared = self._has_compared, False
        yield
        if call.excinfo:
            self._recorder.take()
        if not (has_compared and call.excinfo and call.excinfo.errisinstance(AssertionError)):
            self._lines += latest

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._outcomes.add(report.outcome)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_WORKER_KEY] = self._findings()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if findings := getattr(node, "workeroutput", {}).get(_WORKER_KEY):
            self._from_workers.append(findings)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        failed, passed, on_import = self.coverage()
        if any(failed.values()):
            terminalreporter.section(TITLE)
            for line in write_section(summarise(failed, passed, on_import)):
                terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        self._recorder.stop()

    def coverage(self) -> tuple[dict[str, list[Place]], Counter[Place], set[Place]]:
        """The lines of each failing test, how many passing tests ran each line, and those run on import."""
        failed: dict[str, list[Place]] = {}
        passed: Counter[Place] = Counter()
        on_import: set[Place] = set()
        for findings in [self._findings(), *self._from_workers]:
            failed.update(findings["failed"])
            on_import.update(findings["on_import"])
            for place, count in findings["passed"]:
                passed[place] += count
        return failed, passed, on_import

    def _findings(self) -> dict[str, Any]:
        @cache
        def place(line: Line) -> Place:
            code = self._recorder.codes[line[0]]
            return self._name_of(code.co_filename) or "", code.co_firstlineno, line[1]

        return {
            "failed": {test: list(map(place, lines)) for test, lines in self._failed.items()},
            "passed": [(place(line), count) for line, count in self._passed.items()],
            "on_import": list(map(place, self._on_import)),
        }

    def _project_name(self, filename: str) -> str | None:
        """The name to print for one of the project's source files, even if it runs from an installed copy."""
        path = filename.replace(os.sep, "/")
        if not path.endswith(".py") or _TEST_FILE.fullmatch(path.rpartition("/")[2]):
            return None
        if installed := _INSTALLED.fullmatch(path):
            return installed[1] if installed[1].partition("/")[0] in self._packages else None
        folder = next(filter(path.startswith, self._folders), None)
        if folder is None or "lib/python" in path.removeprefix(folder):
            return None
        return path.removeprefix(self._root)


def _project_folders(config: pytest.Config) -> list[Path]:
    """Where the source may lie. pytest's root is only the folder of its ini file, such as `tests`."""
    root = config.rootpath
    marked = (folder for folder in (root, *root.parents) if any((folder / mark).exists() for mark in _MARKS))
    return [root, next(marked, root), Path(config.invocation_params.dir)]


def _prefix(folder: Path) -> str:
    return folder.as_posix().rstrip("/") + "/"
