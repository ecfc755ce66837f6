"""Cuts a file into definitions with `ast`, which is seven times faster than libcst.

libcst then parses only the definitions that a question reaches.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, TypeAlias

import attrs

from agentsensors._source.guard import parse_ast
from agentsensors._text.syntax import on_deep_stack

_Scope: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_BLOCK_START = re.compile(r"(?:def|async def|class|import|from) |@")
_MENTION = re.compile(r"\b(?:(?:(?<=\.)|(?<=def ))\w++|\w++(?= ?[=:]))")
_OVERLOAD = re.compile(r"@(?:\w+\.)?overload\b")


@attrs.frozen(eq=False, repr=False)
class Definition:
    """A function, a class, or a statement that sets a module's variable.

    Attributes:
        name: Qualified within its file, as `Class.method` or `outer.inner`.
        line: Where its `def`, `class` or statement stands.
        start: Its first line, decorators included.
        source: Its own code, line for line, without its docstring or the definitions nested in it.
        decorators: The text of its decorators.
        members: The definitions nested in it, by name. A name may be defined more than once.
    """

    kind: Literal["function", "class", "variable"]
    file: str
    name: str
    line: int
    start: int
    end: int
    source: str
    decorators: str = ""
    parent: "Definition | None" = None
    members: "dict[str, list[Definition]]" = attrs.Factory(dict)

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def owner(self) -> "Definition | None":
        """The class whose `self` it sees."""
        scope = self.parent
        while scope and scope.kind != "class":
            scope = scope.parent
        return scope

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name} {self.file}:{self.line}>"


@attrs.frozen(eq=False)
class Outline:
    """A file's definitions.

    Attributes:
        members: Its top-level definitions, by name.
        definitions: All of them, each before those nested in it.
        imports: The text of each import statement outside a function or class.
    """

    members: dict[str, list[Definition]] = attrs.Factory(dict)
    definitions: list[Definition] = attrs.Factory(list)
    imports: list[str] = attrs.Factory(list)

    def at(self, line: int) -> Definition | None:
        """The innermost definition that holds a line."""
        return next((one for one in reversed(self.definitions) if one.start <= line <= one.end), None)


@lru_cache(maxsize=512)
@on_deep_stack
def outline_of(file: str, text: str) -> Outline:
    """The outline of a file's text. What does not parse is left out, and the rest is kept."""
    outline = Outline()
    lines = text.split("\n")
    tree = parse_ast(text)
    for statement in own_statements(tree.body if tree else _parsable_blocks(lines)):
        if isinstance(statement, _Scope):
            _add_scope(outline, file, lines, statement, None)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            outline.imports.append(_segment(lines, statement))
        else:
            line, end = statement.lineno, _end(statement)
            for name in _changed_names(statement):
                variable = Definition("variable", file, name, line, line, end, _segment(lines, statement))
                outline.members.setdefault(name, []).append(variable)
                outline.definitions.append(variable)
    return outline


def mentions_in(text: str) -> Counter[str]:
    """How often some source defines each name, assigns it, or uses it as an attribute."""
    return Counter(_MENTION.findall(text))


mentions_in_file = lru_cache(maxsize=512)(mentions_in)


def own_statements(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Statements in source order, through control flow but not into functions or classes."""
    pending: list[ast.AST] = list(reversed([*body]))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, _Scope):
            for block in ("finalbody", "orelse", "handlers", "cases", "body"):
                pending += getattr(node, block, [])[::-1]


def _add_scope(
    outline: Outline, file: str, lines: list[str], node: _Scope, parent: Definition | None
) -> None:
    start, is_class = _start(node), isinstance(node, ast.ClassDef)
    own = lines[start - 1 : _end(node)]
    nested = [statement for statement in own_statements(node.body) if isinstance(statement, _Scope)]

    def replace(statement: ast.stmt, text: str) -> None:
        first, last = _start(statement) - start, _end(statement) - start
        own[first : last + 1] = [own[first][: statement.col_offset] + text, *[""] * (last - first)]

    for inner in nested:  # a function keeps a reference to what it defines
        replace(inner, "pass" if is_class else f"{inner.name} = {inner.name}")
    if _has_docstring_on_own_lines(node, lines):
        replace(node.body[0], "pass")
    definition = Definition(
        "class" if is_class else "function",
        file,
        f"{parent.name}.{node.name}" if parent else node.name,
        node.lineno,
        start,
        _end(node),
        "\n".join(own),
        "\n".join(own[: node.lineno - start]),
        parent,
    )
    if not _OVERLOAD.search(definition.decorators):  # it only declares types, and is never run
        (parent or outline).members.setdefault(node.name, []).append(definition)
    outline.definitions.append(definition)
    for inner in nested:
        _add_scope(outline, file, lines, inner, definition)


def _has_docstring_on_own_lines(node: _Scope, lines: list[str]) -> bool:
    first = node.body[0]
    return (
        isinstance(first, ast.Expr)
        and isinstance(first.value, ast.Constant)
        and not lines[first.lineno - 1][: first.col_offset].strip()
        and all(second.lineno > _end(first) for second in node.body[1:2])
    )


def _changed_names(statement: ast.stmt) -> list[str]:
    """The variables that a statement sets or alters: `x = 1`, `x[key] = f`, `x.register(f)`."""
    match statement:
        case ast.Assign(targets=targets):
            pending = list(targets)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            pending = [target]
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
            pending = [method]
        case _:
            return []
    names = []
    for node in pending:
        match node:
            case ast.Name(id=name):
                names.append(name)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                pending += items
            case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Starred(value=inner):
                pending.append(inner)
    return list(dict.fromkeys(names))


def _parsable_blocks(lines: list[str]) -> Iterator[ast.stmt]:
    """For a file with a syntax error, or with syntax newer than this interpreter."""
    starts = [
        number
        for number, line in enumerate(lines)
        if number and _BLOCK_START.match(line) and not lines[number - 1].startswith(("@", ")"))
    ]
    for start, stop in pairwise([0, *starts, len(lines)]):
        if tree := parse_ast("\n".join(lines[start:stop])):
            yield from ast.increment_lineno(tree, start).body


def _segment(lines: list[str], node: ast.stmt) -> str:
    encoded = [line.encode() for line in lines[node.lineno - 1 : _end(node)]]  # columns count bytes
    encoded[-1] = encoded[-1][: node.end_col_offset]
    return b"\n".join(encoded)[node.col_offset :].decode(errors="replace")


def _start(node: ast.stmt) -> int:
    return min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])


def _end(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno
