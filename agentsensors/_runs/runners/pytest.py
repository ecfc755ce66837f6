"""pytest, with any flags and its common plugins: each session's verdict, counts and notes."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentsensors._runs.frames import captured, is_library_path
from agentsensors._runs.model import Failure, Run, python_failure
from agentsensors._runs.outcomes import (
    blocks,
    combine,
    count_unloaded,
    cut_off,
    printed,
    printed_by,
    requested,
    verdict_of,
)
from agentsensors._runs.runners.pytest_failures import read_failures
from agentsensors._runs.runners.pytest_sessions import (
    EXPECTED,
    FAILURE_SECTIONS,
    SUMMARY,
    ProgressLines,
    PytestSession,
    bad_count,
    read_progress,
    sessions,
)

_TRACE, _EXPERIMENT = "agentsensors trace", "agentsensors confirm"
_UNSHOWN = ("", *FAILURE_SECTIONS, *EXPECTED, SUMMARY, _TRACE, _EXPERIMENT)
_INTERRUPTED = "\n(to show a full traceback on KeyboardInterrupt"
_ROOT = re.compile(r"\nrootdir: (.+?)(?:, (?:configfile|inifile|testpaths):.*)?$", re.MULTILINE)
# Marks under -q, a file or a test with its outcome, xdist's line, or a line of the short summary.
_PROGRESS_START = re.compile(
    r"\n(?:[.FEsxXRu,-]++ ++\[ *\d|(?!E$)[.FEsxX]++$|[.FEsxX]*Fatal Python"
    r"|[^\s:]++(?:::|(?<=\.py) [.FEsxX])|\[gw\d+\] \[|(?:FAILED|ERROR|PASSED) \S+\.py)",
    re.MULTILINE,
)
_LINTER_END = re.compile(
    r"\n(?:Found \d+ error|All checks passed|Success: |\[\*\] \d+ fixable|\S+:\d+:\d+: ).*+"
)
_PLANNED = re.compile(r"\n {8}[^\s:]++::")
_PASSED_LINE = re.compile(r"\nPASSED (.+)")
_REASON_LINE = re.compile(r"\n((?:SKIPPED|XFAIL|XPASS) .+)")
_GATE = re.compile(r"\n((?:FAIL Required test coverage|ERROR: Coverage failure).*)")
# The first two kinds go on to a blank line, and the last is one line.
_REFUSAL = re.compile(
    r"\n(?:(?:Import)?Error while loading (?:conftest|plugin).*+(?:\n.++)*"
    r"|ERROR: (?:usage: |file or directory not found|not found: |Wrong expression|Unknown config).*+"
    r"(?:\n.++)*|ERROR: (?:Error importing plugin|Missing required plugins|.*'minversion' requires).*+)"
)
_INTERNAL_ERROR = re.compile(r"(?:\nINTERNALERROR>.*+)+")
_CRASH = re.compile(r"Fatal Python error: .*|Windows fatal exception: .*|\+{5} Timeout \+{5}")
_MARKS_BEFORE_CRASH = re.compile(
    r"^(?:\S++ )?([.FEsxX]{1,200}?)(?:Fatal Python|Windows fatal|\+{5})", re.MULTILINE
)
_STACK_LINE = re.compile(r'\n *+File "([^"\n]++)", line (\d++),? in (.*)')
_STOPPED_EARLY = re.compile(
    r"stopping after \d+ failures|\d+ errors? during collection|Test failed, continuing"
)


_TITLE = re.compile(r"\n_++ (?!_ )(.+) _++(?=\n)")
_CAPTURED = re.compile(r"\n-++ Captured .* -++(?=\n)")
_INNER_SESSION = re.compile(r"= test session starts =(?s:.{0,50000}?)\n=++ \d.* in [\d.]++s.*+")
_LOOKALIKE = re.compile(r"(?:FAILED|ERROR) [^\s:]++::.*+|::\S++ (?:FAILED|ERROR)\b")
# A test's id above a warning or after its duration, and the packed lines of our own plugin.
_NAMING = re.compile(r"\n(?:(?:[\d.]++s \w++ ++)?[^\s:]++::|@).*+")
# pytest shows no percentage when it does not capture, so the last test leaves a bare mark.
_ENDS_UNCAPTURED = re.compile(r"(?:[.sxX]|PASSED|SKIPPED|XFAIL|XPASS)\n*+\Z")


_WARNING = re.compile(r"\n  (?:(\S.{0,400}?:\d++): )?(\w*Warning): (.*+)((?:\n++  .*+)*)")
_UP_TO_PACKAGE = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")
_ADVICE = re.compile(r"(?: - for details)?[ ,.;:(]*+(?:[Ss]ee:? )?https?://.*")
# An exception in a thread or a destructor fails no test, and pytest only warns of it.
_SWALLOWED = ("PytestUnhandledThreadExceptionWarning", "PytestUnraisableExceptionWarning")


def read_pytest(text: str, exit_code: int | None) -> Run | None:
    runs, around, position = [], [], 0
    for session in sessions(text):
        if _only_lists_tests(text, session):
            continue
        run, start = _read_session(text, session, exit_code)
        runs.append(run)
        around.append(text[position:start])
        position = session.end
    around.append(text[position:])
    for index, part in enumerate(around):
        if errors := _refusals(part) + _internal_errors(part):
            crash = python_failure("\n" + errors[0], "", "collect")
            runs.append(Run("pytest", "error", notes=errors, crash=crash))
            around[index] = _INTERNAL_ERROR.sub("", _REFUSAL.sub("", part))
    return combine(runs, around)


def _only_lists_tests(text: str, session: PytestSession) -> bool:
    """Whether the output is the answer to --collect-only, --fixtures or --setup-plan."""
    if session.counts is None or session.entries or session.counts.keys() & {"passed", "failed"}:
        return False
    opening = text[session.start : session.sections[0].end]
    listings = (" fixtures defined from ", " fixtures used by ", "\n        SETUP    ", "\ncache -- ")
    is_plan = not session.counts and _PLANNED.search(opening)
    return bool("collected" in session.counts or is_plan or any(listing in opening for listing in listings))


def _read_session(text: str, session: PytestSession, exit_code: int | None) -> tuple[Run, int]:
    """The session's run, and where its own text starts."""
    opening = session.sections[0]
    start = session.start if session.has_banner else _quiet_start(text, session)
    progress = read_progress(text, max(start, opening.start), opening.end)
    failures = read_failures(text, session, progress)
    counts = _counts(session, progress, failures)
    failed, errors = counts.get("failed", 0), counts.get("error", 0) + counts.get("errors", 0)
    gates = _failed_gates(text, session)
    refusals, internal = _refusals("\n" + progress.printed), _internal_errors("\n" + progress.printed)
    finished = _is_finished(text, session, counts, failures, exit_code) and not internal
    unloaded = count_unloaded(failures)
    if not failures and any("during collection" in stop.title for stop in session.stops):
        unloaded = errors
    verdict = verdict_of(
        finished=finished,
        failed=failed or errors > unloaded or gates or len(failures) > unloaded,
        broken=unloaded or refusals,
        ran=counts.keys() & {"passed", "xfailed", "xpassed"},
    )
    notes = [*gates, *refusals, *internal, *_ending(text, session, progress, finished)]
    known: dict[str, Any] = {}
    if session.counts is not None or finished:
        known = {"failed": failed, "errors": errors, "skipped": counts.get("skipped", 0)}
        if session.counts is not None or ((progress.marks or progress.named) and not progress.printed):
            known["passed"] = counts.get("passed", 0)
        notes += _missing_detail(session, failures, failed + errors)
    elif not failures:
        notes += _unnamed_failures(progress, failed + errors)
    is_cut_into = not session.has_banner and failures and not progress.marks
    if not (notes or is_cut_into or any(entry.start < opening.end for entry in session.entries)):
        notes += printed(progress.printed, counts.get("passed", 0) + failed)
    notes += _passing_output(text, session)
    root = captured(_ROOT.search(text, opening.start, min(opening.end, opening.start + 4000))).replace(
        "\\", "/"
    )
    notes += _extra_sections(text, session, root, has_failures=bool(failures))
    summary = _section(text, session, SUMMARY)
    passed_tests = [test for outcome, test in progress.named if outcome == "PASSED"]
    run = Run(
        "pytest",
        verdict,
        **known,
        failures=failures,
        notes=[*notes, "\n".join(_REASON_LINE.findall(summary))],
        root=root or None,
        passed_tests=passed_tests or _PASSED_LINE.findall(summary),
        progress={file: marks for file, marks in progress.marks.items() if file},
        partial="deselected" in counts or bool(session.stops) or not finished,
        trace="\n".join(line for line in _section(text, session, _TRACE).split("\n") if line.startswith("@")),
        experiment=_section(text, session, _EXPERIMENT).strip(),
    )
    return run, start


