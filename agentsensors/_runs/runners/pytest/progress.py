"""Reads what pytest prints while tests run: outcome characters, verbose lines, and tests' own output."""

import re
from collections import Counter

import attrs

_OUTCOMES = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN"
_PERCENT = r"\[ *\d++(?:%|/\d++)\]"
_LINE = re.compile(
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


@attrs.frozen
class Progress:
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


def read_progress(text: str, start: int, end: int) -> Progress:
    if header := _HEADER_END.search(text, start, min(end, start + 4000)):
        start = header.end()
    is_verbose = not _FILE_FIRST.match(text, start, end)
    marks: dict[str, list[str]] = {}
    named, printed = [], []
    file = ""
    for line in _LINE.finditer(text, start, end):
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
    return Progress(joined, named, _CHATTER.sub("", "".join(printed)).strip(), is_verbose)
