"""Cuts a file into its table of definitions with `ast`, which is seven times faster than libcst.

Closer readings then parse only the definitions that a question reaches.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import attrs

from agentsensors._source.diff import Scope, first_line, is_docstring, starts_a_line
from agentsensors._text.syntax import on_deep_stack, parse_python

Dotted: TypeAlias = tuple[str, ...]
"""A dotted name, as `("os", "path")`. Its first part is empty where it starts from some other expression."""

_MAX_LINE_LENGTH = 20_000
_BLOCK_START = re.compile(r"(?:def|async def|class|import|from) |@")
_MENTION = re.compile(r"\b(?:(?:(?<=\.)|(?<=def ))\w++|\w++(?= ?[=:]))")
_OVERLOAD = re.compile(r"@(?:\w+\.)?overload\b")


class Import(NamedTuple):
    """`import module`, or `from module import name`. Leading dots make the module relative.

    Attributes:
        target: The module that the bound name is, or is taken from. `import a.b` binds `a`.
        is_for_typing: Whether it stands under `if TYPE_CHECKING`, and so never runs.
    """

    module: str
    name: str
    target: str
    line: int
    is_for_typing: bool


@attrs.frozen(eq=False, repr=False)
class Definition:
    """A function, a class, a statement that sets a module's variable, or a module's top level.

    Attributes:
        name: Qualified within its file, as `Class.method` or `outer.inner`.
        line: Where its `def`, `class` or statement stands.
        start: Its first line, decorators included.
        source: Its own code, line for line, without its docstring or the definitions nested in it.
        decorators: The text of its decorators.
        members: The definitions nested in it, by name. A name may be defined more than once.
        imports: Its own imports, by the name that they bind. `"*"` has the star imports.
        bases: A class's bases.
        only_alters: Whether it changes a variable's value in place, as `x[key] = f` and `x.register(f)` do.
    """

    kind: Literal["function", "class", "variable", "module"]
    file: str
    name: str
    line: int
    start: int
    end: int
    source: str
    decorators: str = ""
    parent: "Definition | None" = None
    members: "dict[str, list[Definition]]" = attrs.Factory(dict)
    imports: dict[str, list[Import]] = attrs.Factory(dict)
    bases: tuple[Dotted, ...] = ()
    only_alters: bool = False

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

    @property
    def inner(self) -> "list[Definition]":
        """All of its members."""
        return [one for found in self.members.values() for one in found]

    @property
    def all_imports(self) -> list[Import]:
        return [one for found in self.imports.values() for one in found]

    @property
    def is_local(self) -> bool:
        """Whether it lies in a function, so that no other code can name it."""
        return self.parent is not None and (self.parent.kind == "function" or self.parent.is_local)


@attrs.frozen(eq=False)
class Outline:
    """A file's definitions.

    Attributes:
        module: Its top level. That is the parent of nothing, and is not among the `definitions`.
        definitions: All of them, each before those nested in it.
        is_parsed: Whether all of the file parses.
    """

    module: Definition
    definitions: list[Definition]
    is_parsed: bool

    @property
    def scopes(self) -> list[Definition]:
        """The top level and the definitions. Together they hold all of the file's code."""
        return [self.module, *self.definitions]

    def at(self, line: int) -> Definition | None:
        """The innermost definition that holds a line."""
        return next((one for one in reversed(self.definitions) if one.start <= line <= one.end), None)


@lru_cache(maxsize=4096)
@on_deep_stack
def outline_of(file: str, text: str) -> Outline:
    """The outline of a file's text. What does not parse is left out, and the rest is kept."""
    lines = text.split("\n")
    tree = parse_ast(text)
    statements = [*own_statements(tree.body if tree else _parsable_blocks(lines))]
    own, definitions = lines.copy(), []
    for statement in statements:
        line, end, names = statement.lineno, _end(statement), _changed_names(statement)
        for name, is_bound in names.items():
            source = _text(lines, statement)
            definitions.append(
                Definition("variable", file, name, line, line, end, source, only_alters=not is_bound)
            )
        if isinstance(statement, Scope):
            definitions += _scope(statement, file, lines, None)
        is_alone = starts_a_line(statement, lines) and ";" not in lines[end - 1][statement.end_col_offset :]
        if is_alone and (names or isinstance(statement, Scope) or is_docstring(statement)):
            _replace(own, 1, statement, "pass")
    module = Definition("module", file, "", 1, 1, len(lines), "\n".join(own), imports=_imports(statements))
    for one in definitions:
        if not _OVERLOAD.search(one.decorators):  # it only declares types, and is never run
            (one.parent or module).members.setdefault(one.short_name, []).append(one)
    return Outline(module, definitions, tree is not None)