def _counts(session: PytestSession, progress: ProgressLines, failures: list[Failure]) -> dict[str, int]:
    """From the counts line, or else the progress. What tests print under -s hides their marks."""
    if session.counts is not None:
        return session.counts
    if not failures or (progress.marks and not progress.printed) or progress.named:
        return progress.counts()
    failed = sum(failure.phase == "call" for failure in failures)
    return progress.counts() | {"failed": failed, "errors": len(failures) - failed}


def _quiet_start(text: str, session: PytestSession) -> int:
    """Where a session without a banner starts: at its first progress line, or where `tail` cut into it."""
    opening = session.sections[0]
    end = min([opening.end, *(entry.start for entry in session.entries[:1])])
    if found := _PROGRESS_START.search(text, opening.start, end):
        return found.start()
    if text.find("\nE   ", opening.start, end) >= 0:
        return max(
            (found.end() for found in _LINTER_END.finditer(text, opening.start, end)), default=opening.start
        )
    if end == opening.end:
        return end
    return text.rfind("\n", 0, end)


def _is_finished(
    text: str, session: PytestSession, counts: dict[str, int], failures: list[Failure], exit_code: int | None
) -> bool:
    if any(not _STOPPED_EARLY.search(stop.title) for stop in session.stops):
        return False
    opening = session.sections[0]
    if not session.has_banner and text.find(_INTERRUPTED, opening.start, opening.end) >= 0:
        return False  # `tail` has cut off the line that says so
    bad = bad_count(counts)
    if session.counts is not None:
        # A log that was cut after a test printed a counts line ends in one too.
        last = session.sections[-1]
        is_set_apart = text.endswith("\n", 0, last.end) or last.title not in ("", "PASSES")
        return bool(bad) or (not failures and (is_set_apart or session.agrees_with(counts, text)))
    # Under -qq there is no counts line, and only the other signs of an end can tell.
    if session.has_banner:
        return False
    has_run_all = bool(session.stops) or text.find("[100%]", opening.start, opening.end) >= 0
    if not (bad or failures or session.sections[-1].title in FAILURE_SECTIONS):
        return has_run_all and exit_code is not None
    # Under -s there is no percentage either. But pytest reports failures only after the last test.
    is_listed = any(section.title == SUMMARY for section in session.sections)
    return bool(failures) and len(failures) >= bad and (exit_code == 1 or is_listed)


