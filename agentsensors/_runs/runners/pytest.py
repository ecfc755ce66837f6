"""pytest, with any flags and its common plugins: each session's verdict, counts and notes."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentsensors._runs.frames import captured, is_library_path, read_traceback
from agentsensors._runs.model import Failure, Run, python_failure
from agentsensors._runs.outcomes import (
    blocks,
    combine,
    count_unloaded,
    counted,
    cut_off,
    printed_by,
    requested,
)
from agentsensors._runs.runners.pytest_failures import read_failures
from agentsensors._runs.runners.pytest_sessions import (
    CAPTURED,
    ENTRY_TITLE,
    EXPECTED,
    FAILURE_SECTIONS,
    SUMMARY,
    WORDS,
    PytestSession,
    bad_count,
    sessions,
)

_TRACE, _EXPERIMENT = "agentsensors trace", "agentsensors confirm"
_UNSHOWN = ("", *FAILURE_SECTIONS, *EXPECTED, SUMMARY, _TRACE, _EXPERIMENT)
_INTERRUPTED = "\n(to show a full traceback on KeyboardInterrupt"
_ROOT = re.compile(r"(?m)\nrootdir: (.+?)(?:, (?:configfile|inifile|testpaths):.*)?$")
_LISTING = r" fixtures (?:defined from|used by) |\n {8}SETUP    |\ncache -- "
_PLANNED = r"\n {8}[^\s:]++::"
_PASSED_LINE = r"\nPASSED (.+)"
_REASON_LINE = r"\n((?:SKIPPED|XFAIL|XPASS) .+)"
_GATE = r"\n((?:FAIL Required test coverage|ERROR: Coverage failure).*)"
# The first two kinds go on to a blank line, and the last is one line.
_REFUSAL = (
    r"\n(?:(?:Import)?Error while loading (?:conftest|plugin).*+(?:\n.++)*"
    r"|ERROR: (?:usage: |file or directory not found|not found: |Wrong expression|Unknown config).*+"
    r"(?:\n.++)*|ERROR: (?:Error importing plugin|Missing required plugins|.*'minversion' requires).*+)"
)
_INTERNAL_ERROR = r"(?:\nINTERNALERROR>.*+)+"
_CRASH = r"Fatal Python error: .*|Windows fatal exception: .*|\+{5} Timeout \+{5}"
_MARKS_BEFORE_CRASH = r"(?m)^(?:\S++ )?([.FEsxX]{1,200}?)(?:Fatal Python|Windows fatal|\+{5})"
_STACK_LINE = re.compile(r'\n *+File "([^"\n]++)", line (\d++),? in (.*)')
_STOPPED_EARLY = re.compile(
    r"stopping after \d+ failures|\d+ errors? during collection|Test failed, continuing"
)


_LOOKALIKE = (
    r"= test session starts =(?s:.{0,50000}?)\n=++ \d.* in [\d.]++s.*+"
    r"|(?:FAILED|ERROR) [^\s:]++::.*+|::\S++ (?:FAILED|ERROR)\b"
)
# A test's id above a warning or after its duration, and the packed lines of our own plugin.
_NAMING = r"\n(?:(?:[\d.]++s \w++ ++)?[^\s:]++::|@).*+"
# pytest shows no percentage when it does not capture, so the last test leaves a bare mark.
_ENDS_UNCAPTURED = r"(?:[.sxX]|PASSED|SKIPPED|XFAIL|XPASS)\n*+\Z"


_WARNING = r"\n  (?:(\S.{0,400}?:\d++): )?(\w*Warning): (.*+)((?:\n++  .*+)*)"
_UP_TO_PACKAGE = r".*[/\\](?:site|dist)-packages[/\\]"
_ADVICE = r"(?: - for details)?[ ,.;:(]*+(?:[Ss]ee:? )?https?://.*"
# An exception in a thread or a destructor fails no test, and pytest only warns of it.
_SWALLOWED = ("PytestUnhandledThreadExceptionWarning", "PytestUnraisableExceptionWarning")


def read_pytest(text: str, exit_code: int | None) -> Run | None:
    found, after = sessions(text)
    runs, around = [], []
    for session in found:
        if _only_lists_tests(session):
            around.append(session.before + session.text)
        else:
            runs.append(_read_session(session, exit_code))
            around.append(session.before + session.foreign)
    rest = []
    for part in (*around, after):
        if errors := _errors(part):
            runs.append(
                Run("pytest", "error", notes=errors, crash=python_failure(f"\n{errors[0]}", "", "collect"))
            )
        rest.append(re.sub(_INTERNAL_ERROR, "", re.sub(_REFUSAL, "", part)))
    return combine(runs, rest)


def without_expected(text: str) -> str:
    """Takes out the sections on tests that did not fail, and what tests print in pytest's words under -s."""
    found, after = sessions(text)
    kept = [after]
    for session in found:
        if session.counts is None or bad_count(session.counts):
            kept += [session.before, session.text]
            continue
        progress = session.section()
        # Without a banner, there is no telling a test's print from the end of an earlier run.
        if session.has_banner and session.counts["passed"] and re.search(_ENDS_UNCAPTURED, progress[-20:]):
            progress = re.sub(_LOOKALIKE, "", progress)
        later = (session.section(title) for title in session.sections if title and title not in EXPECTED)
        kept += [session.before, progress, re.sub(_NAMING, "", "".join(later))]
    return "\n".join(kept)


