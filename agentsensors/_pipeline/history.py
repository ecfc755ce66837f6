"""The conversation's one history of test runs: which failures stand, and which files each run saw.

A failure stands until its test is seen to pass, or until a run that surely includes it no longer shows it.
"""

import math
import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._effects.targets import Step
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.state import State
from agentsensors._pipeline.timeline import TEST_FILE, Timeline, View, split_at_tests
from agentsensors._protocol import ToolCall, ToolResult
from agentsensors._text.wording import one_line
from agentsensors._workspace.changes import ABSENT

if TYPE_CHECKING:
    from agentsensors._runs.model import Failure, Run

_MOST_RUNS = 20
_RUN = "run:"
_BEGUN, _RECORDED = "history.begun", "history.recorded"

# The words of a test command that pick no tests: programs, numbers, and options with their values.
_LAUNCHER = re.compile(
    r"(?:.*/)?(?:python[\d.]*|py\.?test|unittest|discover|django|manage\.py|setup\.py|run[_-]?tests?(?:\.py)?"
    r"|.*\.sh|bin/test|test|run|nextest|jest|vitest|mocha|check|\d+\w?|no:\w+)"
)
_VALUED = re.compile(r"-[corWn]|--(?:tb|color|settings|reporter|cov|cov-report|junit-?xml|log-level|dist)")
# Options after which a runner runs only some tests of the files that it was given.
_FILTER = re.compile(
    r"(-[km]|-[tgE]$|--?(?:run|skip)\b|--(?:[fe]?grep|ignore|deselect|exclude|tag|filter|test-?[nN]ame)[\w-]*)"
    r"=?(.*)|--(?:lf|last-failed|sw|stepwise|co|collect-only|testmon|changed|onlyChanged|lib|doc|shard.*)$"
)
_BY_NAME = re.compile(r"-[ktg]|--?run|--[fe]?grep|--filter|--test")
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
        moment: When the files were as it saw them, if it ran to its end and that is known.
        ended: The moment at which it ended.
        total: How many tests passed or failed.
        failing: The file of each failing test, or `""`, by its name.
        old: Those that failed without the conversation's edits too.
        may_be_removed: Whether a later run should have included one of them, and may have lacked it.
    """

    command: str
    runner: str = ""
    folder: str = "."
    picks: list[str] = attrs.Factory(lambda: ["."])
    filters: list[str] = attrs.Factory(list)
    key: str = ""
    moment: int | None = None
    ended: int = 0
    total: int = 0
    skipped: int = 0
    failing: dict[str, str] = attrs.Factory(dict)
    old: list[str] = attrs.Factory(list)
    may_be_removed: bool = False

    @property
    def selection(self) -> list[object]:
        return [self.runner, self.folder, self.picks, self.filters]

    def place(self, test: str) -> str:
        """A test's name from the root, so that it is the same wherever the runner was started."""
        return _joined(self.folder, test)

    def picks_all(self, *places: str) -> bool:
        """Whether each of these tests, files or folders lies in something that the run was given."""
        # pytest takes paths. Other runners also take a module or a name, which may start anywhere.
        holds = str.startswith if self.runner == "pytest" else str.__contains__
        return all(any(holds(_parts(place), _parts(pick)) for pick in self.picks) for place in places)

    def lets_through(self, test: str, known: Sequence[str] = ()) -> bool:
        """Whether each filter names the test, or is `known` to keep it."""
        for option in set(self.filters).difference(known):
            flag, _, value = option.partition(" ")
            names = re.split(r" or |\|", value.strip("^$"))
            if not (_BY_NAME.match(flag) and any(name.isidentifier() and name in test for name in names)):
                return False
        return True


class Recorded(NamedTuple):
    """What one call added to the history: the files that it edited, and the test run in its result."""

    edited: list[str]
    view: View
    progress: Progress | None


