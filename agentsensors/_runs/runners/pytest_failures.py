"""Joins a session's failure entries, which have the detail, to its summary lines, which have the ids."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

import attrs

from agentsensors._runs.frames import Frame, captured, with_exception_type
from agentsensors._runs.model import Failure, Phase, failure_at, python_failure
from agentsensors._runs.outcomes import output_tail
from agentsensors._runs.runners.pytest_sessions import (
    SUMMARY,
    FailureEntry,
    ProgressLines,
    PytestSession,
    bad_count,
)

# The word, a subtest's parameters, and an id, which starts with a path.
_SUMMARY_LINE = re.compile(
    r"\n(FAILED|ERROR|SUBFAIL(?:ED)?)([\[(].{0,300}?[\])](?= [^\s:]++::))? (?=[^\s:]*[./])(.+)"
)
_ERROR_TITLE = re.compile(r"ERROR (?:at )?(setup|teardown|call|collect)(?: of|ing) ")
_ONE_LINE_TRACEBACK = re.compile(r"\n((?:[A-Za-z]:)?[^\s:][^:\n]*+):(\d{1,9}): (.*)")
_CRASHED_WORKER = re.compile(r"worker '\w+' crashed while running '(.+)'")
_WORKER_LINE = re.compile(r"\n\[gw\d+\] \w+ -- Python .*")
# pytest-sugar and instafail report a failure at once, so its entry ends where progress resumes.
_PROGRESS_LINE = re.compile(
    r"\n(?:.*\d% [ █-▏]{1,10}$|\S+\.py(?:::\S++ [A-Z]{4}| [.FEsxX]++(?: ++\[|$))"
    r"|(?!E$)[.FEsxX]++(?: ++\[.{4}\])?$)",  # a lone E is a blank line of a message
    re.MULTILINE,
)
_PARENT = re.compile(r"contains \d+ failed subtests?$")
_PHASES: dict[str, Phase] = {"collect": "collect", "setup": "setup", "teardown": "teardown"}
_MAX_DASHES = 20


@attrs.define
class _Listed:
    """A line of the short summary."""

    is_error: bool
    test: str
    message: str
    entry: FailureEntry | None = None


def read_failures(text: str, session: PytestSession, progress: ProgressLines) -> list[Failure]:
    """Every failure of the session."""
    summaries = [section for section in session.sections if section.title == SUMMARY]
    if not (summaries or session.has_banner) and bad_count(session.counts or {}):
        summaries = session.sections[:1]  # `tail` has cut the title off
    lines = [line for part in summaries for line in _SUMMARY_LINE.findall(text, part.start, part.end)]
    listed = _pair(lines or [(outcome, "", test) for outcome, test in progress.failed()], session.entries)
    listed = _without_quoted(listed, session, progress, are_verbose_lines=not lines)
    tests = {id(item.entry): item.test for item in listed if item.entry}
    unpaired = [item for item in listed if not item.entry]
    entries = [entry for entry in session.entries if id(entry) in tests or _is_real(entry, session, listed)]
    strays = [entry for entry in entries if id(entry) not in tests]
    if len(strays) == len(unpaired):  # a plugin's own kind of test, titled in its own way
        tests.update((id(entry), item.test) for entry, item in zip(strays, unpaired, strict=True))
        unpaired = []
    failing_files = progress.failing_files()
    failures = []
    for entry in entries:
        failure = _from_entry(text, entry, tests.get(id(entry), ""), entry.start < session.sections[0].end)
        failures.append(
            attrs.evolve(failure, test=failure.test or _recovered_id(failure, entry, failing_files))
        )
    if unpaired:
        shown = {failure.test for failure in failures} if strays else set()
        failures += _without_entries(text, session, [item for item in unpaired if item.test not in shown])
    return [failure for failure in failures if not _PARENT.match(failure.message)] or failures


def _without_quoted(
    listed: list[_Listed], session: PytestSession, progress: ProgressLines, *, are_verbose_lines: bool
) -> list[_Listed]:
    """Drops the lines that only look like pytest's, which tests print and long messages quote.

    The counts tell: pytest's own lines never outnumber them.
    """
    if session.counts is None:
        return listed
    bad = bad_count(session.counts)
    paired = [item for item in listed if item.entry]
    if session.entries and len(paired) >= bad:
        return paired
    if are_verbose_lines:
        if bad and (progress.is_verbose or not session.has_banner):
            return listed
        return paired
    if len(listed) > bad and (files := progress.failing_files()):
        return [item for item in listed if item.entry or item.test.partition("::")[0] in files] or listed
    return listed


def _is_real(entry: FailureEntry, session: PytestSession, listed: list[_Listed]) -> bool:
    """Whether an entry that no summary line names is pytest's own, rather than a test's output."""
    if entry.is_certain or entry.title.endswith(")") or entry.title.startswith("ERROR "):
        return True
    counts = session.counts
    return not listed and (counts is None or "failed" in counts) and entry.captured != entry.start


def _headline(test: str) -> str:
    """The title that pytest gives the entry of the test with this id."""
    name, bracket, parameters = (test.partition("::")[2] or test).partition("[")
    return name.replace("::", ".") + bracket + parameters


def _pair(lines: list[tuple[str, str, str]], entries: list[FailureEntry]) -> list[_Listed]:
    waiting: defaultdict[tuple[bool, str], deque[FailureEntry]] = defaultdict(deque)
    for entry in entries:
        error = _ERROR_TITLE.match(entry.title)
        title = entry.title.removeprefix(captured(error, 0) or "[doctest] ")
        waiting[error is not None, title].append(entry)
    listed = []
    for word, subtest, line in lines:
        for test, message in _splits(line, subtest):
            title = _headline(test)
            # pytest-sugar lists errors as FAILED.
            if queue := waiting.get((word == "ERROR", title)) or waiting.get((True, title)):
                listed.append(_Listed(word == "ERROR", test, message, queue.popleft()))
                break
        else:
            whole = (split for split in _splits(line, subtest) if _is_whole_id(split[0]))
            listed.append(_Listed(word == "ERROR", *next(whole, (line, ""))))
    return listed


def _splits(line: str, subtest: str) -> Iterator[tuple[str, str]]:
    """Each way to read a line as `id - message`. Ids hold dashes too."""
    subtest = subtest and f" {subtest}"
    position = -1
    for _ in range(_MAX_DASHES):
        if (position := line.find(" - ", position + 1)) < 0:
            break
        yield line[:position] + subtest, line[position + 3 :]
    yield line.rstrip() + subtest, ""


def _is_whole_id(test: str) -> bool:
    return "[" not in test or (test.endswith(("]", ")")) and test.count("[") <= test.count("]"))


def _from_entry(text: str, entry: FailureEntry, test: str, is_among_progress: bool) -> Failure:
    end = entry.end
    if is_among_progress and (resumed := _PROGRESS_LINE.search(text, entry.captured or entry.start, end)):
        end = resumed.start()
    body = text[entry.start : entry.captured or end]
    if worker := _WORKER_LINE.match(body):
        body = body[worker.end() :]
        test = captured(_CRASHED_WORKER.search(body)) or test
    phase = _PHASES.get(captured(_ERROR_TITLE.match(entry.title)), "call")
    return python_failure(body, test, phase, output_tail(text[entry.captured or end : end]))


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


def _without_entries(text: str, session: PytestSession, listed: list[_Listed]) -> list[Failure]:
    """Failures with no entry: under --tb=line or --tb=no, or in a log without its start."""
    failures = [_from_line(item, [], item.message) for item in listed]
    failed = [index for index, item in enumerate(listed) if not item.is_error]
    sections = [section for section in session.sections if section.title == "FAILURES"]
    for section in sections:
        places = list(_ONE_LINE_TRACEBACK.finditer(text, section.start, section.end))
        if len(places) == len(failed):
            starts = [section.start, *(place.end() for place in places)]
            for index, place, start in zip(failed, places, starts, strict=False):
                # Since pytest 9, the whole message and the captured output stand above the line.
                above, _, output = text[start : place.start()].partition("\n-----")
                message = place[3]
                if above.startswith("\nE   "):
                    message = above.removeprefix("\nE   ").replace("\n    ", "\n")
                failure = _from_line(listed[index], [Frame(place[1], int(place[2]))], message)
                failures[index] = attrs.evolve(failure, output=output_tail(output.partition("\n")[2]))
    if listed and not session.has_banner:
        # Entries come in the summary's order, so the one that `tail` cut into is the last without a title.
        index = failed[-1] if failed and not sections else len(listed) - 1
        end = min([session.sections[0].end, *(entry.start for entry in session.entries[:1])])
        body = text[session.start : end].partition("\n-----")[0]
        if (
            cut := python_failure(body, listed[index].test, failures[index].phase)
        ).frames and "\nE  " in body:
            failures[index] = cut
    return failures


def _from_line(item: _Listed, frames: list[Frame], message: str) -> Failure:
    phase = "call"
    if item.is_error:
        phase = "setup" if "::" in item.test else "collect"
    return failure_at(item.test, frames, with_exception_type(message), phase=phase)
