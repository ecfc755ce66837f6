"""Outlines a source file: finds its bodies, long comments and sections, and folds them.

It works on text that no parser would accept, since a result is often a range of a file or ends in a tool's
own note. Python's statements are found by its lexical rules, and other languages' by indentation.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import Literal

import attrs

from agentsensors._budget.sources import split_lines

Language = Literal["python", "markdown", "other"]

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
_DOCSTRING = re.compile(r"""\s*[rRuU]?("{3}|'{3}|"|')""")
# What holds declarations rather than steps. The keyword must come before any bracket or `=`, so that
# `func parse(v interface{}) {` is no interface. Test suites in JavaScript are calls.
_CONTAINER = re.compile(
    r"[^(=]*?\b(?:class|interface|struct|enum|union|trait|impl|mod|(?:def)?module|namespace|object|record"
    r"|protocol|extension|extern(?= \S+ \{)|service|message)\b(?![.(,:]| *:?=)"
    r"|\s*(?:(?:import|const|var|type) \(|import\b|use\b|(?:export )?type\b"
    r"|(?:RSpec\.)?(?:describe|context)\b)"
)
_COMMENT = re.compile(r"\s*(?:#(?![\[a-z])|//|/\*|\*(?:\s|/|$)|-- )")
# A line at the margin of its block that does not start a new statement: a brace on a line of its own, the
# end of a parameter list, a label, a directive to the preprocessor, or the mark of a merge conflict.
_GOES_ON = re.compile(r"\s*(?:[{)\]}]|end\b|where\b|\w+:\s*$|#\s*(?:if|el|endif)|[<=>|]{7})")
_CLOSER = re.compile(r"\s*(?:[)\]}]+[;,]?|end)\s*$")
_DEFINITION = re.compile(r"\s*(?:(?:async )?def|class|func|fn|function|module|##+) ")
# A body that opens inside a call's parentheses, as in `it("adds", () => {` and `t.Run(name, func() {`.
_OPENS_A_CALLBACK = re.compile(r"(?:=>|\)[^(){}:,]*|\|) ?\{$")
# A return type that is an object, as in `): Promise<{`.
_RETURNS_AN_OBJECT = re.compile(r"\) ?: ?(?:[\w.]+<)*\{$")
_HEADING = re.compile(r"#{1,6} ")
_LONGEST_SIGNATURE = 40
_DEEPEST = 8
_GAP_LENGTH = 22
_CONFLICT = ("<<<<<<< ", ">>>>>>> ")
# For their size, recorded agents edit short bodies, comments and tables far more often than long bodies.
_SMALL_LINES = {"body": 5, "comment": 12, "data": 12}


@attrs.frozen
class Fold:
    """Lines that are shown or folded together, by their places in the result.

    Attributes:
        kind: `"body"` of a function or section, `"data"` of a long literal, or `"comment"`.
        head: Where the signature starts. It stays when the block is folded.
        lines: What folding leaves out.
    """

    kind: Literal["body", "data", "comment"]
    head: int
    lines: range


class OutlineCut:
    """A source file, or a range of one, as its interface and the bodies that fit, all verbatim."""

    def __init__(self, text: str, language: Language) -> None:
        self._lines = split_lines(text)
        texts = [line.text for line in self._lines]
        blocks = find_blocks(texts, language)
        self.is_recognised = any(block.kind == "body" for block in blocks)
        self.is_numbered = any(line.number is not None for line in self._lines)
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

    def render(self, size: int) -> tuple[str, int]:
        taken: set[int] = set()
        room = self._take(self._wanted, taken, size)
        # Where half of the rest fits, the agent may well be spared a turn. A small sample spares none.
        if 2 * room >= self._length(set(range(len(self._lines))) - taken):
            self._take(self._large, taken, room)
        shown: list[str] = []
        kept = 0
        for is_taken, run in groupby(range(len(self._lines)), taken.__contains__):
            places = list(run)
            if is_taken or self._length(places) <= _GAP_LENGTH:
                shown += [self._lines[at].raw for at in places]
                kept += self._length(places)
            else:
                shown.append(self._gap(places[0], places[-1]))
        return "\n".join(shown), kept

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

    def _gap(self, first: int, last: int) -> str:
        """`read_output` counts the result's lines, which are not the file's if the tool began further on."""
        in_result = f"{first + 1}-{last + 1}"
        start, end = self._lines[first].number, self._lines[last].number
        if start is None or end is None or f"{start}-{end}" == in_result:
            return f"[lines {in_result} cut]"
        return f"[lines {start}-{end} cut: {in_result} of the output]"


def language_of(path: str) -> Language | None:
    """How a file's blocks are found, or `None` if it is not source."""
    return _LANGUAGES.get(PurePath(path).suffix.lower())


def find_blocks(lines: Sequence[str], language: Language) -> list[Fold]:
    """The blocks in `lines`, in order. None overlaps another, and every other line is interface."""
    if language == "markdown":
        blocks = _sections(lines)
    elif language == "python":
        blocks = _python_blocks(lines)
    else:
        blocks = _indented_blocks(lines, range(len(lines)), 0)
    return [block for block in blocks if block.lines]


def interface(lines: Sequence[str], blocks: Iterable[Fold]) -> list[int]:
    """The places of the lines that are left when every block is folded, blank ones aside."""
    folded = {at for block in blocks for at in block.lines}
    return [at for at, line in enumerate(lines) if at not in folded and line.strip()]


def opens_a_block(line: str) -> bool:
    """Whether a line of the interface is a signature or a heading, not an import, a field or a comment."""
    return line.rstrip().endswith((":", "{", "(")) or bool(_DEFINITION.match(line))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _trimmed(lines: Sequence[str], start: int, stop: int) -> range:
    while stop > start and not lines[stop - 1].strip():
        stop -= 1
    return range(start, stop)


def _after_summary(lines: Sequence[str], comment: range) -> int:
    """The place after the first line of a comment or docstring that has words in it."""
    return next((at + 1 for at in comment if re.search(r"\w\w", lines[at])), comment.stop)


def _sections(lines: Sequence[str]) -> Iterator[Fold]:
    headings, in_fence = [], False
    for at, line in enumerate(lines):
        in_fence ^= line.startswith(("```", "~~~"))
        if not in_fence and _HEADING.match(line):
            headings.append(at)
    for head, stop in pairwise([*headings, len(lines)]):
        yield Fold("body", head, _trimmed(lines, head + 1, stop))


def _python_statements(lines: Sequence[str]) -> Iterator[range]:
    """Each logical line that is not blank."""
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
            if lines[start].strip():
                yield range(start, at)
            start, depth = at, 0


def _python_blocks(lines: Sequence[str]) -> Iterator[Fold]:
    statements = list(_python_statements(lines))
    at = 0
    while at < len(statements):
        statement, first = statements[at], lines[statements[at].start]
        at += 1
        if _PYTHON_FUNCTION.match(first):
            start = stop = statement.stop
            if at < len(statements) and _DOCSTRING.match(lines[statements[at].start]):
                start = _after_summary(lines, statements[at])
            while at < len(statements):
                line = lines[statements[at].start]
                if _indent(line) > _indent(first):
                    stop = statements[at].stop
                elif not _is_python_comment(line):  # a comment may stand at any margin
                    break
                at += 1
            while statements[at - 1].start >= stop:  # those after the body belong to what follows
                at -= 1
            yield Fold("body", statement.start, range(start, stop))
        elif _is_python_comment(first):
            stop = statement.stop
            while at < len(statements) and statements[at].start == stop and _is_python_comment(lines[stop]):
                stop, at = stop + 1, at + 1
            yield _comment(lines, range(statement.start, stop))
        elif _DOCSTRING.match(first):
            yield _comment(lines, statement)
        elif not first.lstrip().startswith(("class ", "from ", "import ", "@")):
            yield Fold("data", statement.start, statement[1:-1])


def _is_python_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _comment(lines: Sequence[str], span: range) -> Fold:
    return Fold("comment", span.start, range(_after_summary(lines, span), span.stop))


def _indented_statements(lines: Sequence[str], span: range) -> Iterator[range]:
    """Each line at the margin, with the deeper lines under it and what closes them."""
    start, margin, in_string = None, 0, False
    for at in span:
        line = lines[at]
        is_inside = in_string or not line.strip() or (start is not None and _goes_on(line, margin))
        if not is_inside or (start is not None and line.strip() and _COMMENT.match(lines[start])):
            if start is not None:
                yield _trimmed(lines, start, at)
            start, margin = at, _indent(line)
        # The lines of a raw string in Go or a template in JavaScript stand at any margin.
        if line.count("`") % 2 and (in_string or not re.search(r"""//|^\s*[*#]|["']`|`["']""", line)):
            in_string = not in_string
    if start is not None:
        yield _trimmed(lines, start, span.stop)


def _goes_on(line: str, margin: int) -> bool:
    return _indent(line) > margin or bool(_GOES_ON.match(line))


def _indented_blocks(lines: Sequence[str], span: range, depth: int) -> Iterator[Fold]:
    statements = _indented_statements(lines, span)
    for is_comment, group in groupby(statements, lambda one: bool(_COMMENT.match(lines[one.start]))):
        if is_comment:
            comments = list(group)
            yield _comment(lines, range(comments[0].start, comments[-1].stop))
            continue
        for statement in group:
            first = lines[statement.start]
            inside = range(_after_signature(lines, statement), statement.stop)
            if _CONTAINER.match(first) and depth < _DEEPEST:
                if _CLOSER.match(lines[statement.stop - 1]):
                    inside = inside[:-1]
                yield from _indented_blocks(lines, inside, depth + 1)
            elif "=" in first.partition("(")[0] and not re.search(r"=>|\bfunc(?:tion)?\b", first):
                yield Fold("data", statement.start, inside)
            else:
                yield Fold("body", statement.start, inside)


def _after_signature(lines: Sequence[str], statement: range) -> int:
    """The place after the line that opens a body. Parameters may take several lines, and hold braces."""
    parentheses = 0
    in_return_type = False
    for at in statement[:-1][:_LONGEST_SIGNATURE]:
        line = lines[at].rstrip()
        parentheses += line.count("(") - line.count(")")
        if _RETURNS_AN_OBJECT.search(line):
            in_return_type = True
        elif in_return_type:
            if _indent(line) <= _indent(lines[statement.start]):
                return at + 1
        elif _OPENS_A_CALLBACK.search(line) or (parentheses <= 0 and lines[at + 1].strip() != "{"):
            return at + 1
    return statement.start + 1