class History:
    """The history, from the state of any middleware of the conversation."""

    def __init__(self, state: State) -> None:
        self.state = state.shared("history")
        self.timeline = Timeline(self.state)

    def runs(self) -> list[PastRun]:
        """Oldest first."""
        keys = self.state.keys()
        return [PastRun(**self.state.get(key)) for key in keys if key.startswith(_RUN)]

    def keep(self, run: PastRun) -> None:
        """Each run has a key of its own, so that parallel runs do not lose each other's failures."""
        if not run.key:
            run.key = f"{_RUN}{self.state.add('runs'):06}/{zlib.crc32(ascii(run.selection).encode())}"
        self.state.set(run.key, attrs.asdict(run))

    def add(self, latest: PastRun, run: "Run", view: View) -> Progress:
        """Take in a run, and settle each earlier failure by it."""
        if view.is_baseline:
            own = [path for path in self.timeline.paths() if self.timeline.version(path, 0) == ABSENT]
            latest.old = [test for test, file in latest.failing.items() if not _has_name(own, file)]
        found: dict[str, list[str]] = defaultdict(list)
        earlier_runs = self.runs()
        for number, earlier in enumerate(earlier_runs):
            if earlier.failing and earlier.runner in (latest.runner, ""):
                self._settle(earlier, latest, run, view, found)
            is_spent = earlier.selection == latest.selection or number < len(earlier_runs) - _MOST_RUNS
            if is_spent and not earlier.failing:
                self.state.discard(earlier.key)
        self.keep(latest)
        stood = set(found["left"])
        found["new"] = [test for test in latest.failing if test not in stood]
        return Progress(**{outcome: tuple(tests) for outcome, tests in found.items()})

    def _settle(
        self, earlier: PastRun, latest: PastRun, run: "Run", view: View, found: dict[str, list[str]]
    ) -> None:
        """Sort the earlier failures into `found`. One that shows again moves to the latest run."""
        failing = {latest.place(test): test for test in latest.failing}
        passed = set(map(latest.place, run.passed_tests))
        old, changed = set(earlier.old), self.timeline.changed(earlier.ended)
        may_lack = cache(lambda file: self._may_lack(file, earlier, latest, run, changed))
        for test, file in list(earlier.failing.items()):
            place = earlier.place(test)
            is_included = _includes(latest, run, earlier, test)
            if place in failing or (is_included and test in latest.failing):
                name = failing.get(place, test)
                found["left"].append(name)
                del earlier.failing[test]
                if test in old:
                    latest.old.append(name)
            elif place in passed or (is_included and (place == file or not may_lack(file))):
                found["fixed"].append(test)
                if view.moment is not None:  # a pass of stashed or unknown files says nothing of the edits
                    del earlier.failing[test]
            else:
                found["removed" if is_included else "unknown"].append(test)
                earlier.may_be_removed |= is_included
        self.keep(earlier)

    def _may_lack(self, file: str, earlier: PastRun, latest: PastRun, run: "Run", changed: list[str]) -> bool:
        """Whether a test of `file` may be gone from a run that should include it. Logs seldom list passes."""
        is_wider = latest.picks_all(*earlier.picks) and set(latest.filters) <= set(earlier.filters)
        if not (_has_name(changed, file) or any(map(_CONFIGURATION.search, changed))):
            is_rerun = earlier.moment is not None and earlier.selection == latest.selection
            return is_rerun and latest.skipped > earlier.skipped
        if self.timeline.version(file) == ABSENT:
            return True
        if is_wider:
            return (
                latest.skipped > earlier.skipped
                or (run.passed or math.inf) + len(latest.failing) < earlier.total
            )
        return latest.skipped > 0


def begin(context: Context) -> None:
    """Call this before the yield, so that an edit that lands while tests run beside it stays untested."""
    context.scratch.setdefault(_BEGUN, History(context.state).timeline.now())


def record(call: ToolCall, result: ToolResult, context: Context) -> Progress | None:
    """Add the call to the history, and return what its test run showed. Call this through `Offload`."""
    return recorded(call, result, context).progress


def recorded(call: ToolCall, result: ToolResult, context: Context) -> Recorded:
    """As `record`, with the call's edits too. A call is added once, whoever asks."""
    if _RECORDED not in context.scratch:
        effects, changes, run = context.effects(call), context.changes(result), context.test_run(result)
        history, progress = History(context.state), None
        begin(context)
        with history.state.atomic():
            edited, view = history.timeline.add(call, effects, changes, context.scratch[_BEGUN])
            if run:
                latest = _past_run(call, effects, run, context)
                latest.ended = history.timeline.now()
                latest.moment = view.moment if _is_complete(run) else None
                progress = history.add(latest, run, view)
        context.scratch[_RECORDED] = Recorded(edited, view, progress)
    found: Recorded = context.scratch[_RECORDED]
    return found


def spelled(call: ToolCall, effects: Effects) -> str:
    """A call in one line: its command, or else `name(argument=value)`."""
    arguments = (f"{name}={value!r}" for name, value in call.args.items())
    return "; ".join(effects.commands).strip() or f"{call.name}({', '.join(arguments)})"