def _ending(text: str, session: PytestSession, progress: ProgressLines, finished: bool) -> Iterator[str]:
    for stop in session.stops:
        where = text[stop.start : stop.end].strip().partition(_INTERRUPTED)[0]
        yield f"{stop.title}\n{where}".strip()
    if finished or session.stops:
        return
    if crash := _CRASH.search(progress.printed):
        stack = _STACK_LINE.findall(progress.printed, crash.end())
        own = [f"{file}:{line} in {name}" for file, line, name in stack if not is_library_path(file)]
        yield "\n".join([crash[0].strip("+ "), *own[:8]])
    elif "INTERNALERROR>" not in progress.printed:
        last_output = ""
        if len(session.sections) == 1:
            ending = text[max(session.start, session.end - 300) : session.end]
            last_output = progress.printed or ending.rstrip().rpartition("\n")[2]
        yield from cut_off(last_output)


def _missing_detail(session: PytestSession, failures: list[Failure], bad: int) -> Iterator[str]:
    if bad and not failures:
        yield "The log names no failed test. Run it without --no-summary, add -rfE, and keep it whole."
    elif bare := sum(not failure.frames for failure in failures):
        if not session.entries and bare == len(failures):
            yield "The log has no tracebacks. Run with --tb=short, and keep it whole, to see the places."
        elif not session.has_banner and not any(part.title in FAILURE_SECTIONS for part in session.sections):
            yield f"The log's start is cut off, so {bare} of {len(failures)} failures have no traceback."


