"""Picks the source that a model would read next after a failing run, and prints it with line numbers."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from agentsensors._clusterer.cluster import Cluster
from agentsensors._clusterer.edits import is_hidden
from agentsensors._clusterer.groups import in_turn
from agentsensors._clusterer.report.text import Stack, distinct_failures
from agentsensors._source.files import MAX_FILE_BYTES, Files, decode_source, is_test_path
from agentsensors._source.outline import Definition, outline_of
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.wording import clip, listed

_MAX_PLACES = 40
_LINE_LENGTH = 240
_AROUND = 8
"""Lines on each side of a place that lies in no Python function."""
_SUSPECT_LINES, _OTHER_LINES, _CONSTANT_LINES = 70, 30, 8
_LONG_DOCSTRING = re.compile(r'^ *r?"""(?:(?!""").)*\n((?:(?!.*""").*\n){4,}).*"""', re.MULTILINE)


class Wanted(NamedTuple):
    """A line to show, with up to `length` lines of its function."""

    file: str
    line: int
    length: int


class Snippet(NamedTuple):
    """Lines of a file by their numbers. `name` is that of their function, or else the file's."""

    file: str
    name: str
    lines: dict[int, str]

    @property
    def key(self) -> int:
        """The same for as long as the code is, wherever an edit above it moves it."""
        return zlib.crc32("\n".join([self.file, *self.lines.values()]).encode(errors="replace"))


def wanted_places(clusters: Sequence[Cluster], stack: Stack) -> list[Wanted]:
    """The most useful first. The clusters take turns, so that each has its best places shown."""
    by_size = sorted(clusters, key=lambda one: (one.confidence == "guess", -len(one.failures)))
    places = in_turn(_places_of(cluster, stack) for cluster in by_size[:_MAX_PLACES])
    return list(dict.fromkeys(places))[:_MAX_PLACES]


def _places_of(cluster: Cluster, stack: Stack) -> list[Wanted]:
    suspects = [Wanted(one.file, one.line, _SUSPECT_LINES) for one in cluster.locations]
    raising, tests = [], []
    for alike in distinct_failures(cluster.failures)[:3]:
        frames = [Wanted(one.file, one.line, _OTHER_LINES) for one in stack(alike[0])]
        raising += [one for one in frames if not is_test_path(one.file)][-1:]
        tests += [one for one in frames if is_test_path(one.file)][:1]
    others = suspects[1:2] if cluster.confidence == "likely" else suspects[1:4]
    if raising:  # an error in the source seldom needs its test to be understood
        return [*suspects[:1], *raising[:1], *others[:1], *raising[1:], *tests[:1], *others[1:]]
    return [*suspects[:1], *tests[:1], *others]


class SnippetReader:
    """Reads the code around places in the project.

    Args:
        redact: Every file passes through it whole, before any line is picked or clipped.
    """

    def __init__(self, files: Files, redact: Callable[[str], str]) -> None:
        self._files = files
        self._redact = redact
        self._read: dict[str, tuple[str, list[str]]] = {}

    def snippets(self, places: Iterable[Wanted]) -> Iterator[Snippet]:
        for file, line, length in places:
            text, lines = self._text(file)
            if not (text and 0 < line <= len(lines)):
                continue
            name, numbers = file, list(range(max(line - _AROUND, 1), min(line + _AROUND, len(lines)) + 1))
            if file.endswith(".py") and (definition := outline_of(file, text).at(line)):
                name, numbers = definition.name, _lines_of(definition, text, line, length)
            yield Snippet(file, name, {n: clip(lines[n - 1], _LINE_LENGTH) for n in sorted(numbers)})

    def _text(self, file: str) -> tuple[str, list[str]]:
        """A file's text, and its lines as they may be shown."""
        if file not in self._read:
            text = ""
            if not is_hidden(file) and self._files.has(file):
                data = self._files.workspace.read([file], limit=MAX_FILE_BYTES).get(file, b"")
                if b"\0" not in data:
                    text = decode_source(data).removesuffix("\n")
            lines, redacted = text.split("\n"), self._redact(text).split("\n")
            if len(redacted) != len(
                lines
            ):  # a secret of several lines is gone, and the numbers must stay true
                kept = set(redacted)
                redacted = [line if line in kept else "[redacted]" for line in lines]
            self._read[file] = text, redacted
        return self._read[file]


def _lines_of(definition: Definition, text: str, line: int, length: int) -> list[int]:
    """Up to `length` lines of a definition, its class's header, and the short constants that it names."""
    lines = text.split("\n")
    numbers = set(range(definition.start, definition.end + 1))
    body = "\n".join(lines[definition.start - 1 : definition.end])
    for docstring in _LONG_DOCSTRING.finditer(body):
        first = definition.start + body.count("\n", 0, docstring.start(1))
        numbers -= set(range(first, first + docstring[1].count("\n")))
    # The lines before a failing one tell more than those after it.
    nearest = sorted(numbers, key=lambda number: max(line - number, 2 * (number - line)))
    numbers = {line, definition.line, *nearest[:length]}
    names = set(re.findall(r"(?<![\w.])\w+", "\n".join(lines[number - 1] for number in numbers)))
    for name, (*_, constant) in outline_of(definition.file, text).module.members.items():
        if name in names and constant.kind == "variable" and constant.end - constant.start < _CONSTANT_LINES:
            numbers.update(range(constant.start, constant.end + 1))
    if definition.parent:
        numbers.add(definition.parent.line)
    return list(numbers)


def within(snippets: Iterable[Snippet], tokens: int) -> list[Snippet]:
    """The snippets that fit in so many tokens together. A short one may follow one that was too long."""
    chosen: list[Snippet] = []
    for snippet in snippets:
        if estimate_tokens(listing([*chosen, snippet], [])) <= tokens:
            chosen.append(snippet)
    return chosen


def by_file(snippets: Iterable[Snippet]) -> dict[str, dict[int, str]]:
    files: dict[str, dict[int, str]] = defaultdict(dict)
    for snippet in snippets:
        files[snippet.file] |= snippet.lines
    return {file: dict(sorted(lines.items())) for file, lines in files.items()}


def listing(snippets: Iterable[Snippet], unchanged: Iterable[Snippet]) -> str:
    """Each file's lines in order, behind their numbers and a tab, and the names of what is not repeated."""
    rows = []
    for file, lines in by_file(snippets).items():
        rows.append(f"==> {file} <==")
        for number, line in lines.items():
            rows.append(f"{number}\t{line}")
            if number + 1 not in lines and number < max(lines):
                rows.append("…")
    if rows:
        rows.insert(0, "Current source, to edit from:")
    if names := dict.fromkeys(snippet.name for snippet in unchanged):
        rows.append(f"Shown before and unchanged: {listed(names)}.")
    return "\n".join(rows)
