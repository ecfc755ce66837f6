"""Finds which runners wrote a text, and holds their verdict against the exit code."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from collections.abc import Iterable
from functools import cache
from importlib import import_module

import attrs

from agentsensors._runs.cleaning import clean
from agentsensors._runs.model import Run, Runner
from agentsensors._runs.outcomes import combine

_MAX_LENGTH = 256 * 2**20
_END_LENGTH = 4 * 2**20

# By module: how a line starts that only this runner prints. The module's `read` has the last word.
_SIGNS = {
    "pytest": r"=+ (?:test session starts|FAILURES|ERRORS|short test summary info) =|Test session starts \("
    r"|(?:=+ )?(?:\d+ [a-z]+, ){0,9}(?:\d+ [a-z ]{5,20}?|no tests ran) in \d[\d.]*+ ?s"
    r"|[.FEsxXRu,-]++ ++\[[ \d]{3}%\]|ImportError while loading conftest|INTERNALERROR>"
    r"|[.FEsxX]*Fatal Python error"
    r"|ERROR: (?:usage: (?:py\.?test|__main__\.py|python[\d.]* -m pytest)|file or directory not found"
    r"|Error importing plugin|Missing required plugins|.{0,400}'minversion' requires)",
    "unittest": r"Ran \d+ tests? in [\d.]+s\n|={70}\n(?:FAIL|ERROR): \w+ \(|test\w*+ \([\w.]++\) \.\.\. "
    r'|  File ".{0,400}unittest.loader\.py", line',
    "nextest": r" Nextest run ID |(?:-{12}|─{12})\n ++Summary \[[ \d.]++s\] \d",
    "cargo": r"running \d+ tests?\n|test result: (?:ok|FAILED)\. "
    r"|error: could not compile `",
    "go": r'=== RUN  |--- FAIL: |(?:ok  |FAIL|\?   )\t\S++[\t ]|\{"Time":"[^"]++","Action":',
    "jest": r" ?(?:PASS|FAIL) ++(?:\S++ ++)?\S+\.[cm]?[jt]sx?(?: \(.*\))?\n|Test Suites: \d"
    r"|No tests found, exiting|  ●  process\.exit called|● (?:Validation Error|Unrecognized CLI)",
    "vitest": r" (?:RUN|DEV)  v\d+\.\d|⎯+ (?:Failed Tests|Failed Suites|Startup Error) | Test Files  \S",
    "mocha": r"  \d+ passing \(\d| Exception during run: |Error: No test files found"
    r"|\n\n  \w.*+\n(?:    .*+\n){0,5}? {4,40}+✔ "
    r"|\w{0,20}Error\b.*+(?:\n(?!\w*Error).*+){0,50}?\n    at (?:async )?Mocha\.loadFiles",
    "node": r"ℹ tests \d| {0,2}+[✔✖] .*\(\d++\.\d++ms\)",
    "tap": r"TAP version \d|# tests \d++\n# (?:suites|pass) ",
    "junit": r"(?:<\?xml[^>]{0,200}+>\s{0,9}+)?"
    r"(?:<!DOCTYPE testsuite|(?:<!DOCTYPE .{0,999}?)?<testsuites?[ >])",
    "json_reports": r'\{\s{0,9}+"(?:created": ?[\d.]++,\s{0,9}+"duration"|num(?:Failed|Total)TestSuites"'
    r'|stats": ?\{\s{0,9}+"suites")',
}
# Every sign holds one of these, unless colour or UTF-16 breaks it up. Most short results hold none.
_HINTS = (
    *("test", "Test", " pass", "ailed", " error", "skipped", "deselected", " warning", " rerun", "xpassed"),
    *("FAIL", "PASS", "ERROR", "RUN", " DEV ", "TAP", "Fatal", "during run", "process.exit", "%]", "ms)"),
    *("ok  ", "?   ", '"Action', '"created', "✔", "\x1b", "\0"),
    *('"stats', "●", "⎯", "Mocha", "not compile"),
)
_HINTED_LENGTH = 600  # beyond this, one search for the signs is the quicker
_REPORT_FILES = ("junit", "json_reports")
_WRAPPER_FAILED = (
    r"(?m)^(?:g?make(?:\[\d+\])?: \*\*\* .*Error \d|npm (?:ERR!|error) |  evaluation failed :\(| ?ELIFECYCLE "
    r"|error Command failed with exit code|nox > Session \S+ failed|##\[error\]Process completed with exit"
    r"|Node\.js v\d|ERROR: Coverage for .* does not meet|Coverage failure: )"
)
_KILLED = (124, 130, 134, 137, 139, 143)  # timeout(1), then 128 and a signal's number


@cache
def _signs(without: frozenset[str] = frozenset()) -> re.Pattern[str]:
    # No sign is deeply indented or follows so many blank lines, which dismisses most lines at once.
    signs = [f"(?:{sign})(?P<{name}>)" for name, sign in _SIGNS.items() if name not in without]
    return re.compile(f"\n(?!   |\n\n\n)(?:{'|'.join(signs) or '(?!)'})")


def may_be_run(text: str) -> bool:
    """A quick look at a short text: false if no built-in runner would read it."""
    if len(text) < _HINTED_LENGTH and not any(map(text.__contains__, _HINTS)):
        return False
    return _signs().search("\n" + clean(text)) is not None


def parse_run(text: str, exit_code: int | None = None, *, runners: Iterable[Runner] = ()) -> Run | None:
    """Read the output of a test command.

    Args:
        text: The output as it came, with any colour, line ends and line prefixes.
        exit_code: The command's status. With any but 0, the verdict is never `"passed"`.
        runners: Your own readers, which are tried before the built-in ones.

    Returns:
        The run, or all the runs in the text as one, or `None` if the text is no test run.
    """
    unread = len(text) - 2 * _END_LENGTH if len(text) > _MAX_LENGTH else 0
    text = clean(f"{text[:_END_LENGTH]}\n{text[-_END_LENGTH:]}" if unread else text)
    runs = []
    for runner in runners:
        if run := runner(text, exit_code):
            runs.append(run)
            text = run.other_output
    built_in, text = _read_built_in(text, exit_code)
    if not runs and not built_in:
        return None
    run = combine(runs + built_in, [text.lstrip("\n")])
    if unread:
        note = f"The log is over the size limit, so {unread:,} characters in its middle were not read."
        verdict = "incomplete" if run.verdict in ("passed", "empty") else run.verdict
        run = attrs.evolve(run, verdict=verdict, notes=(note, *run.notes), partial=True)
    return _held_against(_noting_unnamed(run), exit_code)


def _noting_unnamed(run: Run) -> Run:
    # A parent of failed subtests may be counted without being named, so only a wide gap tells.
    bad = (run.failed or 0) + (run.errors or 0)
    if not run.failures or bad <= 2 * len(run.failures):
        return run
    note = f"The log names only {len(run.failures)} of {bad} failures. Keep it whole to see the rest."
    return attrs.evolve(run, notes=(*run.notes, note))


def _read_built_in(text: str, exit_code: int | None) -> tuple[list[Run], str]:
    """The runs, and the text that none claims. The first to show reads first: its tests may print others'."""
    runs: list[Run] = []
    tried: frozenset[str] = frozenset()
    quoted, text = _split_off_quotes("\n" + text)
    while sign := _signs(tried).search(text):
        name = str(sign.lastgroup)
        tried |= {name}
        if run := import_module(f"{__package__}.runners.{name}").read(text, exit_code):
            text = "\n" + run.other_output
            # After `pytest --junitxml=r.xml; cat r.xml`, the report is the same run again.
            if name in _REPORT_FILES and runs and _outcome(runs[-1]) == _outcome(run):
                run = max(runs.pop(), run, key=lambda one: sum(len(each.frames) for each in one.failures))
            runs.append(run)
    return runs, quoted + text


