"""Runs trials: some tests, with some edits put back, in a new process and within the experiment's limits."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from agentsensors._plugin import IN_TRIAL
from agentsensors._plugin.edits import Uncommitted, UncommittedEdit

_MAX_PROCESSES = 100
_START = (
    "import sys; folder = sys.argv[1]; sys.path[:] = sys.argv[2:]; sys.argv[:] = ['pytest'];"
    "from agentsensors._plugin.child import main; main(folder)"
)


class LimitReached(Exception):
    """The message names the limit."""


class TrialResult(NamedTuple):
    """How one test did in all its runs of a trial.

    Attributes:
        state: `"passed"`, `"failed"`, `"flaky"` if it did both, `"missing"` if it could not be collected,
            or `"unknown"` if it was skipped, crashed or hung.
        error: The type of the exception that it failed with.
        obstacle: How an edit that was to be put back may still have reached it, or `""`.
    """

    state: str
    error: str = ""
    obstacle: str = ""


class Trials:
    """Runs the trials of one experiment.

    Args:
        start: The session's pytest config, and its environment and import path as they were at first.
        folder: For the trials' files.
        durations: The seconds that each test took in the session.
        seconds: The limit on all trials together.
    """

    def __init__(
        self,
        start: tuple[Any, ...],
        folder: Path,
        checkout: Uncommitted,
        durations: Mapping[str, float],
        seconds: float,
    ) -> None:
        self._config, self._environment, self._import_path = start
        self._folder = folder
        self._checkout = checkout
        self._durations = durations
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._processes = 0

    def run(
        self, edits: Collection[UncommittedEdit], batches: Sequence[Sequence[str]]
    ) -> dict[str, TrialResult]:
        """Run each batch of tests in a process of its own, with `edits` put back.

        A test is expected to fail if nothing is put back, and otherwise to pass. Once it does not, its
        later batches go without it.

        Raises:
            LimitReached: The time or the processes are used up.
        """
        request = self._request(edits)
        planned = Counter(test for batch in batches for test in batch)
        runs: dict[str, list[list[Any]]] = defaultdict(list)
        # Where it cannot fork, a process runs one batch only.
        while batches:
            rows = self._start(request | {"batches": batches})
            for test, *run in filter(None, rows):
                runs[test].append(run)
            going = {test for test in planned if all(run[0] == request["expected"] for run in runs[test])}
            rest = batches[rows.count([]) or len(batches) :]
            batches = [kept for batch in rest if (kept := [test for test in batch if test in going])]
        return {test: self._result(runs[test], count if edits else 1) for test, count in planned.items()}

    def run_in_order(
        self, edits: Collection[UncommittedEdit], tests: Sequence[str]
    ) -> dict[str, TrialResult]:
        """Run the whole session up to the last of `tests`, with `edits` put back.

        Raises:
            LimitReached: The time or the processes are used up.
        """
        if not tests:
            return {}
        rows = self._start(self._request(edits) | {"batches": [tests], "in_order": True})
        states = {row[0]: row[1] for row in rows if row}
        return {test: TrialResult(states.get(test, "unknown")) for test in tests}

    def _request(self, edits: Collection[UncommittedEdit]) -> dict[str, Any]:
        # A file with only its comments changed has no edits, but a test may read it.
        is_everything = all(edit in edits for file in self._checkout.files for edit in file.edits)
        files = [
            file
            for file in self._checkout.files
            if is_everything or any(edit in edits for edit in file.edits)
        ]
        return {
            "texts": {str(file.path): file.without(edits) for file in files},
            "others": list(map(str, self._checkout.others)),
            "expected": "passed" if edits else "failed",
            "seconds": self._durations,
            "arguments": self._arguments(),
        }

    def _result(self, runs: list[list[Any]], needed: int) -> TrialResult:
        """A pass counts only after `needed` runs, since a run that crashes leaves no row."""
        states = {state for state, _, _ in runs}
        if states == {"passed", "failed"}:
            return TrialResult("flaky")
        if states == {"failed"}:
            return TrialResult("failed", runs[0][1], self._obstacle(runs[0][2]))
        if states == {"passed"}:
            return TrialResult("passed" if len(runs) >= needed else "unknown")
        return TrialResult("missing" if states == {"missing"} else "unknown")

    def _obstacle(self, escapes: list[str]) -> str:
        for path in [*escapes, *map(str, self._checkout.unwatchable)]:
            if not path:
                return "another process that was started saw the edited files"
            name = Path(path).relative_to(self._checkout.root).as_posix()
            return f"your change to {name} could not be put back"
        return ""

    def _start(self, request: dict[str, Any]) -> list[list[Any]]:
        self._processes += 1
        if self._processes > _MAX_PROCESSES:
            raise LimitReached(f"{_MAX_PROCESSES} processes")
        results = self._folder / "results"
        results.write_bytes(b"")
        (self._folder / "request.json").write_text(json.dumps(request))
        self._wait_for_process()
        # A process that dies while it writes leaves half a line.
        return [json.loads(line) for line in results.read_bytes().split(b"\n")[:-1]]

    def _arguments(self) -> list[str]:
        # pytest empties the base folder that it is given, and otherwise deletes those of earlier sessions.
        ours = [f"--basetemp={self._folder / 'tmp'}"]
        ours.append("--assert=plain")  # to rewrite assertions, pytest would read the edited text from disk
        if hasattr(self._config, "cache"):
            ours.append(f"--override-ini=cache_dir={self._folder / str(self._processes)}")
        # These two plugins start work before a plugin of ours could change their options.
        early = {"numprocesses": "-n0", "no_cov": "--no-cov"}
        ours += [flag for name, flag in early.items() if name in self._config.option]
        arguments = [*map(os.fspath, self._config.invocation_params.args), "--"]
        end = arguments.index("--")
        return [*arguments[:end], *ours, *arguments[end:-1]]

    def _wait_for_process(self) -> None:
        flags = [*["-O"] * sys.flags.optimize, *(f"-W{option}" for option in sys.warnoptions)]
        environment = {
            # With one seed for all trials, the order of a set cannot pass for the effect of an edit.
            "PYTHONHASHSEED": "0",
            **self._environment,
            "PYTHONDONTWRITEBYTECODE": "1",
            "HYPOTHESIS_STORAGE_DIRECTORY": str(self._folder / str(self._processes)),
            IN_TRIAL: "1",
        }
        if not Path(cache_from_source(pytest.__file__)).exists():  # then every trial would compile pytest
            environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(self._folder / "code")}
        with subprocess.Popen(
            [sys.executable, *flags, "-c", _START, str(self._folder), *self._import_path],
            cwd=self._config.invocation_params.dir,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                process.wait(self._deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                raise LimitReached(f"{self._seconds:g} s") from None
            finally:
                if hasattr(os, "killpg"):
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
                process.kill()
