"""Divides pytest's output into sessions, sections, failure entries and progress lines.

Tests print text that looks like pytest's own, up to whole sessions, so no such line is believed on sight.
"""

import re
from collections import Counter
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import attrs

from agentsensors._runs.frames import captured
from agentsensors._runs.outcomes import counts_in, up_to

_FIRST_COUNT = r"\d+ (?:subtests? )?(?:x?failed|x?passed|skipped|deselected|warnings?|errors?|rerun)"
_COUNTS = rf"(?:{_FIRST_COUNT}(?:, \d+ [a-z]+(?: (?!in )[a-z]+)?)*|no tests ran)"
_TIME = r" in \d++\.\d++(?:s| seconds)(?: \([\d:, days]+\))?"
_LANDMARK = (
    r"(?m)\n(?=[-=_!―TR\dn])(?:"  # the first character dismisses most lines
    r"(?:_++ (?!_ )|―++ )(?P<entry>.+) [_―]++"  # but `_ _ _` only divides two frames
    r"|-++ (?P<captured>Captured .+) -++"
    r"|(?P<start>=++ test session starts =++|Test session starts \(.*)"
    rf"|(?:=++ )?(?P<counts>{_COUNTS}|(?:no|\d+(?:/\d+)?) tests? collected[^=\n]{{0,40}}?){_TIME}(?: =++)?"
    r"|(?:=++ |-++ (?=coverage: |benchmark))(?P<section>.+) [=-]++"  # two plugins rule theirs with dashes
    r"|!++ (?P<stop>.+) !++"
    r"|Results \([\d.]+s.{0,20}\):(?P<sugar>(?:\n {2,}+[\d-].*+)*)"  # pytest-sugar's counts
    r")$"
)
# Where tests may have printed a ruled line, only these are taken for pytest's own.
_KNOWN_TITLE = (
    r"(?:ERRORS|FAILURES|PASSES|XFAILURES|XPASSES|RERUNS|short test summary info|agentsensors \w+)$"
    r"|warnings summary|tests coverage|coverage: |benchmark|slowest |rerun test summary|Hypothesis "
    r"|.*(?:Interrupt|Exit|stopping after)"
)
# Under -s, a session that a test runs may start in the middle of a progress line.
_GLUED_BANNER = r"=(?:(?<=[^=\s]=)|(?<=[^\sE] =))=*+ test session starts =++\n"
ENTRY_TITLE = r"\n(?:_++ (?!_ )|―++ )(.+) [_―]++(?=\n)"
CAPTURED = re.compile(r"\n-++ Captured .* -++(?=\n|\Z)")
_COLLECTED = re.compile(r"(?:collected|workers? \[) ?(\d{1,9}) items?(?:.{0,60} / (\d{1,9}) selected)?")
_QUIET_PROGRESS = re.compile(r"\n[.FEsxXRu,-]++ ++\[ *\d+%\]")

SUMMARY = "short test summary info"
FAILURE_SECTIONS = ("ERRORS", "FAILURES")
EXPECTED = ("PASSES", "XFAILURES", "XPASSES", "RERUNS")  # sections on tests that did not fail
_DEPTH_CHANGES: dict[str | None, int] = {"start": 1, "counts": -1, "sugar": -1}
_MAX_INNER_LANDMARKS = 200


_OUTCOMES = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN"
_PERCENT = r"\[ *\d++(?:%|/\d++)\]"
_PROGRESS_LINE = (
    # Marks, after the file's name unless the line goes on from the one above or -q is given.
    r"\n(?:(?:(?![.FEsxXRu,-]++ )(?=[^\s:.]*+\.)(?P<file>[^\s:]++)(?: |(?<=\.py)))?"
    r"(?P<marks>[.FEsxXRu,-]*+) *+"
    rf"(?:{_PERCENT}|(?<=[.FEsxX])|(?<=\.py))"
    # A line of -v, which ends with a reason, a percentage or a time; then the same from xdist.
    rf"|(?P<test>[^\s:][^:\n]*+::.*) (?P<outcome>{_OUTCOMES})(?: \(.*+| *+(?:{_PERCENT}|[\d.]++[mu]?s)?)"
    rf"|\[gw\d++\](?: {_PERCENT})? (?P<worker_outcome>{_OUTCOMES}) (?P<worker_test>.*+)"
    # The halves of a line that a test's output parted, pytest-sugar's bar, and a blank line.
    rf"|[^\s:]++::\S++|(?:{_OUTCOMES}) *+(?:{_PERCENT})?|.*\d% [ █-▏]{{1,10}}|"
    r")(?=\n|\Z)"
)
# Marks under -q, a file or a test with its outcome, xdist's line, or a line of the short summary.
_PROGRESS_START = (
    r"(?m)\n(?:[.FEsxXRu,-]++ ++\[ *\d|(?!E$)[.FEsxX]++$|[.FEsxX]*Fatal Python"
    r"|[^\s:]++(?:::|(?<=\.py) [.FEsxX])|\[gw\d+\] \[|(?:FAILED|ERROR|PASSED) \S+\.py)"
)
_UP_TO_LINTER_END = (
    r"(?s:.*)\n(?:Found \d+ error|All checks passed|Success: |\[\*\] \d+ fixable|\S+:\d+:\d+: ).*+|"
)
_HEADER_END = re.compile(r"(?:collected \d+ items?|\d+ workers? \[\d+ items?\]|gw0 \[\d+\]).*")
_CHATTER = (
    r"(?m)^(?:scheduling tests via|bringing up nodes|run-last-failure:|Running \d+ items|-+ live log ).*\n?"
)
_FILE_FIRST = r"\n++[^\s:]++(?<=\.py)\s"
WORDS = {
    ".": "passed",
    "F": "failed",
    "E": "errors",
    "s": "skipped",
    "x": "xfailed",
    "X": "xpassed",
    "PASSED": "passed",
    "FAILED": "failed",
    "ERROR": "errors",
    "SKIPPED": "skipped",
    "XFAIL": "xfailed",
    "XPASS": "xpassed",
}


