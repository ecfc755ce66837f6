"""The conversation's one history of test runs and checkers' runs: what still fails, and what each run saw.

A failure stands until its test is seen to pass, or until a run that surely includes it no longer shows it.
"""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import attrs

from agentsensors._effects.targets import Step
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.state import State
from agentsensors._pipeline.timeline import TEST_FILE, Timeline, Versions, View, split_at_tests
from agentsensors._protocol import ToolCall, ToolResult
from agentsensors._text.wording import clip
from agentsensors._workspace.changes import ABSENT

if TYPE_CHECKING:
    from agentsensors._runs.diagnostics import CheckerRun
    from agentsensors._runs.model import Failure, Run

_MOST_RUNS = 12
# The words of a test command that pick no tests: programs, numbers, and options with their values.
_LAUNCHER = re.compile(
    r"-.*|(?:.*/)?(?:python[\d.]*|py\.?test|discover|manage\.py|setup\.py|run[_-]?tests?(?:\.py)?"
    r"|.*\.sh|bin/test|run|nextest|jest|vitest|mocha|check|\d+\w?|no:\w+|True|False|None)|test"
)
_VALUED = re.compile(r"-[corWn]|--(?:tb|color|settings|reporter|cov|cov-report|junit-?xml|log-level|dist)")
# Options after which a runner runs only some tests of the files that it was given. Some have a value.
_FILTER = re.compile(
    r"(-[km]|-[tgE]$|--?(?:run|skip)\b|--(?:[fe]?grep|ignore|deselect|exclude|tag|filter|test-?[nN]ame)[\w-]*)"
    r"=?(.*)|--(?:lf|last-failed|sw|stepwise|co|collect-only|testmon|changed|onlyChanged|lib|doc|shard.*)$"
    r"|PYTEST_ADDOPTS=.*-(?:[km]|-deselect|-ignore)"
)
_BY_NAME = re.compile(r"(?:-[ktg]|--?run|--[fe]?grep|--filter|--test\S+) \^?([\w| ]+)\$?")
_CONFIGURATION = re.compile(r"conftest|\.(?:ini|cfg|toml)$|config\.\w+$|package\.json$")


class Progress(NamedTuple):
    """What a test run showed, against the failures that stood before it. Each field holds names of tests.

    Attributes:
        fixed: They were seen to pass, or the run surely included them.
        new: They fail now, and did not stand.
        left: They failed before, and fail now.
        unknown: They failed before, and may not have run.
        removed: They failed before, and the run's counts show that they may be deleted or disabled.
    """

    fixed: tuple[str, ...] = ()
    new: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()

    @property
    def is_first(self) -> bool:
        """Whether no failure stood before."""
        return not (self.fixed or self.left or self.unknown or self.removed)


@attrs.define(kw_only=True)
class PastRun:
    """A test run, with those of its failures that still stand.

    Attributes:
        folder: Where it ran, from the project's root.
        picks: The folders, files and tests that it was given, from the root. By default, `folder`.
        filters: The options that left out some of those, such as `-k slow`.
        versions: The edited files as it saw them.
        vouches: Whether it ran to its end, on files whose versions are known.
        total: How many tests passed or failed.
        failing: The file of each failing test, or `""`, by its name.
        old: Those that failed without the conversation's edits too.
        may_be_removed: Whether a later run should have included one of them, and may have lacked it.
    """

    command: str
    key: str = ""
    runner: str = ""
    verdict: str = ""
    folder: str = "."
    picks: list[str] = attrs.Factory(list)
    filters: list[str] = attrs.Factory(list)
    versions: Versions = attrs.Factory(dict)
    vouches: bool = False
    total: int = 0
    skipped: int = 0
    failing: dict[str, str] = attrs.Factory(dict)
    old: list[str] = attrs.Factory(list)
    may_be_removed: bool = False

    def place(self, test: str) -> str:
        """A test's name from the root, so that it is the same wherever the runner was started."""
        return posixpath.normpath(posixpath.join(self.folder, test))

    def picks_all(self, *places: str) -> bool:
        """Whether each of these tests, files or folders lies in something that the run was given."""
        # pytest takes paths. Other runners also take a module or a name, which may start anywhere.
        holds = str.startswith if self.runner == "pytest" else str.__contains__
        return all(any(holds(_parts(place), _parts(pick)) for pick in self.picks) for place in places)

    def lets_through(self, test: str, *known: str) -> bool:
        """Whether each filter names the test, or is `known` to keep it."""
        filters = map(_BY_NAME.fullmatch, set(self.filters).difference(known))
        return all(found and re.search(found[1].replace(" or ", "|"), test) for found in filters)


