"""Finds the parts of a source file that an outline may fold: bodies, long comments and sections.

It works on text that no parser would accept, since a result is often a range of a file or ends in a tool's
own note. Python's statements are found by its lexical rules, and other languages' by indentation.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import Literal

import attrs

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
_HEADING = re.compile(r"#{1,6} ")
_LONGEST_SIGNATURE = 12
_DEEPEST = 8


@attrs.frozen
class Block:
    """Lines that are shown or folded together, by their places in the result.

    Attributes:
        kind: `"body"` of a function or section, `"data"` of a long literal, or `"comment"`.
        head: Where the signature starts. It stays when the block is folded.
        lines: What folding leaves out.
    """

    kind: Literal["body", "data", "comment"]
    head: int
    lines: range


def language_of(path: str) -> Language | None:
    """How a file's blocks are found, or `None` if it is not source."""
    return _LANGUAGES.get(PurePath(path).suffix.lower())


def find_blocks(lines: Sequence[str], language: Language) -> list[Block]:
    """The blocks in `lines`, in order. None overlaps another, and every other line is interface."""
    if language == "markdown":
        blocks = _sections(lines)
    elif language == "python":
        blocks = _python_blocks(lines)
    else:
        blocks = _indented_blocks(lines, range(len(lines)), 0)
    return [block for block in blocks if block.lines]


def interface(lines: Sequence[str], blocks: Iterable[Block]) -> list[int]:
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


def _sections(lines: Sequence[str]) -> Iterator[Block]:
    headings, in_fence = [], False
    for at, line in enumerate(lines):
        in_fence ^= line.startswith(("```", "~~~"))
        if not in_fence and _HEADING.match(line):
            headings.append(at)
    for head, stop in pairwise([*headings, len(lines)]):
        yield Block("body", head, _trimmed(lines, head + 1, stop))


def _python_statements(lines: Sequence[str]) -> Iterator[range]:
    """Each logical line that is not blank."""
    start = at = depth = 0
    for token in _PYTHON_TOKEN.findall("\n".join(lines) + "\n"):
        at += token.count("\n")
        # A range of a file may start inside brackets, and so close more than it opens.
        depth = max(depth + (token in "([{") - (token in ")]}"), 0)
        # No definition starts inside brackets, so one that is left open must not swallow the file.
        if token == "\n" and (depth == 0 or at == len(lines) or _PYTHON_FUNCTION.match(lines[at])):
            if lines[start].strip():
                yield range(start, at)
            start, depth = at, 0


def _python_blocks(lines: Sequence[str]) -> Iterator[Block]:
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
            yield Block("body", statement.start, range(start, stop))
        elif _is_python_comment(first):
            stop = statement.stop
            while at < len(statements) and statements[at].start == stop and _is_python_comment(lines[stop]):
                stop, at = stop + 1, at + 1
            yield _comment(lines, range(statement.start, stop))
        elif _DOCSTRING.match(first):
            yield _comment(lines, statement)
        elif not first.lstrip().startswith(("class ", "from ", "import ", "@")):
            yield Block("data", statement.start, statement[1:-1])


def _is_python_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _comment(lines: Sequence[str], span: range) -> Block:
    return Block("comment", span.start, range(_after_summary(lines, span), span.stop))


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


def _indented_blocks(lines: Sequence[str], span: range, depth: int) -> Iterator[Block]:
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
                is_closed = _CLOSER.match(lines[statement.stop - 1])
                yield from _indented_blocks(lines, inside[:-1] if is_closed else inside, depth + 1)
            else:
                is_data = "=" in first.partition("(")[0] and not re.search(r"=>|\bfunc(?:tion)?\b", first)
                yield Block("data" if is_data else "body", statement.start, inside)


def _after_signature(lines: Sequence[str], statement: range) -> int:
    """The place after the line that opens a body. Parameters may take several lines."""
    depth = 0
    for at in statement[:_LONGEST_SIGNATURE]:
        line = lines[at].rstrip()
        depth += line.count("(") - line.count(")")
        brace_follows = at + 1 < statement.stop and lines[at + 1].strip() == "{"
        if line.endswith("{") or (depth <= 0 and not brace_follows):
            return at + 1 if at + 1 < statement.stop or at == statement.start else statement.start + 1
    return statement.start + 1
