"""Joins a session's failure entries, which have the detail, to its summary lines, which have the ids."""

import re
from collections import defaultdict, deque
from itertools import islice
from typing import NamedTuple, cast

import attrs

from agentsensors._runs.frames import Frame, captured, with_exception_type
from agentsensors._runs.model import Failure, Phase, failure_at, python_failure
from agentsensors._runs.outcomes import output_tail
from agentsensors._runs.runners.pytest_sessions import (
    CAPTURED,
    SUMMARY,
    FailureEntry,
    PytestSession,
    bad_count,
)

# The word, a subtest's parameters, and an id, which starts with a path.
_SUMMARY_LINE = r"\n(FAILED|ERROR|SUBFAIL(?:ED)?)([\[(].{0,300}?[\])](?= [^\s:]++::))? (?=[^\s:]*[./])(.+)"
_ERROR_TITLE = re.compile(r"ERROR (?:at )?(setup|teardown|call|collect)(?: of|ing) ")
_ONE_LINE_TRACEBACK = r"\n((?:[A-Za-z]:)?[^\s:][^:\n]*+):(\d{1,9}): (.*)"
_CRASHED_WORKER = r"worker '\w+' crashed while running '(.+)'"
_WORKER_LINE = r"\n\[gw\d+\] \w+ -- Python .*"
# pytest-sugar and instafail report a failure at once, so its entry ends where progress resumes.
_PROGRESS_LINE = re.compile(
    r"(?m)\n(?:.*\d% [ █-▏]{1,10}$|\S+\.py(?:::\S++ [A-Z]{4}| [.FEsxX]++(?: ++\[|$))"
    r"|(?!E$)[.FEsxX]++(?: ++\[.{4}\])?$)"  # a lone E is a blank line of a message
)
_PARENT = r"contains \d+ failed subtests?$"
_MAX_DASHES = 20


class _Listed(NamedTuple):
    """A line of the short summary."""

    is_error: bool
    test: str
    message: str
    entry: FailureEntry | None = None


def read_failures(session: PytestSession) -> list[Failure]:
    """Every failure of the session."""
    failing_files = [file for file, marks in session.progress.marks.items() if "F" in marks or "E" in marks]
    listed = _listed(session, failing_files)
    tests = {item.entry: item.test for item in listed if item.entry}
    unpaired = [item for item in listed if not item.entry]
    entries = [entry for entry in session.entries if entry in tests or _is_real(entry, session, listed)]
    strays = [entry for entry in entries if entry not in tests]
    if len(strays) == len(unpaired):  # a plugin's own kind of test, titled in its own way
        tests.update(zip(strays, (item.test for item in unpaired), strict=True))
        unpaired = []
    failures = [
        _from_entry(session.log[entry.span], entry, tests.get(entry, ""), failing_files) for entry in entries
    ]
    shown = {failure.test for failure in failures if strays}
    if unpaired := [item for item in unpaired if item.test not in shown]:
        failures += _without_entries(session, unpaired)
    return [failure for failure in failures if not re.match(_PARENT, failure.message)] or failures


def _listed(session: PytestSession, failing_files: list[str]) -> list[_Listed]:
    """The failures that the summary names, or else the lines of -v.

    Tests print lines that look like those, and long messages quote them. But pytest's own never outnumber
    its counts.
    """
    bad = bad_count(session.counts)
    summary = session.section(SUMMARY)
    if bad and not (session.has_banner or SUMMARY in session.sections):
        summary = session.section()  # `tail` has cut the title off
    lines = re.findall(_SUMMARY_LINE, summary)
    verbose = [
        (outcome, "", test) for outcome, test in session.progress.named if outcome in ("FAILED", "ERROR")
    ]
    listed = _pair(lines or verbose, session.entries)
    if session.counts is None:
        return listed
    paired = [item for item in listed if item.entry]
    may_be_listed = lines or (bad and (session.progress.is_verbose or not session.has_banner))
    if not may_be_listed or (session.entries and len(paired) >= bad):
        return paired
    if lines and len(listed) > bad and failing_files:
        return [
            item for item in listed if item.entry or item.test.partition("::")[0] in failing_files
        ] or listed
    return listed


def _is_real(entry: FailureEntry, session: PytestSession, listed: list[_Listed]) -> bool:
    """Whether an entry that no summary line names is pytest's own, rather than a test's output."""
    if entry.is_certain or entry.title.endswith(")") or entry.title.startswith("ERROR "):
        return True
    return (
        not listed
        and (session.counts is None or "failed" in session.counts)
        and not CAPTURED.match(session.log[entry.span])
    )


