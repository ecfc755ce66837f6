"""Which definitions differ between two texts of a Python file. Layout and comments do not count.

It needs only the standard library, since the pytest plugin runs it inside the user's environment.
"""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple, TypeAlias

from agentsensors._text.syntax import on_deep_stack, parse_python

Scope: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(eq=False)
class ChangedDefinition:
    """All that changed under one name. A nested function counts as part of the one around it.

    Attributes:
        name: Such as `Batch.total`. For a run of statements without a name, their class or `""`.
        kind: "function", "class" (its header, or all of a class that only one text has), "variable",
            "import", "other", or "file" if a text is missing or does not parse.
        line: Where the code starts in the new text, or where it was.
        old: Its old lines. Empty if it was added.
        new: Its new lines. Empty if it was deleted.
        is_cosmetic: Whether only docstrings and a function's annotations differ.
        hunks: For `revert`: a place in the order of all hunks, a slice of the new lines, and the old ones.
    """

    name: str
    kind: str
    line: int
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    is_cosmetic: bool = True
    hunks: list[tuple[int, slice, list[str]]] = field(default_factory=list)

    @property
    def lines(self) -> range:
        return range(self.line, self.line + len(self.new))


class _Statement(NamedTuple):
    """A statement of a module or a class, or a class's header. `lead` of its lines are comments or blank."""

    scope: tuple[str, ...] = ()
    name: str = ""
    kind: str = ""
    nodes: Sequence[ast.AST] = ()
    syntax: str = ""
    lines: list[str] = []  # noqa: RUF012 (never altered)
    lead: int = 0


@on_deep_stack
def changed_definitions(old: str | None, new: str | None) -> list[ChangedDefinition]:
    """What differs, from top to bottom. `None` is a file that does not exist."""
    if old == new:
        return []
    old_lines, new_lines = ([] if text is None else text.split("\n") for text in (old, new))
    try:
        if old is not None and new is not None:
            before, after = parse_python(old).body, parse_python(new).body
            classes = set(_classes(before, old_lines)) & set(_classes(after, new_lines))
            return _compare([*_split(before, old_lines, classes)], [*_split(after, new_lines, classes)])
    except (SyntaxError, RecursionError):
        pass
    return [ChangedDefinition("", "file", 1, old_lines, new_lines, False, [(0, slice(None), old_lines)])]


def revert(new: str, changes: Iterable[ChangedDefinition]) -> str:
    """The new text with some of its changes put back."""
    lines = new.split("\n")
    for _, place, old in sorted((hunk for change in changes for hunk in change.hunks), reverse=True):
        lines[place] = old
    return "\n".join(lines)


def first_line(node: ast.stmt) -> int:
    """Where a statement starts, with its decorators."""
    return min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])


def starts_a_line(node: ast.stmt, lines: list[str]) -> bool:
    return not lines[node.lineno - 1][: node.col_offset].strip()


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _compare(before: list[_Statement], after: list[_Statement]) -> list[ChangedDefinition]:
    changes: dict[object, ChangedDefinition] = {}
    end = 0
    for order, (run, old, new) in enumerate(_pairs(before, after)):
        start, end = end, end + len(new.lines)
        if (old.kind, old.syntax) == (new.kind, new.syntax):
            continue
        scope, own_name, kind, *_ = new if new.kind else old
        name = ".".join([*scope, own_name]).strip(".")
        key = (name, own_name or (run, kind))
        change = changes.setdefault(key, ChangedDefinition(name, kind, max(start, 1)))
        change.hunks.append((order, slice(start, end), old.lines))
        change.is_cosmetic &= _without_types(old.nodes) == _without_types(new.nodes)
        change.old += old.lines[old.lead :]
        if new.kind and not change.new:
            change.line, change.new = start + new.lead + 1, new.lines[new.lead :]
        elif start + 1 == change.lines.stop:  # a setter after its getter, or one more import
            change.new += new.lines
    return list(changes.values())


def _pairs(before: list[_Statement], after: list[_Statement]) -> Iterator[tuple[int, _Statement, _Statement]]:
    """The two sides' statements, matched by name, each with the number of the run that it lies in."""
    old_keys, new_keys = ([(one.scope, one.name or one.syntax) for one in side] for side in (before, after))
    runs = SequenceMatcher(None, old_keys, new_keys, autojunk=False).get_opcodes()
    for run, (tag, old_start, old_stop, new_start, new_stop) in enumerate(runs):
        old, new = before[old_start:old_stop], after[new_start:new_stop]
        if tag == "equal":
            yield from ((run, *pair) for pair in zip(old, new, strict=True))
            continue
        # Both sides finish the class that is open before either goes on, or a method that is put back
        # would land in whatever follows its class.
        old_tail, new_tail = _leading_members(old), _leading_members(new)
        for deleted, added in ((old[:old_tail], new[:new_tail]), (old[old_tail:], new[new_tail:])):
            yield from ((run, one, _Statement()) for one in deleted)
            yield from ((run, _Statement(), one) for one in added)


def _leading_members(statements: list[_Statement]) -> int:
    return next((index for index, one in enumerate(statements) if not one.scope), len(statements))


def _classes(
    body: list[ast.stmt], lines: list[str], scope: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """The classes whose members stand on lines of their own."""
    for node in body:
        if isinstance(node, ast.ClassDef) and starts_a_line(node.body[0], lines):
            yield (*scope, node.name)
            yield from _classes(node.body, lines, (*scope, node.name))


def _split(
    body: list[ast.stmt],
    lines: list[str],
    classes: Collection[tuple[str, ...]],
    scope: tuple[str, ...] = (),
    done: int = 0,
) -> Iterator[_Statement]:
    """The statements that make up the lines after `done`. Only `classes` are split into their members."""
    groups: list[list[Any]] = []
    for node in body:
        if not groups or starts_a_line(node, lines):  # statements that semicolons join stay together
            groups.append([])
        groups[-1].append(node)
    for nodes in groups:
        node, members = nodes[0], []
        name, kind = _name_and_kind(node)
        lead, end = first_line(node) - done - 1, nodes[-1].end_lineno
        stop = end
        if isinstance(node, ast.ClassDef) and (*scope, name) in classes:
            nodes = [*node.decorator_list, *node.bases, *node.keywords, *getattr(node, "type_params", ())]
            stop, members = first_line(node.body[0]) - 1, node.body
        yield _Statement(scope, name, kind, nodes, ";".join(map(ast.dump, nodes)), lines[done:stop], lead)
        yield from _split(members, lines, classes, (*scope, name), stop)
        done = end


def _name_and_kind(node: ast.stmt) -> tuple[str, str]:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name, "function"
        case ast.ClassDef(name=name):
            return name, "class"
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name, "variable"
        case ast.Import() | ast.ImportFrom():
            return "", "import"
    return "", "other"


def _without_types(nodes: Sequence[ast.AST]) -> list[str]:
    """The nodes' syntax without docstrings and functions' annotations. It alters them."""
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        if isinstance(node, Scope):
            node.body = [one for one in node.body if not (is_docstring(one) or isinstance(one, ast.Pass))]
    return [ast.dump(node) for node in nodes if not is_docstring(node)]
