"""The pytest hooks of the experiment: they note how tests fail, and run it once the session has failed."""

from __future__ import annotations

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from agentsensors._plugin.child import can_fork, key_of
from agentsensors._plugin.edits import EditRanking, NoExperiment, as_culprit, read_checkout
from agentsensors._plugin.search import Conclusion, EditSearch, Failed
from agentsensors._plugin.trials import LimitReached, Trials
from agentsensors._sections.experiment import TITLE, Finding, Outcome, write_section

if TYPE_CHECKING:
    from agentsensors._plugin.tracer import Tracer

_MAX_FAILURES = 2_000
_TRIALS_IN_LIMIT = 12
"""A sample is sized so that this many trials of it fit the time limit."""
_PROCESS_SECONDS = 0.5
"""What a run costs besides the test where it needs a whole new process."""


class Confirmer:
    """Runs the experiment after the tracebacks are printed, and changes nothing of the session's outcome."""

    def __init__(
        self, config: pytest.Config, tracer: Tracer | None, import_path: list[str], seconds: float
    ) -> None:
        self._config = config
        self._tracer = tracer
        self._seconds = seconds
        self._start = config, dict(os.environ), import_path
        self._failures: dict[str, Failed] = {}
        self._node_ids: dict[str, str] = {}
        self._durations: dict[str, float] = defaultdict(float)
        self._slowest_setup = 0.0
        self._can_fork = hasattr(os, "fork")
        self._was_interrupted = False

    # What only the process that runs a test knows goes on its report, which pytest-xdist carries over.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed:
            report.agentsensors = (key_of(item), call.excinfo.typename if call.excinfo else "")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed:
            report.agentsensors = (key_of(collector), "")

    def pytest_collection_finish(self) -> None:
        self._can_fork = can_fork()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._durations[report.nodeid] += report.duration
        if report.when == "setup":
            self._slowest_setup = max(self._slowest_setup, report.duration)
        self._note(report)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest stops with a subclass of its own after errors in collection.
        self._was_interrupted = excinfo.type is KeyboardInterrupt

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._failures or self._was_interrupted or hasattr(self._config, "workerinput"):
            return
        terminalreporter.section(TITLE)
        terminalreporter.flush()
        try:
            outcome = self._experiment()
        except NoExperiment as reason:
            outcome = Outcome(note=f"No experiment ran: {reason}.")
        except (Exception, KeyboardInterrupt) as error:
            outcome = Outcome(note=f"No experiment ran: it broke off with {error!r:.200}.")
        for line in write_section(outcome):
            terminalreporter.write_line(line)

    def _note(self, report: Any) -> None:
        if report.failed and hasattr(report, "agentsensors") and len(self._failures) < _MAX_FAILURES:
            test, error = report.agentsensors
            crash = getattr(report.longrepr, "reprcrash", None)
            self._failures.setdefault(test, Failed(error, f"{crash.path}:{crash.lineno}" if crash else "", 0))
            self._node_ids[test] = report.nodeid

    def _experiment(self) -> Outcome:
        # A test that runs alone sets up the fixtures that it shared in the session.
        extra = self._slowest_setup
        if not self._can_fork:
            extra += _PROCESS_SECONDS
        durations = {test: self._durations[self._node_ids[test]] + extra for test in sorted(self._failures)}
        failures = {test: self._failures[test]._replace(seconds=own) for test, own in durations.items()}
        first = Path(next(iter(failures)).partition("::")[0])
        checkout = read_checkout(first if first.is_dir() else first.parent, self._is_test_file)
        failed, passed, _ = self._tracer.coverage() if self._tracer else ({}, Counter(), None)
        suspects = EditRanking(
            [edit for file in checkout.files for edit in file.edits],
            {test: failed.get(node_id, ()) for test, node_id in self._node_ids.items()},
            passed,
            self._is_test_file,
        )
        with tempfile.TemporaryDirectory(prefix="agentsensors-", ignore_cleanup_errors=True) as folder:
            trials = Trials(self._start, Path(folder), checkout, durations, self._seconds)
            search = EditSearch(failures, suspects, trials, self._seconds / _TRIALS_IN_LIMIT)
            note = _run(search, len(failures))
        tests: dict[Conclusion, list[str]] = defaultdict(list)
        for test, verdict in sorted(search.verdicts.items()):
            tests[verdict].append(test)
        findings = [
            Finding(
                verdict.kind,
                [self._as_printed(self._node_ids[test]) for test in own],
                [as_culprit(edit, checkout.root) for edit in verdict.edits],
                [as_culprit(edit, checkout.root) for edit in verdict.partners],
                verdict.obstacle,
            )
            for verdict, own in sorted(tests.items(), key=lambda item: (not item[0].edits, -len(item[1])))
        ]
        return Outcome(checkout.root.as_posix(), findings, note)

    def _as_printed(self, node_id: str) -> str:
        """The summary names a test from the current folder. pytest's own method takes another type in 9.2."""
        path, separator, name = node_id.partition("::")
        relative = os.path.relpath(self._config.rootpath / path, self._config.invocation_params.dir)
        return f"{Path(relative).as_posix()}{separator}{name}"

    def _is_test_file(self, path: Path) -> bool:
        is_named_so = any(map(path.match, self._config.getini("python_files")))
        return is_named_so or any(test.partition("::")[0] == str(path) for test in self._failures)


def _run(search: EditSearch, total: int) -> str:
    """Run the search, and say what it left open."""
    stop = ""
    try:
        search.run()
    except LimitReached as limit:
        stop = f"The experiment hit its limit of {limit}"
    except KeyboardInterrupt:
        stop = "The experiment was interrupted"
    notes = []
    if stop:
        notes.append(f"{stop}, with {search.undone} of {total} failures untested.")
    if unclear := total - len(search.verdicts) - search.undone:
        notes.append(
            f"The experiment tells nothing about {unclear} of {total} failures:"
            " when rerun they failed in another way, crashed, hung or were skipped."
        )
    return " ".join(notes)