def _only_lists_tests(session: PytestSession) -> bool:
    """Whether the output is the answer to --collect-only, --fixtures or --setup-plan."""
    if session.counts is None or session.entries or session.counts.keys() & {"passed", "failed"}:
        return False
    is_plan = not session.counts and re.search(_PLANNED, session.lead)
    return bool(
        is_plan or re.search(_LISTING, session.lead) or " collected" in session.text.rpartition("\n")[2]
    )


def _read_session(session: PytestSession, exit_code: int | None) -> Run:
    progress, failures = session.progress, read_failures(session)
    if (counts := session.counts) is None:
        marks = [*"".join(progress.marks.values()), *(outcome for outcome, _ in progress.named)]
        counts = Counter(WORDS[mark] for mark in marks if mark in WORDS)
        # What tests print under -s hides their marks.
        if failures and not progress.named and (progress.printed or not progress.marks):
            counts["failed"] = sum(failure.phase == "call" for failure in failures)
            counts["errors"] = len(failures) - counts["failed"]
    # Gates report in the progress lines or after the failures, never inside them.
    extras = [title for title in session.sections if title not in _UNSHOWN]
    gates = re.findall(_GATE, "".join(map(session.section, ["", *extras])))[-1:]
    errors = _errors(f"\n{progress.printed}")
    finished = _is_finished(session, counts, failures, exit_code) and "INTERNALERROR" not in "".join(errors)
    unloaded = count_unloaded(failures)
    if not failures and "during collection" in "".join(session.stops):
        unloaded = counts["errors"]

    notes = [*gates, *errors, *_ending(session, finished)]
    known: dict[str, Any] = {"errors": counts["errors"]}
    if session.counts is None and not finished:
        known = dict.fromkeys(["passed", "failed", "errors", "skipped"])
        # pytest names failures only at its end, so before a crash or a cut they are just marks.
        last = captured(re.search(_MARKS_BEFORE_CRASH, progress.printed))
        if not failures and (count := bad_count(counts) + last.count("F") + last.count("E")):
            notes.append(
                f"Before that, {count} failed, which the log does not name. Run with -x to see the first."
            )
    else:
        if session.counts is None and (progress.printed or not (progress.marks or progress.named)):
            known["passed"] = None
        notes += _missing_detail(session, failures, bad_count(counts))
    is_cut_into = not session.has_banner and failures and not progress.marks
    if not (notes or is_cut_into) and all(entry.section for entry in session.entries):
        known["output"] = progress.printed
    passes = blocks(session.section("PASSES"), ENTRY_TITLE)  # the section that -rP and -rA add
    notes += printed_by({title[1]: CAPTURED.sub("", body) for title, body in passes})
    root = captured(_ROOT.search(session.lead, 0, 4000)).replace("\\", "/")
    for title in extras:  # what a flag or a plugin added, such as durations and coverage
        if title.startswith("warnings summary"):
            notes += _warning_notes(session.section(title), root, in_full=not failures)
        elif title not in session.stops:
            notes += requested([f"{title}:", *re.findall(r"\n([^_\n].*)", session.section(title))])

    summary = session.section(SUMMARY)
    return counted(
        "pytest",
        counts,
        failures,
        finished=finished,
        has_failed=gates or counts["errors"] > unloaded,
        broken=unloaded or errors,
        ran=counts["xfailed"] or counts["xpassed"],
        **known,
        notes=[*notes, "\n".join(re.findall(_REASON_LINE, summary))],
        root=root or None,
        passed_tests=[test for outcome, test in progress.named if outcome == "PASSED"]
        or re.findall(_PASSED_LINE, summary),
        progress={file: marks for file, marks in progress.marks.items() if file},
        partial=bool(counts["deselected"] or session.stops or not finished),
        trace="\n".join(re.findall(r"\n(@.*)", session.section(_TRACE))),
        experiment=session.section(_EXPERIMENT).strip(),
    )


