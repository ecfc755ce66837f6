"""Records the lines that run, and tells which test, fixture or import each belongs to."""

from __future__ import annotations  # pytest 6 does not export the types that the hooks name

import inspect
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Generator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, TypeAlias

import pytest

from agentsensors._sections.trace import TITLE, Place, summarise, write_section

Line: TypeAlias = tuple[int, int]
"""The id of a code object, and a line in it. Code objects are slow to hash, and equal across files."""

# The ids that sys.monitoring leaves to tools other than debuggers, coverage, profilers and optimisers.
_SPARE_TOOL_IDS = (4, 3)
_id = id  # a test may patch the builtin

__tracebackhide__ = True  # a RecursionError can surface in a hook, and pytest must not blame that


class Recorder:
    """Records with `sys.settrace`. If coverage.py or a debugger holds that, it records calls alone.

    Attributes:
        codes: Each recorded code object by its id, which keeping it alive keeps unique.
    """

    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self.codes: dict[int, CodeType] = {}
        self._is_wanted = is_wanted
        self._lines: dict[Line, None] = {}
        self._hooks = (self._trace_call, self._profile)

    def start(self) -> None:
        """Start, or start again: a `RecursionError` switches tracing off."""
        trace, profile = self._hooks
        if sys.gettrace() in (None, trace) and sys.getprofile() is not profile:
            sys.settrace(trace)
            threading.settrace(trace)
        elif sys.getprofile() is None:
            sys.setprofile(profile)
            threading.setprofile(profile)

    def stop(self) -> None:
        if sys.gettrace() in self._hooks:
            sys.settrace(None)
            threading.settrace(None)
        if sys.getprofile() in self._hooks:
            sys.setprofile(None)
            threading.setprofile(None)

    def take(self) -> list[Line]:
        """The lines run since the last call, in the order in which they first ran."""
        lines, self._lines = self._lines, {}
        return list(lines)

    def _watches(self, code: CodeType) -> bool:
        if wanted := self._is_wanted(code.co_filename):
            self.codes[_id(code)] = code
        return wanted

    def _trace_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        return self._trace_line if self._watches(frame.f_code) else None

    def _trace_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            self._lines[_id(frame.f_code), frame.f_lineno or 0] = None
        return frame.f_trace

    def _profile(self, frame: FrameType, event: str, arg: Any) -> None:
        if event == "call" and self._watches(frame.f_code):
            self._lines[_id(frame.f_code), frame.f_code.co_firstlineno] = None


class MonitoringRecorder(Recorder):
    """Records with `sys.monitoring`, where a line costs one callback a test however often it runs."""

    def __init__(self, is_wanted: Callable[[str], bool], monitoring: Any, tool: int) -> None:
        super().__init__(is_wanted)
        self._monitoring = monitoring
        self._tool = tool
        self._disable = monitoring.DISABLE
        monitoring.use_tool_id(tool, "agentsensors")
        monitoring.register_callback(tool, monitoring.events.PY_START, self._on_start)
        monitoring.register_callback(tool, monitoring.events.LINE, self._on_line)

    def start(self) -> None:
        self._monitoring.set_events(self._tool, self._monitoring.events.PY_START)

    def stop(self) -> None:
        self._monitoring.set_events(self._tool, 0)
        for code in list(self.codes.values()):
            self._monitoring.set_local_events(self._tool, code, 0)
        self._monitoring.free_tool_id(self._tool)

    def take(self) -> list[Line]:
        lines = super().take()
        # restart_events() would wake all of pytest's code and every other tool's too.
        set_events, line_event = self._monitoring.set_local_events, self._monitoring.events.LINE
        for code_id in dict(lines):
            set_events(self._tool, self.codes[code_id], 0)
            set_events(self._tool, self.codes[code_id], line_event)
        return lines

    def _on_start(self, code: CodeType, offset: int) -> object:
        if self._watches(code):
            self._monitoring.set_local_events(self._tool, code, self._monitoring.events.LINE)
        return self._disable

    def _on_line(self, code: CodeType, line: int) -> object:
        self._lines[_id(code), line] = None
        return self._disable


def best_recorder(is_wanted: Callable[[str], bool]) -> Recorder:
    """A recorder of the files that `is_wanted` picks by name."""
    if monitoring := getattr(sys, "monitoring", None):
        for tool in _SPARE_TOOL_IDS:
            if monitoring.get_tool(tool) is None:
                return MonitoringRecorder(is_wanted, monitoring, tool)
    return Recorder(is_wanted)


_MAX_FAILURES = 2_000
_TEST_FILE = re.compile(r"test_.*|.*_test\.py|conftest\.py")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.*)")
_MARKS = ("pyproject.toml", "setup.py", ".git")
_TEST_FOLDERS = ("tests", "test", "testing")
_OWN_FOLDER = Path(__file__).parent.as_posix()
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
        if (
            path.startswith(_OWN_FOLDER)
            or not path.endswith(".py")
            or _TEST_FILE.fullmatch(path.rpartition("/")[2])
        ):
            return None
        if installed := _INSTALLED.fullmatch(path):
            return installed[1] if installed[1].partition("/")[0] in self._packages else None
        folder = next(filter(path.startswith, self._folders), None)
        if folder is None or "lib/python" in path.removeprefix(folder):
            return None
        return path.removeprefix(self._root)


def _project_folders(config: pytest.Config) -> list[Path]:
    """Where the source may lie. pytest's root may be only `tests`, or the folder of any `setup.py` above."""
    folders = [Path(config.invocation_params.dir)]
    tests = Path(os.path.normpath(folders[0] / str(next(iter(config.args), "")).partition("::")[0]))
    if config.inipath:
        folders.append(config.rootpath)
    above = [tests, *tests.parents]
    # Tests lie at most as deep as `src/package/tests`, so a marker further up is not this project's.
    top = next((depth for depth, folder in enumerate(above) if folder.name in _TEST_FOLDERS), 0)
    marked = [folder for folder in above[: top + 4] if any((folder / mark).exists() for mark in _MARKS)]
    return folders + (marked[:1] or [tests.parent if tests.is_file() else tests])


def _prefix(folder: Path) -> str:
    return folder.as_posix().rstrip("/") + "/"
