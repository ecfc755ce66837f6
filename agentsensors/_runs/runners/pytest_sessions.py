"""Divides pytest's output into sessions, sections, failure entries and progress lines.

Tests print text that looks like pytest's own, up to whole sessions, so no such line is believed on sight.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

import attrs

from agentsensors._runs.outcomes import counts_in

_FIRST_COUNT = r"\d+ (?:subtests? )?(?:x?failed|x?passed|skipped|deselected|warnings?|errors?|rerun)"
_COUNTS = rf"(?:{_FIRST_COUNT}(?:, \d+ [a-z]+(?: (?!in )[a-z]+)?)*|no tests ran)"
_TIME = r" in \d++\.\d++(?:s| seconds)(?: \([\d:, days]+\))?"
_LANDMARK = re.compile(
    r"\n(?=[-=_!―TR\dn])(?:"  # the first character dismisses most lines
    r"(?:_++ (?!_ )|―++ )(?P<entry>.+) [_―]++"  # but `_ _ _` only divides two frames
    r"|-++ (?P<captured>Captured .+) -++"
    r"|(?P<start>=++ test session starts =++|Test session starts \(.*)"
    rf"|(?:=++ )?(?P<counts>{_COUNTS}|(?:no|\d+(?:/\d+)?) tests? collected[^=\n]{{0,40}}?){_TIME}(?: =++)?"
    r"|(?:=++ |-++ (?=coverage: |benchmark))(?P<section>.+) [=-]++"  # two plugins rule theirs with dashes
    r"|!++ (?P<stop>.+) !++"
    r"|Results \([\d.]+s.{0,20}\):(?P<sugar>(?:\n {2,}+[\d-].*+)*)"  # pytest-sugar's counts
    r")$",
    re.MULTILINE,
)
# Where tests may have printed a ruled line, only these are taken for pytest's own.
_KNOWN_TITLE = re.compile(
    r"(?:ERRORS|FAILURES|PASSES|XFAILURES|XPASSES|RERUNS|short test summary info|agentsensors \w+)$"
    r"|warnings summary|tests coverage|coverage: |benchmark|slowest |rerun test summary|Hypothesis "
    r"|.*(?:Interrupt|Exit|stopping after)"
)
_COLLECTED = re.compile(r"(?:collected|workers? \[) ?(\d{1,9}) items?(?:.{0,60} / (\d{1,9}) selected)?")
QUIET_PROGRESS = re.compile(r"\n[.FEsxXRu,-]++ ++\[ *\d+%\]")

SUMMARY = "short test summary info"
FAILURE_SECTIONS = ("ERRORS", "FAILURES")
EXPECTED = ("PASSES", "XFAILURES", "XPASSES", "RERUNS")  # sections on tests that did not fail
_OPENING = ""
_DEPTH_CHANGES: dict[str | None, int] = {"start": 1, "counts": -1, "sugar": -1}
_MAX_INNER_LANDMARKS = 200


_OUTCOMES = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN"
_PERCENT = r"\[ *\d++(?:%|/\d++)\]"
_PROGRESS_LINE = re.compile(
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
_HEADER_END = re.compile(r"(?:collected \d+ items?|\d+ workers? \[\d+ items?\]|gw0 \[\d+\]).*")
_CHATTER = re.compile(
    r"^(?:scheduling tests via|bringing up nodes|run-last-failure:|Running \d+ items|-+ live log ).*\n?", re.M
)
_FILE_FIRST = re.compile(r"\n++[^\s:]++(?<=\.py)\s")
_WORDS = {".": "passed", "F": "failed", "E": "errors", "s": "skipped", "x": "xfailed", "X": "xpassed"}
_VERBOSE_MARKS = {"PASSED": ".", "FAILED": "F", "ERROR": "E", "SKIPPED": "s", "XFAIL": "x", "XPASS": "X"}


@attrs.define
class FailureEntry:
    """One failure's report: its traceback from `start` to `captured`, then its output up to `end`."""

    title: str
    start: int
    is_certain: bool
    captured: int = 0
    end: int = 0


@attrs.define
class PytestSection:
    title: str
    start: int
    end: int = 0