class ProgressLines(NamedTuple):
    """The progress lines of one session.

    Attributes:
        marks: Outcome characters by test file, or under `""` where the log names no file.
        named: The outcome and id of each test that has a verbose line.
        printed: All other lines, which tests or the interpreter printed.
        is_verbose: Whether the first line is a test's own, as under -v, and not a file's.
    """

    marks: dict[str, str]
    named: list[tuple[str, str]]
    printed: str
    is_verbose: bool


@attrs.define(eq=False)
class FailureEntry:
    """One failure's report: its traceback, and then its captured output.

    Attributes:
        section: Where it stands. pytest-sugar and instafail report among the progress lines.
        is_certain: Whether it is in a section and follows no captured output, of which it could be a part.
    """

    title: str
    section: str
    is_certain: bool
    span: slice


@attrs.define(slots=False)
class PytestSession:
    """One run of pytest. Its first section is untitled, and holds the header and the progress lines.

    Attributes:
        log: The whole output. A large one is not copied, so parts of it are given as spans.
        before: The text between the session before and this one's banner.
        selected: How many tests were to run, if the header tells.
        title: That of its last section.
        stops: The titles of the sections that tell why it stopped early.
        section_start: Where the section that is being read starts.
        in_capture: Whether the reading has come to a test's captured output.
    """

    log: str
    before: str = ""
    has_banner: bool = False
    selected: int | None = None
    span: slice = slice(0)
    title: str = ""
    sections: dict[str, list[slice]] = attrs.Factory(dict)
    entries: list[FailureEntry] = attrs.Factory(list)
    stops: list[str] = attrs.Factory(list)
    counts: Counter[str] | None = None
    section_start: int = 0
    in_capture: bool = False
    _width: int = 0

    def section(self, title: str = "") -> str:
        return "".join(self.log[span] for span in self.sections.get(title, ()))

    @property
    def text(self) -> str:
        return self.log[self.span]

    @cached_property
    def lead(self) -> str:
        """The first section, up to any entry in it."""
        return up_to(ENTRY_TITLE, self.section())

    @cached_property
    def foreign(self) -> str:
        """What stands above the first progress line of a session without a banner, or where `tail` cut in."""
        if self.has_banner:
            return ""
        if found := re.search(_PROGRESS_START, self.lead):
            return self.lead[: found.start()]
        if "\nE   " in self.lead:
            return captured(re.match(_UP_TO_LINTER_END, self.lead), 0)
        return self.lead

    @cached_property
    def progress(self) -> ProgressLines:
        text = self.section().removeprefix(self.foreign)
        if header := _HEADER_END.search(text, 0, 4000):
            text = text[header.end() :]
        marks: dict[str, list[str]] = {}
        named, file = [], ""

        def take(line: re.Match[str]) -> str:
            nonlocal file
            if line["test"]:
                named.append((line["outcome"], line["test"].partition(" <- ")[0]))
            elif line["worker_test"]:
                named.append((line["worker_outcome"], line["worker_test"].rstrip()))
            elif line["marks"] is not None:
                file = (line["file"] or file).replace("\\", "/")
                marks.setdefault(file, []).append(line["marks"])
            return ""

        printed = re.sub(_CHATTER, "", re.sub(_PROGRESS_LINE, take, text)).strip()
        joined = {file: "".join(parts) for file, parts in marks.items()}
        return ProgressLines(joined, named, printed, not re.match(_FILE_FIRST, text))

    def agrees_with(self, counts: Counter[str]) -> bool:
        """Whether `counts` could be this session's, by the failures it has shown or the tests it selected."""
        bad = bad_count(counts)
        if certain := sum(entry.is_certain for entry in self.entries):
            return certain <= bad <= len(self.entries)
        if self.selected is None or self.stops:
            return True
        ran = sum(counts[word] for word in ("passed", "skipped", "xfailed", "xpassed"))
        return counts["passed"] + counts["failed"] <= self.selected <= ran + bad

    def repeats(self, title: str) -> bool:
        """Whether a section comes out of order, and so belongs to another session that has no banner."""
        return any(
            one == self.title or one in self.sections for one in (title, "FAILURES", "PASSES", SUMMARY)
        )

    def shows_pytest(self) -> bool:
        """Other programs rule their lines too."""
        if self.has_banner or self.counts is not None or SUMMARY in self.sections:
            return True
        is_crash = "Fatal Python error" in self.text and "_pytest" in self.text
        return (
            is_crash
            or any(entry.section for entry in self.entries)
            or bool(_QUIET_PROGRESS.search(self.text))
        )

    def _close_entry(self, end: int) -> None:
        for entry in self.entries[-1:]:
            entry.span = slice(entry.span.start, min(entry.span.stop, end))
        self.in_capture = False

    def close_section(self, end: int) -> int:
        self._close_entry(end)
        self.sections.setdefault(self.title, []).append(slice(self.section_start, end))
        return end

    def add_entry(self, mark: re.Match[str]) -> None:
        is_printed = self.in_capture and len(mark[0]) < self._width - 1
        if self.title in ("", *FAILURE_SECTIONS) and not is_printed:
            is_certain = bool(self.title) and not self.in_capture
            entry = FailureEntry(mark["entry"], self.title, is_certain, slice(mark.end(), len(self.log)))
            self._close_entry(mark.start())
            self.entries.append(entry)

    def add_section(self, mark: re.Match[str], title: str) -> None:
        if (self.title and not self.in_capture) or re.match(_KNOWN_TITLE, title):
            self.close_section(mark.start())
            self.title, self.section_start, self._width = title, mark.end(), len(mark[0])
            if mark["stop"]:
                self.stops.append(title)


