"""Outlines a source file: finds its bodies, long comments and sections, and folds them.

It works on text that no parser would accept, since a result is often a range of a file or ends in a tool's
own note. So statements are found by their indentation, and in Python by its lexical rules too.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import Literal, NamedTuple

from agentsensors._budget.sources import split_lines
from agentsensors._runs.excerpts import with_gaps

Language = Literal["python", "markdown", "other"]
_Kind = Literal["body", "data", "comment"]

_SUFFIXES: dict[Language, str] = {
    "python": "py pyi pyw pyx",
    "markdown": "md mdx markdown",
    "other": "bash c cc cjs clj cpp cs css cts cu cxx dart erl ex exs fs go gradle groovy h hh hpp hs java "
    "jl js jsx kt kts lua m mjs ml mm mts nim php pl proto ps1 r rb rs scala scss sh sol svelte swift tf ts "
    "tsx vue zig zsh",
}
_LANGUAGES = {f".{suffix}": name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}

# All that lets a Python statement go on past a newline: strings, brackets and a backslash. Comments are
# matched so that the quotes and brackets in them are passed over. A closing quote is optional, so that a
# string that the result cuts short still matches and nothing backtracks.
_PYTHON_TOKEN = re.compile(
    r"""
      \#.*
    | "{3} (?: [^"\\]+ | \\[\s\S] | "(?!"") )* (?:"{3})?
    | '{3} (?: [^'\\]+ | \\[\s\S] | '(?!'') )* (?:'{3})?
    | " (?: [^"\\\n]+ | \\[\s\S] )* "?
    | ' (?: [^'\\\n]+ | \\[\s\S] )* '?
    | \\\r?\n
    | [][(){}\n]
    """,
    re.VERBOSE,
)
_PYTHON_FUNCTION = re.compile(r"\s*(?:async\s+|cp?)?def\s")
_PYTHON_COMMENT = re.compile(r"\s*#")
_DOCSTRING = re.compile(r"""\s*[rRuU]?("{3}|'{3}|"|')""")
# What holds declarations rather than steps. The keyword must come before any bracket or `=`, so that
# `func parse(v interface{}) {` is no interface. Test suites in JavaScript are calls.
_CONTAINER = (
    r"[^(=]*?\b(?:class|interface|struct|enum|union|trait|impl|mod|(?:def)?module|namespace|object|record"
    r"|protocol|extension|extern(?= \S+ \{)|service|message)\b(?![.(,:]| *:?=)"
    r"|\s*(?:(?:import|const|var|type) \(|import\b|use\b|(?:export )?type\b"
    r"|(?:RSpec\.)?(?:describe|context)\b)"
)
_COMMENT = re.compile(r"\s*(?:#(?![\[a-z])|//|/\*|\*(?:\s|/|$)|-- )")
# A line at the margin of its block that does not start a new statement: a brace on a line of its own, the
# end of a parameter list, a label, a directive to the preprocessor, or the mark of a merge conflict.
_GOES_ON = re.compile(r"\s*(?:[{)\]}]|end\b|where\b|\w+:\s*$|#\s*(?:if|el|endif)|[<=>|]{7})")
_CLOSER = r"\s*(?:[)\]}]+[;,]?|end)\s*$"
_DEFINITION = r"\s*(?:(?:async )?def|class|func|fn|function|module|##+) "
# A body that opens inside a call's parentheses, as in `it("adds", () => {` and `t.Run(name, func() {`.
_OPENS_A_CALLBACK = r"(?:=>|\)[^(){}:,]*|\|) ?\{$"
# A return type that is an object, as in `): Promise<{`.
_RETURNS_AN_OBJECT = r"\) ?: ?(?:[\w.]+<)*\{$"
_HEADING = r"#{1,6} "
_LONGEST_SIGNATURE = 40
_DEEPEST = 8
_GAP_LENGTH = 22
_CONFLICT = ("<<<<<<< ", ">>>>>>> ")
# For their size, recorded agents edit short bodies, comments and tables far more often than long bodies.
_SMALL_LINES = {"body": 5, "comment": 12, "data": 12}


class Fold(NamedTuple):
    """Lines that are shown or folded together, by their places in the result.

    Attributes:
        kind: `"body"` of a function or section, `"data"` of a long literal, or `"comment"`.
        head: Where the signature starts. It stays when the block is folded.
        lines: What folding leaves out.
    """

    kind: _Kind
    head: int
    lines: range


class OutlineCut:
    """A source file, or a range of one, as its interface and the bodies that fit, all verbatim."""

    def __init__(self, text: str, language: Language) -> None:
        self._lines = split_lines(text)
        texts = [line.text for line in self._lines]
        blocks = find_blocks(texts, language)
        self.is_recognised = any(block.kind == "body" for block in blocks)
        self.is_numbered = any(line.number for line in self._lines)
        conflicts: list[range] = []
        small: list[range] = []
        self._large: list[range] = []
        for block in blocks:
            whole = range(block.head, block.lines.stop)
            if any(texts[at].startswith(_CONFLICT) for at in whole):
                conflicts.append(whole)
            elif len(block.lines) <= _SMALL_LINES[block.kind]:
                small.append(whole)
            else:
                self._large.append(whole)
        signatures_first = sorted(interface(texts, blocks), key=lambda at: not opens_a_block(texts[at]))
        self._wanted = [*conflicts, *(range(at, at + 1) for at in signatures_first), *small]

    def render(self, size: int) -> str:
        taken: set[int] = set()
        room = self._take(self._wanted, taken, size)
        # Where half of the rest fits, the agent may well be spared a turn. A small sample spares none.
        if 2 * room >= self._length(set(range(len(self._lines))) - taken):
            self._take(self._large, taken, room)
        shown = {at: self._lines[at].raw for at in taken}
        return "\n".join(with_gaps(shown, len(self._lines), self._gap))

    def _take(self, spans: list[range], taken: set[int], room: int) -> int:
        """Add each span that fits, with the marker for any gap that it opens. Returns the room left."""
        for span in spans:
            cost = self._length(set(span) - taken)
            if taken.isdisjoint((span.start - 1, span.start)):
                cost += _GAP_LENGTH
            if cost <= room:
                room -= cost
                taken.update(span)
        return room

    def _length(self, places: Iterable[int]) -> int:
        return sum(len(self._lines[at].raw) + 1 for at in places)

    def _gap(self, places: range) -> str:
        """`read_output` counts the result's lines, which are not the file's if the tool began further on."""
        if self._length(places) <= _GAP_LENGTH:
            return "\n".join(self._lines[at].raw for at in places)
        in_result = f"{places.start + 1}-{places.stop}"
        start, end = self._lines[places[0]].number, self._lines[places[-1]].number
        if not (start and end) or f"{start}-{end}" == in_result:
            return f"[lines {in_result} cut]"
        return f"[lines {start}-{end} cut: {in_result} of the output]"


def language_of(path: str) -> Language | None:
    """How a file's blocks are found, or `None` if it is not source."""
    return _LANGUAGES.get(PurePath(path).suffix.lower())


def find_blocks(lines: Sequence[str], language: Language) -> list[Fold]:
    """The blocks in `lines`, in order. None overlaps another, and every other line is interface."""
    if language == "markdown":
        blocks = _sections(lines)
    else:
        blocks = _Code(lines, language == "python").blocks(range(len(lines)), 0)
    return [block for block in blocks if block.lines]


def interface(lines: Sequence[str], blocks: Iterable[Fold]) -> list[int]:
    """The places of the lines that are left when every block is folded, blank ones aside."""
    folded = {at for block in blocks for at in block.lines}
    return [at for at, line in enumerate(lines) if at not in folded and line.strip()]


def opens_a_block(line: str) -> bool:
    """Whether a line of the interface is a signature or a heading, not an import, a field or a comment."""
    return line.rstrip().endswith((":", "{", "(")) or bool(re.match(_DEFINITION, line))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _sections(lines: Sequence[str]) -> Iterator[Fold]:
    headings, in_fence = [], False
    for at, line in enumerate(lines):
        in_fence ^= line.startswith(("```", "~~~"))
        if not in_fence and re.match(_HEADING, line):
            headings.append(at)
    for head, stop in pairwise([*headings, len(lines)]):
        yield Fold("body", head, range(head + 1, stop))


def _continued_in_python(lines: Sequence[str]) -> Iterator[int]:
    """The lines that do not start a logical line."""
    start = at = depth = 0
    for token in _PYTHON_TOKEN.findall("\n".join(lines) + "\n"):
        at += token.count("\n")
        # A range of a file may start inside brackets, and so close more than it opens.
        if token in "([{":
            depth += 1
        elif token in ")]}":
            depth = max(depth - 1, 0)
        # No definition starts inside brackets, so one that is left open must not swallow the file.
        if token == "\n" and (depth == 0 or at == len(lines) or _PYTHON_FUNCTION.match(lines[at])):
            yield from range(start + 1, at)
            start, depth = at, 0


def _continued_elsewhere(lines: Sequence[str]) -> Iterator[int]:
    """The lines that start no statement at any margin, such as those of a raw string or a template."""
    in_string = False
    for at, line in enumerate(lines):
        if in_string or _GOES_ON.match(line):
            yield at
        if line.count("`") % 2 and (in_string or not re.search(r"""//|^\s*[*#]|["']`|`["']""", line)):
            in_string = not in_string


class _Code:
    """Source in which a statement is a line at the margin, with the deeper and continued lines under it."""

    def __init__(self, lines: Sequence[str], is_python: bool) -> None:
        self._lines = lines
        self._is_python = is_python
        self._comment = _PYTHON_COMMENT if is_python else _COMMENT
        self._continued = set(_continued_in_python(lines) if is_python else _continued_elsewhere(lines))

    def blocks(self, span: range, depth: int) -> Iterator[Fold]:
        done = span.start
        for statement in self._statements(span):
            yield from self._comments(range(done, statement.start))
            done = statement.stop
            kind, inside = self._inside_python(statement) if self._is_python else self._inside(statement)
            if kind:
                yield Fold(kind, statement.start, inside)
            elif depth < _DEEPEST:
                yield from self.blocks(inside, depth + 1)
        yield from self._comments(range(done, span.stop))

    def _statements(self, span: range) -> list[range]:
        """A comment may stand at any margin, so it neither starts nor ends one."""
        statements: list[range] = []
        margin = 0
        for at in span:
            line = self._lines[at]
            if statements and line.strip() and (at in self._continued or _indent(line) > margin):
                statements[-1] = range(statements[-1].start, at + 1)
            elif line.strip() and not self._comment.match(line):
                statements.append(range(at, at + 1))
                margin = _indent(line)
        return statements

    def _after_summary(self, comment: Sequence[int]) -> int:
        """The place after the first line of a comment or docstring that has words in it."""
        return next((at + 1 for at in comment if re.search(r"\w\w", self._lines[at])), comment[-1] + 1)

    def _comments(self, between: range) -> Iterator[Fold]:
        for is_comment, group in groupby(between, lambda at: bool(self._lines[at].strip())):
            if is_comment:
                places = list(group)
                yield Fold("comment", places[0], range(self._after_summary(places), places[-1] + 1))

    def _inside(self, statement: range) -> tuple[_Kind | None, range]:
        """The kind of a statement's block, or `None` if it holds further declarations; and its lines."""
        first = self._lines[statement.start]
        inside = range(_after_signature(self._lines, statement), statement.stop)
        if re.match(_CONTAINER, first):
            return None, inside[:-1] if re.match(_CLOSER, self._lines[statement[-1]]) else inside
        if "=" in first.partition("(")[0] and not re.search(r"=>|\bfunc(?:tion)?\b", first):
            return "data", inside
        return "body", inside

    def _inside_python(self, statement: range) -> tuple[_Kind | None, range]:
        first, stop = self._lines[statement.start], statement.stop
        body = range(next((at for at in statement[1:] if at not in self._continued), stop), stop)
        if _DOCSTRING.match(first):
            return "comment", range(self._after_summary(statement), stop)
        if _PYTHON_FUNCTION.match(first):
            if body and _DOCSTRING.match(self._lines[body.start]):
                return "body", range(self._after_summary(body), stop)
            return "body", body
        if body or first.lstrip().startswith(("class ", "from ", "import ", "@")):
            return None, body
        return "data", statement[1:-1]


def _after_signature(lines: Sequence[str], statement: range) -> int:
    """The place after the line that opens a body. Parameters may take several lines, and hold braces."""
    parentheses = 0
    in_return_type = False
    for at in statement[:-1][:_LONGEST_SIGNATURE]:
        line = lines[at].rstrip()
        parentheses += line.count("(") - line.count(")")
        if re.search(_RETURNS_AN_OBJECT, line):
            in_return_type = True
        elif in_return_type:
            if _indent(line) <= _indent(lines[statement.start]):
                return at + 1
        elif re.search(_OPENS_A_CALLBACK, line) or (parentheses <= 0 and lines[at + 1].strip() != "{"):
            return at + 1
    return statement.start + 1