class History:
    """The history, from the state of any middleware of the conversation."""

    def __init__(self, state: State) -> None:
        self._state, self._checks = state.shared("runs"), state.shared("checks")
        self.files = Timeline(state)

    def runs(self) -> list[PastRun]:
        """Oldest first."""
        return [PastRun(**run) for run in map(self._state.get, self._state.keys()) if run]

    def standing(self, runs: Iterable[PastRun]) -> dict[str, PastRun]:
        """Those failures of `runs` that are not known to be older than the edits, each with its run.

        An experiment that has been removed takes its failures with it.
        """
        gone = list(filter(self.files.is_over, self.files.now))
        return {
            test: run
            for run in runs
            for test in sorted(run.failing.keys() - run.old)
            if not (run.failing[test] and _may_hold(gone, run.failing[test]))
        }

    def new_errors(self) -> dict[str, str]:
        """The checkers' errors that stand, but for those seen without the edits. A key outlasts its line."""
        old = {(one["file"], one["message"]): one["count"] for one in self._checks.get("old", [])}
        return {
            "{file} {message}".format_map(one): "{file}:{line}: {message}".format_map(one)
            for one in self._checks.get("known", [])
            if one["count"] > old.get((one["file"], one["message"]), 0)
        }

    def keep(self, run: PastRun) -> None:
        """Each run has a key of its own, so that parallel runs do not lose each other's failures."""
        run.key = run.key or f"{self._state.add('runs'):06}/{zlib.crc32(ascii(run).encode())}"
        self._state.set(run.key, attrs.asdict(run))

    def add_checks(self, run: "CheckerRun", view: View) -> None:
        from agentsensors._runs.diagnostics import compare

        for key, counts in (("old", view.is_baseline), ("known", not view.is_stashed)):
            if counts:
                self._checks.set(key, compare(self._checks.get(key, []), run).known)

    def add_run(self, latest: PastRun, run: "Run", view: View) -> Progress:
        """Take in a run, and settle each earlier failure by it."""
        if view.is_baseline:
            own = [path for path, start in self.files.start.items() if start == ABSENT]
            latest.old = [test for test, file in latest.failing.items() if not _may_hold(own, file)]
        failing = {latest.place(test): test for test in latest.failing}
        passed = set(map(latest.place, run.passed_tests))
        found = defaultdict(list)
        # A run that was cut off, or could not load its tests, hid failures that would now seem new.
        runs = self.runs()
        is_after_cut = runs and runs[-1].verdict in ("incomplete", "error")
        for age, earlier in enumerate(reversed(runs)):
            old, changed = set(earlier.old), self.files.changed(earlier.versions)
            for test in list(earlier.failing):
                name = failing.get(earlier.place(test), test)
                outcome = _outcome(test, earlier, latest, run, passed, changed)
                if earlier.place(test) in failing or (outcome != "unknown" and test in latest.failing):
                    outcome = "left"
                    if test in old:
                        latest.old.append(name)
                if earlier.runner in (run.runner, "") or outcome == "left":
                    found[outcome].append(name)
                earlier.may_be_removed |= outcome == "removed"
                # A failure that shows again moves to the latest run. A pass of unseen files says nothing.
                if outcome == "left" or (outcome == "fixed" and view.versions is not None):
                    del earlier.failing[test]
            self.keep(earlier)
            if not earlier.failing and (
                age >= _MOST_RUNS or (earlier.command == latest.command and not view.is_stashed)
            ):
                self._state.discard(earlier.key)
        self.keep(latest)
        if not is_after_cut:
            found["new"] = sorted(latest.failing.keys() - found["left"])
        return Progress(**{outcome: tuple(tests) for outcome, tests in found.items()})


class Recorded(NamedTuple):
    """What one call added to the history: the files that it edited, and the test run in its result."""

    edited: list[str]
    view: View
    progress: Progress | None


def begin(context: Context) -> Versions:
    """Call this before the yield, so that an edit that lands while tests run beside it stays untested."""
    if "history.begun" not in context.scratch:
        context.scratch["history.begun"] = Timeline(context.state).now
    return dict(context.scratch["history.begun"])


def recorded(call: ToolCall, result: ToolResult, context: Context) -> Recorded:
    """Add the call to the history, once, whoever asks. Call this through `Offload`."""
    found: Recorded | None = context.scratch.get("history")
    if found:
        return found
    changes, run, checked = context.changes(result), context.test_run(result), context.checker_run(result)
    with context.state.shared("runs").atomic():
        history, progress = History(context.state), None
        edited, view = history.files.add(call, context.effects(call), changes, begin(context))
        if run:
            latest = _past_run(call, run, context)
            latest.versions = history.files.now if view.versions is None else view.versions
            latest.vouches = view.versions is not None and _is_complete(run)
            progress = history.add_run(latest, run, view)
        if checked:
            history.add_checks(checked, view)
    found = context.scratch["history"] = Recorded(edited, view, progress)
    return found