def _past_run(call: ToolCall, effects: Effects, run: "Run", context: Context) -> PastRun:
    # A test tool hands its arguments to the runner.
    steps = split_at_tests(effects)[1] or [Step((call.name, *_words(call.args.values())), ".")]
    latest = PastRun(
        command=one_line(context.redact(spelled(call, effects)), 200), runner=run.runner, picks=[]
    )
    for step in steps:
        latest.folder = _from_root(step.folder, effects.root)
        options = [word for one in step.settings if "PYTEST_ADDOPTS=" in one for word in _words([one[15:]])]
        picks, filters = _selection([*options, *step.words[1:]])
        picks = [_from_root(_joined(step.folder, pick), effects.root) for pick in picks]
        latest.picks += sorted(picks) or [latest.folder]
        latest.filters += filters
    latest.failing = {one.test: _from_root(_test_file(one, latest), effects.root) for one in run.failures}
    if (unnamed := (run.failed or 0) + (run.errors or 0) - len(run.failures)) > 0:
        latest.failing[f"{unnamed} that the log does not name"] = ""
    elif run.verdict == "failed" and not run.failures:
        latest.failing["the command itself"] = ""
    # A test whose teardown fails has been counted as passed too.
    latest.total = (run.passed or 0) + len({one.test for one in run.failures if one.phase != "teardown"})
    latest.skipped = (run.skipped or 0) + "".join(run.progress.values()).count("x")
    return latest


def _selection(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words that name what to run, and the options that filter it, each with its value."""
    picks, filters, rest = [], [], iter(words)
    for word in rest:
        if found := _FILTER.match(word):
            filters.append(f"{found[1]} {found[2] or next(rest, '')}" if found[1] else word)
        elif _VALUED.fullmatch(word):
            next(rest, "")
        elif not (word.startswith("-") or _LAUNCHER.fullmatch(word)):
            picks.append(word.removesuffix("..."))
    return picks, [one for one in filters if not re.fullmatch(r"-m (?:pytest|unittest|django)", one)]


def _is_complete(run: "Run") -> bool:
    """Whether the runner got to the end of its tests. It may go on past a file that it cannot load."""
    if run.verdict == "passed":
        return True
    return not run.partial and (run.verdict == "failed" or (run.verdict == "error" and bool(run.passed)))


def _includes(latest: PastRun, run: "Run", earlier: PastRun, test: str) -> bool:
    """Whether the latest run must have run this test, and would have named it as failed."""
    file = earlier.failing[test]
    if not _is_complete(run) or len(run.failures) < (run.failed or 0) + (run.errors or 0):
        return False
    if not latest.lets_through(test, [*earlier.filters, "--lf", "--last-failed"]):
        return False
    if latest.picks == earlier.picks:
        return True
    # With no arguments, the project's settings decide what runs.
    if latest.picks == [latest.folder] and not latest.filters and 0 < latest.total < earlier.total:
        return False
    place = earlier.place(test)
    return latest.picks_all(place) or latest.picks_all(file or place) or latest.picks_all(*earlier.picks)


def _test_file(failure: "Failure", run: PastRun) -> str:
    """The file that defines the test, as far as the log shows it."""
    named = re.match(r"[\w./-]+\.\w+(?=::| > |$)", failure.test)
    files = [failure.file or "", *(frame.file for frame in failure.frames)]
    if named and run.runner != "unittest":
        return run.place(named[0])
    return next((run.place(file) for file in files if TEST_FILE.search(posixpath.basename(file))), "")


def _has_name(paths: Iterable[str], file: str) -> bool:
    """Whether one of `paths` may be this test's file. Some logs give only its name, or nothing."""
    if not file:
        return any(map(TEST_FILE.search, paths))
    return posixpath.basename(file) in map(posixpath.basename, paths)


def _words(values: Iterable[object]) -> list[str]:
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    words = re.findall(
        r"""(?:[^\s'"]|'[^']*'|"[^"]*")+""", " ".join(one for one in items if isinstance(one, str))
    )
    return [word.strip("'\"") for word in words]


def _joined(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _from_root(path: str, root: str | None) -> str:
    if root and posixpath.isabs(path):
        return posixpath.relpath(path, root)
    return path


def _parts(place: str) -> str:
    """`tests/test_a.py::test_b` and `tests.test_a.test_b` both give `/tests/test_a/test_b/`."""
    return re.sub(r"(?:\.py\b|[./:\[\] ])+", "/", f"/{place}/")
