"""A trial's process: collects the tests once, then runs each batch of them in a fork of its own.

It reads `request.json` in the folder that it is given, and appends a line of JSON to `results` for each
test that it runs and each batch that it finishes. Only `trials` starts it.
"""

from __future__ import annotations

import gc
import json
import os
import shutil
import signal
import sys
import threading
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentsensors._plugin.loading import Overlay, cache_bytecode_in

if TYPE_CHECKING:
    import pytest

# Options of pytest and its common plugins that write reports, wait for a person, or choose tests by history.
_SWITCHED_OFF = (
    *(
        "xmlpath",
        "htmlpath",
        "report_log",
        "resultlog",
        "json_report",
        "allure_report_dir",
        "pastebin",
        "debug",
    ),
    *("usepdb", "trace", "lf", "stepwise", "stepwise_skip", "stepwise_reset", "maxfail", "looponfail"),
    *("testmon", "update_snapshots", "snapshot_update", "benchmark_json", "benchmark_autosave"),
)
_dumps, _write = json.dumps, os.write  # a test may patch them


def key_of(node: Any) -> str:
    """A test's or a file's id with an absolute path. A node id's own path depends on the arguments."""
    _, separator, name = node.nodeid.partition("::")
    return f"{getattr(node, 'path', None) or node.fspath}{separator}{name}"


def can_fork() -> bool:
    """A fork has no other threads, so a server that a conftest started in one would be missing."""
    return hasattr(os, "fork") and threading.active_count() == 1


def main(path: str) -> None:
    folder = Path(path)
    request = json.loads((folder / "request.json").read_bytes())
    if hasattr(os, "fork"):
        _end_with_parent(folder)
    overlay = Overlay(request["texts"], request["others"])
    overlay.install()
    if request["needs_bytecode"]:
        cache_bytecode_in(folder.parent / "bytecode")
    import pytest

    trial = _Trial(request, folder / "results", overlay)
    pytest.hookimpl(tryfirst=True)(_Trial.pytest_load_initial_conftests)
    pytest.hookimpl(tryfirst=True)(_Trial.pytest_cmdline_main)
    pytest.hookimpl(tryfirst=True)(_Trial.pytest_runtestloop)
    pytest.hookimpl(hookwrapper=True)(_Trial.pytest_make_collect_report)
    pytest.hookimpl(hookwrapper=True)(_Trial.pytest_runtest_makereport)
    pytest.main(request["arguments"], plugins=[trial])


def _end_with_parent(folder: Path) -> None:
    """Leave a process that kills this group when standard input closes, as it does if the parent dies."""
    if os.fork() == 0:
        os.read(0, 1)
        shutil.rmtree(folder.parent, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


class _Trial:
    def __init__(self, request: dict[str, Any], results: Path, overlay: Overlay) -> None:
        self._batches: list[list[str]] = request["batches"]
        self._expected: str = request["expected"]
        self._seconds: dict[str, float] = request["seconds"]
        self._overlay = overlay
        self._writer = os.open(results, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._reader = results.open("rb")
        self._collected: dict[str, str] = {}
        self._states: set[str] = set()
        self._error = ""

    def pytest_load_initial_conftests(self) -> None:
        # Plugins start processes as they load, as trio does to find a library. Those run none of the project.
        self._overlay.escapes[:] = filter(None, self._overlay.escapes)

    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        for name in _SWITCHED_OFF:
            if getattr(config.option, name, None):
                setattr(config.option, name, None)
        config.option.log_file = os.devnull
        config.option.tbstyle = "native"  # pytest's own styles parse each file of a traceback
        config.args = list(
            dict.fromkeys(test.partition("::")[0] for batch in self._batches for test in batch)
        )

    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._collected[key_of(collector)] = report.outcome

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        if (yield).get_result().failed and call.excinfo:
            self._error = self._error or call.excinfo.typename

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._states.add(report.outcome)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {key_of(item): item for item in session.items}
        settled: set[str] = set()
        gc.freeze()  # or each fork's first collection would copy all of memory
        for batch in self._batches:
            tests = [test for test in batch if test not in settled]
            for test in tests:
                if test not in items:  # a file that had failed to load, or a test that is not there
                    self._record(test, self._collected.get(test, "missing"))
            chosen = {test: items[test] for test in tests if test in items}
            is_last = bool(chosen) and not can_fork()
            if is_last:
                self._run(chosen)
            elif chosen:
                self._run_in_fork(chosen)
            # Repeats are there to doubt the expected result. Any other result stands at once.
            rows = [row for row in map(json.loads, self._reader.readlines()) if row]
            settled |= set(tests) - {test for test, state, *_ in rows if state == self._expected}
            _write(self._writer, b"[]\n")
            if is_last:
                break
        return True

    def _run_in_fork(self, items: dict[str, pytest.Item]) -> None:
        sys.stdout.flush()
        if pid := os.fork():
            os.waitpid(pid, 0)
            return
        try:
            # Half of a change can loop for ever where neither side does.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(round(10 + 10 * sum(map(self._seconds.__getitem__, items))))
            self._run(items)
        finally:
            os._exit(0)

    def _run(self, items: dict[str, pytest.Item]) -> None:
        following = [*items.values(), None][1:]
        for (test, item), next_item in zip(items.items(), following, strict=True):
            self._states, self._error = set(), ""
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            state = (
                "failed"
                if "failed" in self._states
                else "passed"
                if self._states == {"passed"}
                else "skipped"
            )
            self._record(test, state, self._error)

    def _record(self, test: str, state: str, error: str = "") -> None:
        _write(self._writer, _dumps([test, state, error, self._overlay.escapes[:1]]).encode() + b"\n")
