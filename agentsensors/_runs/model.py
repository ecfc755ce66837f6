"""What a test run was, whichever runner printed it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, get_args

import attrs

from agentsensors._runs.cleaning import streams
from agentsensors._runs.comparisons import expected_vs_actual
from agentsensors._runs.frames import Frame, Raised, captured, own_frame, read_traceback
from agentsensors._text.wording import plural

Verdict: TypeAlias = Literal["failed", "incomplete", "error", "passed", "empty"]
"""In order of precedence, when one output holds several runs."""
Phase: TypeAlias = Literal["collect", "setup", "call", "teardown"]

# The type that starts a message, as in `json.JSONDecodeError: Extra data` or `Error [ERR_X]: no`.
_EXCEPTION = r"(?m)(?:[\w<>]++\.)*([A-Za-z_]\w*+)(?: \[\w+\])?(?::|$)"


def _as_tuple(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(items)


@attrs.frozen
class Failure:
    """A test that failed, or a test file that could not be loaded.

    Attributes:
        test: The runner's full name for the test, such as a pytest node id.
        file: The file of the innermost frame in the project's own code, tests included.
        line: That frame's line.
        message: The exception's type and whole message, with any diff.
        exception: The exception's type without its module, or `""`.
        frames: The final exception's stack, outermost first, library frames included.
        causes: The message and place of each chained or grouped exception, earliest first.
        cause_frames: The stack of the first of `causes`.
        phase: When it failed.
        assertion: The source at `file` and `line`.
        variables: The arguments and locals that the log shows for the innermost frame.
        output: The end of what the test printed or logged.
        root: The folder of its own run, if one output holds runs in several. Else see `Run.root`.
    """

    test: str
    file: str | None = None
    line: int | None = None
    message: str = attrs.field(default="", kw_only=True)
    exception: str = attrs.field(default="", kw_only=True)
    frames: tuple[Frame, ...] = attrs.field(default=(), converter=_as_tuple, kw_only=True)
    causes: tuple[str, ...] = attrs.field(default=(), converter=_as_tuple, kw_only=True)
    cause_frames: tuple[Frame, ...] = attrs.field(default=(), converter=_as_tuple, kw_only=True)
    phase: Phase = attrs.field(default="call", kw_only=True)
    assertion: str = attrs.field(default="", kw_only=True)
    variables: str = attrs.field(default="", kw_only=True)
    output: str = attrs.field(default="", kw_only=True)
    root: str | None = attrs.field(default=None, kw_only=True)
    _expected_vs_actual: str = attrs.field(default="", kw_only=True)

    @property
    def expected_vs_actual(self) -> str:
        """Such as `expected 1500, got 0`. Unless given, it is read from `message`, and may be `""`."""
        return self._expected_vs_actual or expected_vs_actual(self.message, self.assertion)

    @classmethod
    def from_traceback(cls, text: str, *, test: str = "") -> "Failure":
        """The failure that a Python traceback shows, in the interpreter's style or one of pytest's."""
        return python_failure("\n".join(["", *streams(text).values()]), test)


def failure_at(
    test: str, frames: Sequence[Frame], message: str, causes: Sequence[Raised] = (), **fields: Any
) -> Failure:
    """A failure placed at the innermost of `frames` that is the project's own."""
    fields.setdefault("exception", captured(re.match(_EXCEPTION, message)))
    if causes:
        fields.update(causes=map(str, causes), cause_frames=causes[0].frames)
    if frame := own_frame(frames):
        fields.update(file=frame.file, line=frame.line, assertion=frame.code)
    return Failure(test, message=message, frames=frames, **fields)


def python_failure(text: str, test: str, phase: Phase = "call", output: str = "") -> Failure:
    """The failure that a Python traceback shows. If `text` holds none, it is the message."""
    final, causes, variables = read_traceback(text)
    return failure_at(test, *final, causes, variables=variables, phase=phase, output=output)