def _is_finished(
    session: PytestSession, counts: Counter[str], failures: list[Failure], exit_code: int | None
) -> bool:
    if not all(map(_STOPPED_EARLY.search, session.stops)):
        return False
    if not session.has_banner and _INTERRUPTED in session.section():
        return False  # `tail` has cut off the line that says so
    bad = bad_count(counts)
    if session.counts is not None:
        # A log that was cut after a test printed a counts line ends in one too.
        is_set_apart = session.title not in ("", "PASSES") or session.section(session.title).endswith("\n")
        return bad > 0 or (not failures and (is_set_apart or session.agrees_with(counts)))
    # Under -qq there is no counts line, and only the other signs of an end can tell.
    if session.has_banner:
        return False
    if not (bad or failures or session.title in FAILURE_SECTIONS):
        return exit_code is not None and bool(session.stops or "[100%]" in session.section())
    # Under -s there is no percentage either. But pytest reports failures only after the last test.
    return len(failures) >= max(bad, 1) and (exit_code == 1 or SUMMARY in session.sections)


def _ending(session: PytestSession, finished: bool) -> list[str]:
    if finished or session.stops:
        return [(stop + session.section(stop).partition(_INTERRUPTED)[0]).strip() for stop in session.stops]
    output = session.progress.printed
    if crash := re.search(_CRASH, output):
        stack = _STACK_LINE.findall(output, crash.end())
        own = [f"{file}:{line} in {name}" for file, line, name in stack if not is_library_path(file)]
        return ["\n".join([crash[0].strip("+ "), *own[:8]])]
    if "INTERNALERROR>" in output:
        return []
    return cut_off("" if session.title else output or session.text[-300:].rstrip().rpartition("\n")[2])


def _missing_detail(session: PytestSession, failures: list[Failure], bad: int) -> Iterator[str]:
    if bad and not failures:
        yield "The log names no failed test. Run it without --no-summary, add -rfE, and keep it whole."
    elif bare := sum(not failure.frames for failure in failures):
        if not session.entries and bare == len(failures):
            yield "The log has no tracebacks. Run with --tb=short, and keep it whole, to see the places."
        elif not (session.has_banner or session.sections.keys() & FAILURE_SECTIONS):
            yield f"The log's start is cut off, so {bare} of {len(failures)} failures have no traceback."


def _errors(text: str) -> list[str]:
    """Why pytest would not start, such as a conftest that does not load; and its own crashes."""
    notes = [refusal.strip() for refusal in re.findall(_REFUSAL, text)]
    for traceback in re.findall(_INTERNAL_ERROR, text):
        last = [line.strip() for line in traceback.split("\nINTERNALERROR>")[-4:] if line.strip(" ^~")]
        notes.append("\n".join(["INTERNALERROR in pytest or a plugin:", *last]))
    return notes


def _warning_notes(summary: str, root: str, *, in_full: bool) -> list[str]:
    """The exceptions that pytest swallowed, then the other warnings: `in_full`, or counted by kind."""
    notes, lines = [], []
    kinds: Counter[str] = Counter()
    for place, kind, message, rest in re.findall(_WARNING, summary):
        if kind in _SWALLOWED:
            raised = read_traceback(rest.replace("\n  ", "\n").partition("\n\nEnable tracemalloc")[0])[0]
            notes.append(f"{message}: {raised}".partition("\n")[0])
        else:
            kinds[kind] += 1
            place = re.sub(_UP_TO_PACKAGE, "", place, count=1).replace("\\", "/")
            lines.append(f"{place}: {kind}: {re.sub(_ADVICE, '', message[:400])}".lstrip(": "))
    if kinds and in_full:
        notes.append("\n".join(["Warnings:", *dict.fromkeys(lines)]))
    elif kinds:
        notes.append("Warnings: " + ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    return [note.replace(root and f"{root}/", "") for note in notes]