def _pair(lines: list[tuple[str, str, str]], entries: list[FailureEntry]) -> list[_Listed]:
    waiting: defaultdict[tuple[bool, str], deque[FailureEntry]] = defaultdict(deque)
    for entry in entries:
        error = _ERROR_TITLE.match(entry.title)
        title = entry.title.removeprefix(captured(error, 0) or "[doctest] ")
        waiting[error is not None, title].append(entry)
    listed = []
    for word, subtest, line in lines:
        # Each way to read the line as `id - message`. Ids hold dashes too.
        suffix = subtest and f" {subtest}"
        dashes = islice(re.finditer(" -(?= )", line), _MAX_DASHES)
        splits = [(line[: dash.start()] + suffix, line[dash.start() + 3 :]) for dash in dashes]
        splits.append((line.rstrip() + suffix, ""))
        for test, message in splits:
            name, bracket, parameters = (test.partition("::")[2] or test).partition("[")
            title = name.replace("::", ".") + bracket + parameters
            # pytest-sugar lists errors as FAILED.
            if queue := waiting[word == "ERROR", title] or waiting[True, title]:
                listed.append(_Listed(word == "ERROR", test, message, queue.popleft()))
                break
        else:
            whole = (split for split in splits if _is_whole_id(split[0]))
            listed.append(_Listed(word == "ERROR", *next(whole, (line, ""))))
    return listed


def _is_whole_id(test: str) -> bool:
    return "[" not in test or (test.endswith(("]", ")")) and test.count("[") <= test.count("]"))


def _from_entry(text: str, entry: FailureEntry, test: str, failing_files: list[str]) -> Failure:
    cut = CAPTURED.search(text)
    if not entry.section and (resumed := _PROGRESS_LINE.search(text, cut.start() if cut else 0)):
        text = text[: resumed.start()]
    body = text[: cut and cut.start()]
    output = output_tail(text.removeprefix(body))
    if worker := re.match(_WORKER_LINE, body):
        body = body[worker.end() :]
        test = captured(re.search(_CRASHED_WORKER, body)) or test
    failure = python_failure(
        body, test, cast(Phase, captured(_ERROR_TITLE.match(entry.title)) or "call"), output
    )
    return failure if test else attrs.evolve(failure, test=_recovered_id(failure, entry, failing_files))


def _recovered_id(failure: Failure, entry: FailureEntry, failing_files: list[str]) -> str:
    """For an entry that no summary line names, as under -rs or in a log without its end."""
    title = _ERROR_TITLE.sub("", entry.title, count=1)
    path, bracket, parameters = title.partition("[")
    function = path.partition(" ")[0].rpartition(".")[2]
    files = [frame.file for frame in failure.frames if frame.function == function]
    if len(failing_files) == 1:
        files += failing_files
    if not (files and files[0] and path) or failure.phase == "collect":
        return title
    return f"{files[0]}::{path.replace('.', '::')}{bracket}{parameters}"


def _without_entries(session: PytestSession, listed: list[_Listed]) -> list[Failure]:
    """Failures with no entry: under --tb=line or --tb=no, or in a log without its start."""
    failures = [_from_line(item, [], item.message) for item in listed]
    failed = [index for index, item in enumerate(listed) if not item.is_error]
    parts = re.split(_ONE_LINE_TRACEBACK, session.section("FAILURES"))
    if len(parts) // 4 == len(failed):
        for nth, index in enumerate(failed):
            above, file, line, message = parts[4 * nth : 4 * nth + 4]
            # Since pytest 9, the whole message and the captured output stand above the line.
            whole, _, output = above.partition("\n-----")
            if whole.startswith("\nE   "):
                message = whole.removeprefix("\nE   ").replace("\n    ", "\n")
            failure = _from_line(listed[index], [Frame(file, line)], message)
            failures[index] = attrs.evolve(failure, output=output_tail(output.partition("\n")[2]))
    body = session.lead.partition("\n-----")[0]
    if not session.has_banner and "\nE  " in body:
        # Entries come in the summary's order, so the one that `tail` cut into is the last without a title.
        index = failed[-1] if failed and "FAILURES" not in session.sections else -1
        if (cut := python_failure(body, listed[index].test, failures[index].phase)).frames:
            failures[index] = cut
    return failures


def _from_line(item: _Listed, frames: list[Frame], message: str) -> Failure:
    phase = "call"
    if item.is_error:
        phase = "setup" if "::" in item.test else "collect"
    return failure_at(item.test, frames, with_exception_type(message), phase=phase)