def _unnamed_failures(progress: ProgressLines, marked: int) -> Iterator[str]:
    """pytest names failures only at its end, so before a crash or a cut they are just marks."""
    last = captured(_MARKS_BEFORE_CRASH.search(progress.printed))
    if count := marked + last.count("F") + last.count("E"):
        yield f"Before that, {count} failed, which the log does not name. Run with -x to see the first."


def _extra_sections(text: str, session: PytestSession, root: str, *, has_failures: bool) -> Iterator[str]:
    """What a flag or a plugin added, such as warnings, durations and coverage."""
    for section in session.sections:
        if section.title not in _UNSHOWN and section not in session.stops:
            body = text[section.start : section.end]
            if section.title.startswith("warnings summary"):
                yield from _warning_notes(body, root, in_full=not has_failures)
                continue
            yield from requested(
                [f"{section.title}:", *(line for line in body.split("\n") if line[:1] != "_")]
            )


def _section(text: str, session: PytestSession, title: str) -> str:
    return "".join(text[part.start : part.end] for part in session.sections if part.title == title)


def _failed_gates(text: str, session: PytestSession) -> list[str]:
    # Gates report in the progress lines or after the failures, never inside them.
    parts = (part for part in session.sections if not part.title or part.title not in _UNSHOWN)
    return [gate for part in parts for gate in _GATE.findall(text, part.start, part.end)][-1:]


def _refusals(text: str) -> list[str]:
    """Why pytest would not start: a bad argument, or a conftest that does not load."""
    return [refusal.strip() for refusal in _REFUSAL.findall(text)]


def _internal_errors(text: str) -> list[str]:
    notes = []
    for traceback in _INTERNAL_ERROR.findall(text):
        last = [line.strip() for line in traceback.split("\nINTERNALERROR>")[-4:] if line.strip(" ^~")]
        notes.append("\n".join(["INTERNALERROR in pytest or a plugin:", *last]))
    return notes


def _passing_output(text: str, session: PytestSession) -> list[str]:
    """The note for the section that -rP and -rA add."""
    passes = _section(text, session, "PASSES")
    return printed_by({title[1]: _CAPTURED.sub("", body) for title, body in blocks(passes, _TITLE)})


def without_expected(text: str) -> str:
    """Takes out the sections on tests that did not fail, and what tests print in pytest's words under -s."""
    kept, position = [], 0
    for session in sessions(text):
        if session.counts is None:
            continue
        opening, *later = session.sections
        progress = text[opening.start : opening.end]
        # Without a banner, there is no telling a test's print from the end of an earlier run.
        if session.has_banner and "passed" in session.counts and _ENDS_UNCAPTURED.search(progress[-20:]):
            progress = _LOOKALIKE.sub("", _INNER_SESSION.sub("", progress))
        kept += [text[position : opening.start], progress]
        kept += [_NAMING.sub("", text[part.start : part.end]) for part in later if part.title not in EXPECTED]
        position = session.sections[-1].end
    return "".join([*kept, text[position:]])


def _warning_notes(summary: str, root: str, *, in_full: bool) -> list[str]:
    """The exceptions that pytest swallowed, then the other warnings: `in_full`, or counted by kind."""
    swallowed, lines = [], []
    kinds: Counter[str] = Counter()
    for place, kind, message, rest in _WARNING.findall(summary):
        if kind in _SWALLOWED:
            raised = python_failure(rest.replace("\n  ", "\n").partition("\n\nEnable tracemalloc")[0], "")
            swallowed.append(f"{message}: " + raised.message.partition("\n")[0])
            if raised.file:
                swallowed[-1] += f" ({_short_path(raised.file, root)}:{raised.line})"
        else:
            kinds[kind] += 1
            lines.append(f"{_short_path(place, root)}: {kind}: {_ADVICE.sub('', message[:400])}".lstrip(": "))
    if not kinds:
        return swallowed
    if in_full:
        return [*swallowed, "\n".join(["Warnings:", *dict.fromkeys(lines)])]
    return [*swallowed, "Warnings: " + ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())]


def _short_path(path: str, root: str) -> str:
    path = _UP_TO_PACKAGE.sub("", path, count=1).replace("\\", "/")
    return path.removeprefix(root and f"{root}/")