def bad_count(counts: Counter[str] | None) -> int:
    return counts["failed"] + counts["errors"] if counts else 0


def sessions(text: str) -> tuple[list[PytestSession], str]:
    """Each session in turn, and the text after the last. One without a banner starts where the last ended."""
    if text.count("test session starts") > 1:
        text = re.sub(_GLUED_BANNER, r"\n\g<0>", text)
    return _SessionReader(text).sessions()


class _SessionReader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._landmarks = list(re.finditer(_LANDMARK, text))
        self._index = 0
        changes = [_DEPTH_CHANGES.get(mark.lastgroup, 0) for mark in self._landmarks]
        self._depths = list(accumulate(changes))  # how many sessions are open after each landmark
        self._last_counts = max((index for index, change in enumerate(changes) if change < 0), default=0)

    def sessions(self) -> tuple[list[PytestSession], str]:
        text = self._text
        found, position, end = [], 0, 0
        while end < len(text):
            session, start = PytestSession(text, section_start=end), end
            if self._index < len(self._landmarks):
                first = self._landmarks[self._index]
                if first["start"] and not _QUIET_PROGRESS.search(text, start, first.start()):
                    session.has_banner = True
                    start, body = first.span()
                    session.section_start = body
                    self._index += 1
                    if collected := _COLLECTED.search(text, body, body + 4000):
                        session.selected = int(collected[2] or collected[1])
            end = self._read(session)
            session.span = slice(start, end)
            if session.shows_pytest():
                session.before, position = text[position:start], end
                found.append(session)
        return found, text[position:]

    def _read(self, session: PytestSession) -> int:
        """Takes in landmarks up to the session's last, and returns where the session ends."""
        while self._index < len(self._landmarks):
            mark = self._landmarks[self._index]
            kind = str(mark.lastgroup)
            if kind == "entry":
                session.add_entry(mark)
            elif kind == "captured":
                session.in_capture = True
            elif kind == "start" or (mark["section"] in FAILURE_SECTIONS and session.repeats(mark[kind])):
                if not self._skip_inner_session(session):
                    return session.close_section(mark.start())
            elif kind in ("section", "stop"):
                session.add_section(mark, mark[kind])
            elif self._ends(session, mark):
                self._index += 1
                session.close_section(mark.start())
                session.counts = _counts(mark[kind])
                return mark.end()
            self._index += 1
        return session.close_section(len(self._text))

    def _skip_inner_session(self, session: PytestSession) -> bool:
        """Moves to the last line of a session that a test printed. False if this one follows a cut one."""
        outside = self._depths[self._index] - 1
        is_live = (
            session.has_banner and not session.title and self._depths[-1] < self._depths[self._index - 1]
        )
        later = self._depths[self._index : min(self._last_counts, self._index + _MAX_INNER_LANDMARKS)]
        if (session.in_capture or is_live) and outside in later:
            self._index += later.index(outside)
            return True
        return session.in_capture  # with no end of its own, it is only a line that a test printed

    def _ends(self, session: PytestSession, mark: re.Match[str]) -> bool:
        if mark.lastgroup == "sugar":
            return True
        if session.has_banner and not mark[0].startswith("\n="):
            return False
        is_set_apart = session.title or self._text.endswith("\n", 0, mark.start())
        if self._index == self._last_counts or (is_set_apart and not session.in_capture):
            return True
        return session.agrees_with(_counts(mark["counts"]))


def _counts(line: str) -> Counter[str]:
    return counts_in(re.sub(r" error\b", " errors", line))