@attrs.define
class PytestSession:
    """One run of pytest. Its first section is untitled, and holds the header and the progress lines."""

    start: int
    has_banner: bool
    sections: list[PytestSection]
    entries: list[FailureEntry] = attrs.Factory(list)
    stops: list[PytestSection] = attrs.Factory(list)
    counts: dict[str, int] | None = None
    end: int = 0

    def selected(self, text: str) -> int | None:
        """How many tests were to run."""
        if self.has_banner and (found := _COLLECTED.search(text, self.start, self.start + 4000)):
            return int(found[2] or found[1])
        return None

    def agrees_with(self, counts: dict[str, int], text: str) -> bool:
        """Whether `counts` could be this session's, by the failures it has shown or the tests it selected."""
        bad = bad_count(counts)
        if certain := sum(entry.is_certain for entry in self.entries):
            return certain <= bad <= len(self.entries)
        ran = sum(counts.get(word, 0) for word in ("passed", "skipped", "xfailed", "xpassed"))
        selected = self.selected(text)
        if selected is None or self.stops:
            return True
        return counts.get("passed", 0) + counts.get("failed", 0) <= selected <= ran + bad


def bad_count(counts: dict[str, int]) -> int:
    return sum(counts.get(word, 0) for word in ("failed", "error", "errors"))


def sessions(text: str) -> Iterator[PytestSession]:
    """Each session in turn. One without a banner starts where the last one ended."""
    landmarks = list(_LANDMARK.finditer(text))
    reader = _SessionReader(text, landmarks)
    while reader.index < len(landmarks):
        if session := reader.next_session():
            yield session
    is_crash = text.find("Fatal Python error", reader.position) >= 0 and "_pytest" in text
    if is_crash or QUIET_PROGRESS.search(text, reader.position):
        yield PytestSession(
            reader.position, False, [PytestSection(_OPENING, reader.position, len(text))], end=len(text)
        )


def _depth_change(mark: re.Match[str]) -> int:
    return _DEPTH_CHANGES.get(mark.lastgroup, 0)


