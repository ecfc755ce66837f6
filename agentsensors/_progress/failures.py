"""The failures that still stand, across runs that each cover other tests."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypedDict

import attrs

from agentsensors._pipeline.state import State

if TYPE_CHECKING:
    from agentsensors._runs.model import Run

_MOST_RUNS = 20
# A command's words that pick no tests: a change of folder, options, redirects, settings and programs.
_PICKS_NOTHING = re.compile(
    r"\bcd\s++\S++|\s\|\s.*|(?<!\S)(?:-(?!-ignore|-deselect)\S*+|\d?[<>&;|]\S*+|\w++=\S*+|\d++|\.(?:/\.{3})?)(?!\S)"
    r"|(?<!\S)(?:\S*/)?(?:python[\d.]*|pytest|unittest|uv|poetry|tox|run|npx|npm|make|go|cargo|test)(?!\S)"
)
# Options after which a runner runs only some tests of the files that it was given.
_FILTER = re.compile(r"\s--?(?:k|t|g|run|skip|grep|ignore|deselect|lf|last-failed|testNamePattern)\b")


class _FailedRun(TypedDict):
    command: str
    selection: list[str]
    total: int
    skipped: int
    tests: dict[str, bool]  # whether each failed before the first edit too


@attrs.frozen
class StandingFailures:
    """A failure stands from the run that shows it until a run that covers its test does not."""

    _state: State

    def add_run(self, run: "Run", command: str, words: str, *, is_before_edits: bool) -> None:
        """Take in a run. `command` names its call for the model, and `words` are the call's arguments."""
        selection = _selection(words)
        failing = _failing(run)
        earlier = self._runs()
        was_old = {test for one in earlier for test, is_old in one["tests"].items() if is_old}
        passed = set(run.passed_tests)
        for one in earlier:
            one["tests"] = {
                test: is_old
                for test, is_old in one["tests"].items()
                if test not in failing
                and test not in passed
                and not _covers(run, words, selection, one, test)
            }
        latest = _FailedRun(
            command=command,
            selection=selection,
            total=_total(run),
            skipped=run.skipped or 0,
            tests={test: is_before_edits or test in was_old for test in failing},
        )
        self._state.set("failed_runs", [one for one in [*earlier, latest] if one["tests"]][-_MOST_RUNS:])

    def excuse(self, run: "Run") -> None:
        """Take in a run of the code without the agent's edits. What fails there is not the agent's doing."""
        self._state.set("excused", sorted({*self._state.get("excused", []), *_failing(run)}))

    def drop_files(self, names: set[str]) -> None:
        """Forget the failures of the tests in files or folders with these names."""
        runs = self._runs()
        for one in runs:
            tests = one["tests"].items()
            one["tests"] = {
                test: is_old for test, is_old in tests if names.isdisjoint(re.split("/|::", test))
            }
        self._state.set("failed_runs", runs)

    def new(self) -> dict[str, str]:
        """The tests that fail and did not before the first edit, each with the command that showed it."""
        excused = set(self._state.get("excused", []))
        return {
            test: one["command"]
            for one in self._runs()
            for test, is_old in one["tests"].items()
            if not is_old and test not in excused
        }

    def _runs(self) -> list[_FailedRun]:
        runs: list[_FailedRun] = self._state.get("failed_runs", [])
        return runs


def _failing(run: "Run") -> dict[str, None]:
    """The names of the run's failures, in order. A log that was cut may only count them."""
    if run.failures or run.verdict != "failed":
        return dict.fromkeys(failure.test for failure in run.failures)
    count = (run.failed or 0) + (run.errors or 0)
    return {f"{count} that the log does not name" if count else "the command itself": None}


def _covers(run: "Run", words: str, selection: list[str], earlier: _FailedRun, test: str) -> bool:
    """Whether `run`, which does not name `test` as failed, must have run it. Logs seldom list passes."""
    names_all = len(run.failures) >= (run.failed or 0) + (run.errors or 0)
    if not (run.verdict == "passed" or (run.verdict == "failed" and names_all and not run.partial)):
        return False
    if selection == earlier["selection"]:
        return (run.skipped or 0) <= earlier["skipped"]  # to skip a test is not to fix it
    if run.partial or _FILTER.search(words):
        return bool(selection) and all(word in test for word in selection)
    is_wider = set(selection) <= set(earlier["selection"]) or not earlier["selection"]
    return (is_wider and _total(run) >= earlier["total"]) or _names_a_parent(selection, test)


def _names_a_parent(selection: Iterable[str], test: str) -> bool:
    """Whether a word is the test's folder, file, module, class or own name."""
    return any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", test) for word in selection if word in test)


def _selection(words: str) -> list[str]:
    kept = _PICKS_NOTHING.sub(" ", words).split()
    return sorted(
        {word.strip("'\"").removeprefix("./").removesuffix("...").rstrip("/") for word in kept} - {""}
    )


def _total(run: "Run") -> int:
    return (run.passed or 0) + (run.failed or 0) + (run.errors or 0)
