"""What a test run was, whichever runner printed it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, Protocol, TypeAlias, get_args

import attrs

Verdict: TypeAlias = Literal["failed", "incomplete", "error", "passed", "empty"]
"""In order of precedence, when one output holds several runs."""
Phase: TypeAlias = Literal["collect", "setup", "call", "teardown"]

_GO_PACKAGES = (
    "bufio|bytes|container|context|crypto|database|encoding|errors|fmt|internal|io|log|maps|math|net|os|path|"
    "reflect|regexp|runtime|slices|sort|strconv|strings|sync|syscall|testing|text|time"
)
_LIBRARY = (
    r"(?:^|/)(?:site-packages|dist-packages|node_modules|\.cargo/registry|\.cargo/git|\.rustup|pkg/mod)/"
    r"|/lib(?:64)?/(?:python|pypy)\d|(?i:python)[^/]*/(?:[\d.]+/\w+/)?[Ll]ib/.*\.py$"
    r"|^[A-Za-z]:/.*/Lib/.*\.py$"
    r"|/(?:bin|Scripts)/py\.?test\b|^<|^node:|^internal/.*\.js$|^/rustc/|_testmain\.go$|^nptl/|/sysdeps/"
    rf"|/(?:[Gg]o(?:lang|root|[-@\d][^/]*)?|libexec|x64|arm64)/src/(?:{_GO_PACKAGES})/.*\.(?:go|s)$"
)


@lru_cache(maxsize=4096)
def is_library_path(path: str) -> bool:
    """Whether a path, with forward slashes, lies in a standard library or an installed package."""
    return re.search(_LIBRARY, path[-400:]) is not None


def _forward_slashes(path: str) -> str:
    return path.replace("\\", "/")


@attrs.frozen
class Frame:
    """One entry of a stack trace.

    Attributes:
        file: The path as the log printed it, with forward slashes.
        line: Counted from 1.
        function: The function's name, if the log tells.
        code: The source at that line, if the log shows it. A statement of several lines is joined.
    """

    file: str = attrs.field(converter=_forward_slashes)
    line: int
    function: str = ""
    code: str = ""


def _frames(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    return tuple(frames)


def _texts(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(texts)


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
    """

    test: str
    file: str | None = None
    line: int | None = None
    message: str = attrs.field(default="", kw_only=True)
    exception: str = attrs.field(default="", kw_only=True)
    frames: tuple[Frame, ...] = attrs.field(default=(), converter=_frames, kw_only=True)
    causes: tuple[str, ...] = attrs.field(default=(), converter=_texts, kw_only=True)
    cause_frames: tuple[Frame, ...] = attrs.field(default=(), converter=_frames, kw_only=True)
    phase: Phase = attrs.field(default="call", kw_only=True)
    assertion: str = attrs.field(default="", kw_only=True)
    variables: str = attrs.field(default="", kw_only=True)
    output: str = attrs.field(default="", kw_only=True)
    _expected_vs_actual: str = attrs.field(default="", kw_only=True)

    @property
    def expected_vs_actual(self) -> str:
        """Such as `expected 1500, got 0`. Unless given, it is read from `message`, and may be `""`."""
        from agentsensors._runs.comparisons import expected_vs_actual

        return self._expected_vs_actual or expected_vs_actual(self.message, self.assertion)

    @classmethod
    def from_traceback(cls, text: str, *, test: str = "") -> "Failure":
        """The failure that a Python traceback shows, in the interpreter's style or one of pytest's."""
        from agentsensors._runs.cleaning import clean
        from agentsensors._runs.tracebacks import read_traceback

        return read_traceback("\n" + clean(text), test)


def _failures(failures: Iterable[Failure]) -> tuple[Failure, ...]:
    return tuple(failures)


def _notes(notes: str | Iterable[str]) -> tuple[str, ...]:
    return (notes,) if isinstance(notes, str) else tuple(dict.fromkeys(filter(None, notes)))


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
        trace: What `agentsensors.pytest_plugin` printed.
    """

    runner: str
    verdict: Verdict = attrs.field(validator=attrs.validators.in_(get_args(Verdict)))
    passed: int | None = attrs.field(default=None, kw_only=True)
    failed: int | None = attrs.field(default=None, kw_only=True)
    errors: int | None = attrs.field(default=None, kw_only=True)
    skipped: int | None = attrs.field(default=None, kw_only=True)
    failures: tuple[Failure, ...] = attrs.field(default=(), converter=_failures, kw_only=True)
    notes: tuple[str, ...] = attrs.field(default=(), converter=_notes, kw_only=True)
    other_output: str = attrs.field(default="", kw_only=True, repr=False)
    root: str | None = attrs.field(default=None, kw_only=True)
    passed_tests: tuple[str, ...] = attrs.field(default=(), converter=_texts, kw_only=True, repr=False)
    progress: Mapping[str, str] = attrs.field(factory=dict, kw_only=True, repr=False, hash=False)
    partial: bool = attrs.field(default=False, kw_only=True)
    trace: str = attrs.field(default="", kw_only=True, repr=False)


class Runner(Protocol):
    """Any callable that reads one test runner's output."""

    def __call__(self, text: str, exit_code: int | None, /) -> Run | None:
        """The run in `text`, which is free of colour and line prefixes, or `None` if it holds none."""


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame in the project's own code, or else the innermost of all."""
    for frame in reversed(frames):
        if not is_library_path(frame.file):
            return frame
    return frames[-1] if frames else None