class Requested(str):
    """A note that the command asked for by a flag, such as a coverage table. Reports keep it whole."""


class CompilerOutput(str):
    """A note with the errors that kept the tests from compiling. Reports fold it as a checker's output."""


def _notes(notes: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(notes, str):
        return (notes,)
    return tuple(dict.fromkeys(filter(None, notes)))


@attrs.frozen
class Run:
    """The outcome of a test command. A count is `None` when the log cannot tell.

    Attributes:
        runner: Such as `"pytest"`. The names of several runners in one output are joined by `+`.
        verdict: `"passed"`; `"failed"` if a test or a gate failed; `"error"` if something could not be
            collected, loaded or compiled and no test failed; `"empty"` if no test ran; `"incomplete"` if the
            run crashed, was interrupted or is cut off.
        failures: Every failure that the log names.
        notes: Facts about the run as a whole, such as a compiler error.
        other_output: The text around the run, which other commands printed.
        root: The folder that the runner names as the project's.
        passed_tests: The tests that the log names as passed.
        progress: pytest's outcome characters, such as `"..F.s"`, by test file.
        partial: Whether tests were deselected or the run stopped early.
        trace: The calls that `agentsensors.pytest_plugin` recorded, as it printed them.
        experiment: What that plugin printed under `--agentsensors-confirm`.
        crash: The error that ended the run before any test, such as a settings file that does not load.
        runs: How many times a test command ran in this output. The counts are the sums over all of them.
    """

    runner: str
    verdict: Verdict = attrs.field(validator=attrs.validators.in_(get_args(Verdict)))
    passed: int | None = attrs.field(default=None, kw_only=True)
    failed: int | None = attrs.field(default=None, kw_only=True)
    errors: int | None = attrs.field(default=None, kw_only=True)
    skipped: int | None = attrs.field(default=None, kw_only=True)
    failures: tuple[Failure, ...] = attrs.field(default=(), converter=_as_tuple, kw_only=True)
    notes: tuple[str, ...] = attrs.field(default=(), converter=_notes, kw_only=True)
    other_output: str = attrs.field(default="", kw_only=True, repr=False)
    root: str | None = attrs.field(default=None, kw_only=True)
    passed_tests: tuple[str, ...] = attrs.field(default=(), converter=_as_tuple, kw_only=True, repr=False)
    progress: Mapping[str, str] = attrs.field(factory=dict, kw_only=True, repr=False, hash=False)
    partial: bool = attrs.field(default=False, kw_only=True)
    trace: str = attrs.field(default="", kw_only=True, repr=False)
    experiment: str = attrs.field(default="", kw_only=True, repr=False)
    crash: Failure | None = attrs.field(default=None, kw_only=True, repr=False)
    runs: int = attrs.field(default=1, kw_only=True)

    @property
    def broken(self) -> int:
        """How many tests failed or had an error, by the counts or else by the failures named."""
        return (self.failed or 0) + (self.errors or 0) or len(self.failures)

    @property
    def total(self) -> int:
        """How many tests ran, as far as the log tells. Skipped ones did not."""
        return (self.passed or 0) + self.broken

    def totals(self) -> str:
        """The counts in words, such as `2 failed, 1 error, 40 passed in 3 runs`, or `""` without any."""
        errors = self.errors or 0
        counts = {
            f"{self.broken - errors} failed": self.broken - errors,
            plural(errors, "error"): errors,
            f"{self.passed} passed": self.passed,
            f"{self.skipped} skipped": self.skipped,
        }
        text = ", ".join(words for words, count in counts.items() if count)
        if text and self.runs > 1:
            return f"{text} in {self.runs} runs"
        return text


class Runner(Protocol):
    """Any callable that reads one test runner's output."""

    def __call__(self, text: str, exit_code: int | None, /) -> Run | None:
        """The run in `text`, which is free of colour and line prefixes, or `None` if it holds none."""