class _SessionReader:
    def __init__(self, text: str, landmarks: list[re.Match[str]]) -> None:
        self.index = 0
        self.position = 0
        self._text = text
        self._landmarks = landmarks
        ends = [index for index, mark in enumerate(landmarks) if mark.lastgroup in ("counts", "sugar")]
        self._last_counts = max(ends, default=-1)
        # From each landmark on, how many more sessions end than start.
        self._spare_ends = list(accumulate(-_depth_change(mark) for mark in reversed(landmarks)))[::-1]
        self._open: FailureEntry | None = None
        self._in_capture = False
        self._width = 0

    def next_session(self) -> PytestSession | None:
        first = self._landmarks[self.index]
        has_banner = first.lastgroup == "start"
        if has_banner and QUIET_PROGRESS.search(self._text, self.position, first.start()):
            has_banner = False
        start = body = self.position
        if has_banner:
            start, body = first.span()
            self.index += 1
        session = PytestSession(start, has_banner, [PytestSection(_OPENING, body)])
        self._open, self._in_capture, self._width = None, False, 0
        end = self._read(session)
        self._close(end)
        session.sections[-1].end = end
        session.end = session.end or end
        if not (has_banner or session.counts is not None or self._shows_pytest(session)):
            return None  # another program's ruled lines
        self.position = session.end
        return session

    def _shows_pytest(self, session: PytestSession) -> bool:
        titles = {section.title for section in session.sections}
        has_failures = session.entries and titles.intersection(FAILURE_SECTIONS)
        return bool(
            has_failures or SUMMARY in titles or QUIET_PROGRESS.search(self._text, session.start, session.end)
        )

    def _read(self, session: PytestSession) -> int:
        """Takes in landmarks up to the session's last, and returns where its last section ends."""
        while self.index < len(self._landmarks):
            mark = self._landmarks[self.index]
            kind = mark.lastgroup
            if self._skip_inline_session(session, mark):
                continue
            if kind == "entry":
                self._entry(session, mark)
            elif kind == "captured":
                self._in_capture = True
                if self._open and not self._open.captured:
                    self._open.captured = mark.start()
            elif kind == "start" or (kind == "section" and self._repeats(session, mark["section"])):
                if not self._skip_inner_session(session, started=0):
                    return mark.start()
            elif kind in ("section", "stop"):
                self._section(session, mark)
            elif self._ends(session, mark):
                self.index += 1
                session.counts, session.end = counts_in(mark[kind or 0]), mark.end()
                if " collected" in mark[0]:
                    session.counts["collected"] = 1
                return mark.start()
            self.index += 1
        return len(self._text)

    def _close(self, end: int) -> None:
        if self._open:
            self._open.end = end
        self._open = None

    def _entry(self, session: PytestSession, mark: re.Match[str]) -> None:
        section = session.sections[-1].title
        if section != _OPENING and section not in FAILURE_SECTIONS:
            return
        width = mark.end() - mark.start()
        if self._in_capture and width < self._width - 1:
            return
        self._close(mark.start())
        self._open = FailureEntry(mark["entry"], mark.end(), section != _OPENING and not self._in_capture)
        session.entries.append(self._open)
        self._in_capture = False

    def _section(self, session: PytestSession, mark: re.Match[str]) -> None:
        title, width = mark[mark.lastgroup or 0], mark.end() - mark.start()
        is_printed = self._in_capture or session.sections[-1].title == _OPENING
        if is_printed and not _KNOWN_TITLE.match(title):
            return
        self._close(mark.start())
        self._in_capture, self._width = False, width
        session.sections[-1].end = mark.start()
        session.sections.append(PytestSection(title, mark.end()))
        if mark.lastgroup == "stop":
            session.stops.append(session.sections[-1])

    def _repeats(self, session: PytestSession, title: str) -> bool:
        """Whether a section comes out of order, and so belongs to another session that has no banner."""
        if title not in FAILURE_SECTIONS:
            return False
        return any(
            section.title in (title, "FAILURES", "PASSES", SUMMARY) for section in session.sections[:20]
        )

    def _skip_inline_session(self, session: PytestSession, mark: re.Match[str]) -> bool:
        """Moves past a session that a test, under -s, began in the middle of a progress line."""
        if len(session.sections) > 1 or not session.has_banner:
            return False
        since = self._landmarks[self.index - 1].end()
        if self._text.find("= test session starts =", since, mark.start()) < 0:
            return False
        if not self._skip_inner_session(session, started=1):
            return False
        self.index += 1
        return True

    def _skip_inner_session(self, session: PytestSession, *, started: int) -> bool:
        """Moves to the last line of a session that a test printed. False if this one follows a cut one."""
        is_live = len(session.sections) == 1 and session.has_banner
        if not (self._in_capture or (is_live and self._spare_ends[self.index] > started)):
            return False
        depth = 1
        if self._landmarks[self.index].lastgroup == "start":
            depth = started
        for index in range(self.index, min(self._last_counts, self.index + _MAX_INNER_LANDMARKS)):
            depth += _depth_change(self._landmarks[index])
            if depth == 0:
                self.index = index
                return True
        return self._in_capture  # with no end of its own, it is only a line that a test printed

    def _ends(self, session: PytestSession, mark: re.Match[str]) -> bool:
        if mark.lastgroup == "sugar":
            return True
        if session.has_banner and not mark[0].startswith("\n="):
            return False
        title = session.sections[-1].title
        if self.index == self._last_counts or not (self._in_capture or title == _OPENING):
            return True
        if not self._in_capture and self._text.endswith("\n", 0, mark.start()):
            return True
        return session.agrees_with(counts_in(mark["counts"]), self._text)


@attrs.frozen
class ProgressLines:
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

    def failed(self) -> list[tuple[str, str]]:
        return [(outcome, test) for outcome, test in self.named if outcome in ("FAILED", "ERROR")]

    def failing_files(self) -> list[str]:
        return [file for file, marks in self.marks.items() if "F" in marks or "E" in marks]

    def counts(self) -> dict[str, int]:
        marks = Counter("".join(self.marks.values()))
        marks.update(_VERBOSE_MARKS.get(outcome, "") for outcome, _ in self.named)
        return {word: marks[mark] for mark, word in _WORDS.items() if marks[mark]}


def read_progress(text: str, start: int, end: int) -> ProgressLines:
    if header := _HEADER_END.search(text, start, min(end, start + 4000)):
        start = header.end()
    is_verbose = not _FILE_FIRST.match(text, start, end)
    marks: dict[str, list[str]] = {}
    named, printed = [], []
    file = ""
    for line in _PROGRESS_LINE.finditer(text, start, end):
        if line.start() > start:
            printed.append(text[start : line.start()])
        start = line.end()
        if line["test"]:
            named.append((line["outcome"], line["test"].partition(" <- ")[0]))
        elif line["worker_test"]:
            named.append((line["worker_outcome"], line["worker_test"].rstrip()))
        elif line["marks"] is not None:
            file = (line["file"] or file).replace("\\", "/")
            marks.setdefault(file, []).append(line["marks"])
    printed.append(text[start:end])
    joined = {file: "".join(parts) for file, parts in marks.items()}
    return ProgressLines(joined, named, _CHATTER.sub("", "".join(printed)).strip(), is_verbose)