def _outcome(run: Run) -> tuple[str, int | None]:
    return run.verdict, run.passed


def _split_off_quotes(text: str) -> tuple[str, str]:
    """Sets apart a leading document whose code fences quote test runs."""
    start = 0
    while (sign := _signs().search(text, start)) and text.count("\n```", start, sign.start()) % 2:
        if (closing := text.find("\n```", sign.start())) < 0:
            break
        start = closing + len("\n```")
    return text[:start], text[start:]


def _held_against(run: Run, exit_code: int | None) -> Run:
    verdict = run.verdict
    if verdict in ("passed", "empty") and (run.failures or run.failed or run.errors):
        verdict, note = "failed", "The summary is green, but the log shows failures."
    elif exit_code and verdict == "passed":
        verdict = "incomplete" if exit_code < 0 or exit_code in _KILLED else "failed"
        note = f"The log shows no failed test, but the command exited with {exit_code}."
    elif exit_code == 0 and verdict in ("failed", "error"):
        note = "The exit code is 0 although the run did not pass; a pipe or a later command may hide it."
    elif verdict == "passed" and re.search(_WRAPPER_FAILED, run.other_output):
        verdict, note = "failed", "The log shows no failed test, but a check or a command around them failed."
    else:
        return run
    return attrs.evolve(run, verdict=verdict, notes=(note, *run.notes))