def spelled(call: ToolCall, context: Context) -> str:
    """A call in one short, redacted line: its command, or else its name and arguments."""
    line = "; ".join(context.effects(call).commands) or f"{call.name}({call.args})"
    return clip(context.redact(line).strip().replace("\n", "\\n"), 300)


def _past_run(call: ToolCall, run: "Run", context: Context) -> PastRun:
    def from_root(path: str) -> str:
        return posixpath.relpath(path, context.root) if context.root and posixpath.isabs(path) else path

    latest = PastRun(command=spelled(call, context), runner=run.runner, verdict=run.verdict)
    # A test tool hands its arguments to the runner.
    arguments = re.findall(r"""[^\s\[\]'",]+""", str(list(call.args.values())))
    for step in split_at_tests(context.effects(call))[1] or [Step((call.name, *arguments), ".")]:
        latest.folder, picks = from_root(posixpath.normpath(step.folder)), []
        words = iter(step.words[1:])
        latest.filters += filter(_FILTER.match, step.settings)
        for word in words:
            if found := _FILTER.match(word):
                latest.filters.append(f"{found[1]} {found[2] or next(words, '')}" if found[1] else word)
            elif _VALUED.fullmatch(word):
                next(words, "")
            elif not _LAUNCHER.fullmatch(word):
                picks.append(from_root(latest.place(word.removesuffix("..."))))
        latest.picks += sorted(picks) or [latest.folder]
    latest.filters = [option for option in latest.filters if option not in ("-m unittest", "-m django")]
    latest.failing = {one.test: from_root(_test_file(one, latest)) for one in run.failures}
    if run.broken > len(run.failures):
        latest.failing[f"{run.broken - len(run.failures)} that the log does not name"] = ""
    elif run.verdict == "failed" and not run.failures:
        latest.failing["the command itself"] = ""
    # A test whose teardown fails has been counted as passed too.
    latest.total = (run.passed or 0) + len({one.test for one in run.failures if one.phase != "teardown"})
    latest.skipped = (run.skipped or 0) + "".join(run.progress.values()).count("x")
    return latest


def _is_complete(run: "Run") -> bool:
    """Whether the runner got to the end of its tests. It may go on past a file that it cannot load."""
    has_tested = run.verdict == "failed" or (run.verdict == "error" and bool(run.passed))
    return run.verdict == "passed" or (has_tested and not run.partial)


def _outcome(
    test: str, earlier: PastRun, latest: PastRun, run: "Run", passed: set[str], changed: list[str]
) -> str:
    """What has become of an earlier failure if the latest run does not name it, as a field of `Progress`."""
    place, file = earlier.place(test), earlier.failing[test]
    if place in passed:
        return "fixed"
    is_picked = latest.picks_all(*earlier.picks) or latest.picks_all(place) or latest.picks_all(file or place)
    # With no arguments, the project's settings decide what runs, and that may be less.
    is_less = (
        earlier.picks != latest.picks == ["."] and not latest.filters and 0 < latest.total < earlier.total
    )
    if is_less or not (is_picked and latest.lets_through(test, *earlier.filters, "--lf", "--last-failed")):
        return "unknown"
    if earlier.runner not in (run.runner, "") or not _is_complete(run) or run.broken > len(run.failures):
        return "unknown"
    if place != file and _may_lack(latest, run, earlier, file, changed):
        return "removed"
    return "fixed"


def _may_lack(latest: PastRun, run: "Run", earlier: PastRun, file: str, changed: list[str]) -> bool:
    """Whether a test of `file` may be gone from a run that should include it. Logs seldom list passes."""
    skips_more = latest.skipped > earlier.skipped
    if not (_may_hold(changed, file) or any(map(_CONFIGURATION.search, changed))):
        return skips_more and earlier.vouches and earlier.command == latest.command
    if latest.picks_all(*earlier.picks) and latest.filters in ([], earlier.filters):
        return skips_more or (run.passed is not None and latest.total < earlier.total)
    return latest.skipped > 0


def _test_file(failure: "Failure", run: PastRun) -> str:
    """The file that defines the test, as far as the log shows it."""
    named = re.findall(r"^[\w./-]+\.(?:py|[cm]?[jt]sx?)(?=::| |$)", failure.test)
    files = [file for file in (failure.file, *(frame.file for frame in failure.frames)) if file]
    return next(map(run.place, [*named, *filter(TEST_FILE.search, files)]), "")


def _may_hold(paths: list[str], file: str) -> bool:
    """Whether one of `paths` may be a test's `file`. Some logs give only its name, or nothing."""
    if not file:
        return any(map(TEST_FILE.search, paths))
    return posixpath.basename(file) in map(posixpath.basename, paths)


def _parts(place: str) -> str:
    """`tests/test_a.py::test_b` and `tests.test_a.test_b` both give `/tests/test_a/test_b/`."""
    return re.sub(r"(?:\.py\b|[./:\[\] ])+", "/", f"/{place}/")
