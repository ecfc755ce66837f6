"""Gives each pytest session its verdict, counts and notes."""

import re
from collections.abc import Iterator

from agentsensors._runs.frames import is_library_path
from agentsensors._runs.model import Failure, Run, python_failure
from agentsensors._runs.outcomes import combine, cut_off, printed, requested, verdict_of
from agentsensors._runs.runners.pytest.failures import read_failures
from agentsensors._runs.runners.pytest.printed import passing_output
from agentsensors._runs.runners.pytest.progress import Progress, read_progress
from agentsensors._runs.runners.pytest.sessions import (
    EXPECTED,
    FAILURE_SECTIONS,
    SUMMARY,
    Session,
    bad_count,
    sessions,
)
from agentsensors._runs.runners.pytest.warnings import warning_notes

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


def read(text: str, exit_code: int | None) -> Run | None:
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
    return combine(runs, around) if runs else None


def _only_lists_tests(text: str, session: Session) -> bool:
    """Whether the output is the answer to --collect-only, --fixtures or --setup-plan."""
    if session.counts is None or session.entries or session.counts.keys() & {"passed", "failed"}:
        return False
    opening = text[session.start : session.sections[0].end]
    listings = (" fixtures defined from ", " fixtures used by ", "\n        SETUP    ", "\ncache -- ")
    is_plan = not session.counts and _PLANNED.search(opening)
    return bool("collected" in session.counts or is_plan or any(listing in opening for listing in listings))


def _read_session(text: str, session: Session, exit_code: int | None) -> tuple[Run, int]:
    """The session's run, and where its own text starts."""
    opening = session.sections[0]
    start = session.start if session.has_banner else _quiet_start(text, session)
    progress = read_progress(text, max(start, opening.start), opening.end)
    failures = read_failures(text, session, progress)
    counts = session.counts if session.counts is not None else _uncounted(progress, failures)
    failed, errors = counts.get("failed", 0), counts.get("error", 0) + counts.get("errors", 0)
    gates = _failed_gates(text, session)
    refusals, internal = _refusals("\n" + progress.printed), _internal_errors("\n" + progress.printed)
    finished = _is_finished(text, session, counts, failures, exit_code) and not internal
    unloaded = sum(failure.phase == "collect" for failure in failures)
    if not failures and any("during collection" in stop.title for stop in session.stops):
        unloaded = errors
    verdict = verdict_of(
        finished=finished,
        failed=failed or errors > unloaded or gates or len(failures) > unloaded,
        broken=unloaded or refusals,
        ran=counts.keys() & {"passed", "xfailed", "xpassed"},
    )
    is_counted = session.counts is not None or finished
    has_all_marks = bool(progress.marks or progress.named) and not progress.printed
    notes = [*gates, *refusals, *internal, *_ending(text, session, progress, finished)]
    if is_counted:
        notes += _missing_detail(session, failures, failed + errors)
    elif not failures:
        notes += _unnamed_failures(progress, failed + errors)
    is_cut_into = not session.has_banner and failures and not progress.marks
    if not (notes or is_cut_into or any(entry.start < opening.end for entry in session.entries)):
        notes += printed(progress.printed, counts.get("passed", 0) + failed)
    notes += passing_output(text, session)
    header = _ROOT.search(text, opening.start, min(opening.end, opening.start + 4000))
    root = header[1].replace("\\", "/") if header else None
    notes += _extra_sections(text, session, root or "", has_failures=bool(failures))
    summary = _section(text, session, SUMMARY)
    passed_tests = [test for outcome, test in progress.named if outcome == "PASSED"]
    run = Run(
        "pytest",
        verdict,
        passed=counts.get("passed", 0)
        if session.counts is not None or (finished and has_all_marks)
        else None,
        failed=failed if is_counted else None,
        errors=errors if is_counted else None,
        skipped=counts.get("skipped", 0) if is_counted else None,
        failures=failures,
        notes=[*notes, "\n".join(_REASON_LINE.findall(summary))],
        root=root,
        passed_tests=passed_tests or _PASSED_LINE.findall(summary),
        progress={file: marks for file, marks in progress.marks.items() if file},
        partial="deselected" in counts or bool(session.stops) or not finished,
        trace="\n".join(line for line in _section(text, session, _TRACE).split("\n") if line.startswith("@")),
        experiment=_section(text, session, _EXPERIMENT).strip(),
    )
    return run, start


def _uncounted(progress: Progress, failures: list[Failure]) -> dict[str, int]:
    """The counts of a session without a counts line. What tests print under -s hides their marks."""
    if not failures or (progress.marks and not progress.printed) or progress.named:
        return progress.counts()
    failed = sum(failure.phase == "call" for failure in failures)
    return progress.counts() | {"failed": failed, "errors": len(failures) - failed}


def _quiet_start(text: str, session: Session) -> int:
    """Where a session without a banner starts: at its first progress line, or where `tail` cut into it."""
    opening = session.sections[0]
    end = min([opening.end, *(entry.start for entry in session.entries[:1])])
    if found := _PROGRESS_START.search(text, opening.start, end):
        return found.start()
    if text.find("\nE   ", opening.start, end) >= 0:
        return max(
            (found.end() for found in _LINTER_END.finditer(text, opening.start, end)), default=opening.start
        )
    return end if end == opening.end else text.rfind("\n", 0, end)


def _is_finished(
    text: str, session: Session, counts: dict[str, int], failures: list[Failure], exit_code: int | None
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


def _ending(text: str, session: Session, progress: Progress, finished: bool) -> Iterator[str]:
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
        last_line = text[max(session.start, session.end - 300) : session.end].rstrip().rpartition("\n")[2]
        yield from cut_off((progress.printed or last_line) if len(session.sections) == 1 else "")


def _missing_detail(session: Session, failures: list[Failure], bad: int) -> Iterator[str]:
    if bad and not failures:
        yield "The log names no failed test. Run it without --no-summary, add -rfE, and keep it whole."
    elif bare := sum(not failure.frames for failure in failures):
        if not session.entries and bare == len(failures):
            yield "The log has no tracebacks. Run with --tb=short, and keep it whole, to see the places."
        elif not session.has_banner and not any(part.title in FAILURE_SECTIONS for part in session.sections):
            yield f"The log's start is cut off, so {bare} of {len(failures)} failures have no traceback."


def _unnamed_failures(progress: Progress, marked: int) -> Iterator[str]:
    """pytest names failures only at its end, so before a crash or a cut they are just marks."""
    last = _MARKS_BEFORE_CRASH.search(progress.printed)
    if count := marked + (last[1].count("F") + last[1].count("E") if last else 0):
        yield f"Before that, {count} failed, which the log does not name. Run with -x to see the first."


def _extra_sections(text: str, session: Session, root: str, *, has_failures: bool) -> Iterator[str]:
    """What a flag or a plugin added, such as warnings, durations and coverage."""
    stops = {id(stop) for stop in session.stops}
    for section in session.sections:
        if section.title not in _UNSHOWN and id(section) not in stops:
            body = text[section.start : section.end]
            if section.title.startswith("warnings summary"):
                yield from warning_notes(body, root, in_full=not has_failures)
                continue
            yield from requested(
                [f"{section.title}:", *(line for line in body.split("\n") if line[:1] != "_")]
            )


def _section(text: str, session: Session, title: str) -> str:
    return "".join(text[part.start : part.end] for part in session.sections if part.title == title)


def _failed_gates(text: str, session: Session) -> list[str]:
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