def parse_ast(source: str) -> ast.Module | None:
    """The syntax tree, or `None` for source that is invalid, too deep or generated on one line."""
    if max(map(len, source.split("\n"))) > _MAX_LINE_LENGTH:
        return None
    try:
        return parse_python(source)
    except SyntaxError:
        return None


def parse_definition(source: str) -> list[ast.stmt]:
    """The statements in a definition's source, or none if it does not parse. Its first line is line 2."""
    if not source.startswith((" ", "\t")):
        return getattr(parse_ast(f"\n{source}"), "body", [])
    return [one for block in getattr(parse_ast(f"if 1:\n{source}"), "body", []) for one in block.body]


def dotted(node: ast.AST) -> Dotted:
    """The name in `a.b`, `a.b(...)` or `a.b[...]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return split_attributes(node)[0]


def split_attributes(node: ast.AST) -> tuple[Dotted, ast.AST]:
    """A chain of attributes, and the expression from which it starts."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return (getattr(node, "id", ""), *reversed(parts)), node


def mentions_in(text: str) -> Counter[str]:
    """How often some source defines each name, assigns it, or uses it as an attribute."""
    return Counter(_MENTION.findall(text))


mentions_in_file = lru_cache(maxsize=512)(mentions_in)


def own_statements(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Statements in source order, through control flow but not into functions or classes."""
    pending: list[ast.AST] = [*reversed([*body])]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, Scope):
            for block in ("finalbody", "orelse", "handlers", "cases", "body"):
                pending += getattr(node, block, [])[::-1]


def _scope(node: Scope, file: str, lines: list[str], parent: Definition | None) -> Iterator[Definition]:
    """A function or class, and then those in it."""
    start, statements = first_line(node), [*own_statements(node.body)]
    is_class, own = isinstance(node, ast.ClassDef), lines[start - 1 : _end(node)]
    nested = [statement for statement in statements if isinstance(statement, Scope)]
    for inner in nested:  # a function keeps a reference to what it defines
        _replace(own, start, inner, "pass" if is_class else f"{inner.name} = {inner.name}")
    first, *rest = node.body
    if is_docstring(first) and starts_a_line(first, lines) and (not rest or rest[0].lineno > _end(first)):
        _replace(own, start, first, "pass")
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
        imports=_imports(statements),
        bases=tuple(map(dotted, getattr(node, "bases", ()))),
    )
    yield definition
    for inner in nested:
        yield from _scope(inner, file, lines, definition)


def _replace(lines: list[str], start: int, statement: ast.stmt, text: str) -> None:
    """Put some text in a statement's place, and keep the count of lines. The first has the number `start`."""
    first, last = first_line(statement) - start, _end(statement) - start
    lines[first : last + 1] = [lines[first][: statement.col_offset] + text, *[""] * (last - first)]


def _imports(statements: list[ast.stmt]) -> dict[str, list[Import]]:
    found: dict[str, list[Import]] = {}
    typing_end = 0
    for node in statements:
        if isinstance(node, ast.If) and dotted(node.test)[-1] == "TYPE_CHECKING":
            typing_end = _end(node.body[-1])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                bound = alias.asname or alias.name.partition(".")[0]
                if isinstance(node, ast.ImportFrom):
                    module = target = "." * node.level + (node.module or "")
                    name = alias.name
                else:
                    module, name = alias.name, ""
                    target = module if alias.asname else bound
                one = Import(module, name, target, alias.lineno, node.lineno <= typing_end)
                found.setdefault(bound, []).append(one)
    return found


def _changed_names(statement: ast.stmt) -> dict[str, bool]:
    """The variables that a statement sets or alters, each with whether it is set."""
    match statement:
        case ast.Assign(targets=targets):
            pending = list(targets)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            pending = [target]
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
            pending = [method]
        case _:
            return {}
    names = {}
    for node in pending:
        match node:
            case ast.Name(id=name):
                names[name] = isinstance(node.ctx, ast.Store)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                pending += items
            case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Starred(value=inner):
                pending.append(inner)
    return names


def _parsable_blocks(lines: list[str]) -> Iterator[ast.stmt]:
    """For a file with a syntax error, or with syntax newer than this interpreter."""
    starts = [
        number
        for number, line in enumerate(lines)
        if number and _BLOCK_START.match(line) and not lines[number - 1].startswith(("@", ")"))
    ]
    for start, stop in pairwise([0, *starts, len(lines)]):
        if tree := parse_ast("\n".join(lines[start:stop])) or parse_ast(lines[start]):
            yield from ast.increment_lineno(tree, start).body


def _text(lines: list[str], node: ast.stmt) -> str:
    encoded = [line.encode() for line in lines[node.lineno - 1 : _end(node)]]  # columns count bytes
    encoded[-1] = encoded[-1][: node.end_col_offset]
    return b"\n".join(encoded)[node.col_offset :].decode(errors="replace")


def _end(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno
