"""Splits a changed file into edits that can be put back one by one.

An edit is all that changed under one name: a function, a method, a constant or a class's header.
Statements without a name, such as imports, make one edit for each run of them. A file that was added or
deleted, or does not parse, is a single edit. Changes of layout and comments are no edits.
"""

import ast
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from agentsensors._plugin.checkout import ChangedFile

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(eq=False)
class Edit:
    """One change to a file.

    Attributes:
        name: Such as `Batch.total`. For code without a name, its class or `""`.
        line: Where the code starts in the current file, or where it was.
        old: The committed lines. Empty if the code was added.
        new: The current lines. Empty if the code was deleted.
    """

    path: Path
    name: str
    line: int
    old: list[str] = field(default_factory=list, repr=False)
    new: list[str] = field(default_factory=list, repr=False)
    is_function: bool = False
    is_whole_file: bool = False

    @property
    def lines(self) -> range:
        return range(self.line, self.line + len(self.new))


class _Statement(NamedTuple):
    """A statement of a module or a class, or a class's header.

    Attributes:
        meaning: Its syntax tree, as text.
        lines: Its source, after `lead` lines of comments and blanks.
        end: The number of its last line.
    """

    scope: tuple[str, ...]
    name: str
    meaning: str
    lines: list[str]
    lead: int
    end: int
    is_function: bool

    @property
    def key(self) -> tuple[tuple[str, ...], str]:
        return self.scope, self.name or self.meaning


class EditedFile:
    """A file's edits, and its text without any of them."""

    def __init__(self, file: ChangedFile) -> None:
        self.path = file.path
        self.edits: list[Edit] = []
        self._committed = file.committed
        # The file from top to bottom: the edit that a stretch belongs to, its committed and current lines.
        self._stretches: list[tuple[Edit | None, list[str], list[str]]] = []
        old, new = ([] if text is None else text.split("\n") for text in (file.committed, file.current))
        before, after = _parse(file.committed), _parse(file.current)
        if before and after:
            classes = set(_classes(before.body, old)) & set(_classes(after.body, new))
            self._compare(list(_split(before.body, old, classes)), list(_split(after.body, new, classes)))
        elif file.committed != file.current:
            self.edits.append(Edit(file.path, "", 1, old, new, is_whole_file=True))

    def without(self, edits: Collection[Edit]) -> str | None:
        """The text with `edits` put back, or `None` if the file then does not exist."""
        if all(edit in edits for edit in self.edits):
            return self._committed
        lines = (line for edit, old, new in self._stretches for line in (old if edit in edits else new))
        return "\n".join(lines) + "\n"

    def _compare(self, before: list[_Statement], after: list[_Statement]) -> None:
        edits: dict[object, Edit] = {}
        line = 1
        for run, old, new in _pairs(before, after):
            edit, statement = None, new or old
            assert statement
            if not (old and new and old.meaning == new.meaning):
                name = ".".join(filter(None, [*statement.scope, statement.name]))
                start = new.end - len(new.lines) + new.lead + 1 if new else line
                edit = edits.setdefault((name, statement.name or run), Edit(self.path, name, start))
                edit.is_function = statement.is_function
                if old:
                    edit.old += old.lines[old.lead :]
                if new and not edit.new:
                    edit.line, edit.new = start, new.lines[new.lead :]
                elif new and start - new.lead == edit.lines.stop:  # a setter after its getter, or an import
                    edit.new += new.lines
            self._stretches.append((edit, old.lines if old else [], new.lines if new else []))
            line = new.end if new else line
        self.edits = list(edits.values())


def _pairs(
    before: list[_Statement], after: list[_Statement]
) -> Iterator[tuple[int, _Statement | None, _Statement | None]]:
    """The two sides' statements, matched by name, each with the number of the run that it lies in."""
    matcher = SequenceMatcher(None, [one.key for one in before], [one.key for one in after], autojunk=False)
    for run, (tag, old_start, old_stop, new_start, new_stop) in enumerate(matcher.get_opcodes()):
        old, new = before[old_start:old_stop], after[new_start:new_stop]
        if tag == "equal":
            yield from ((run, *pair) for pair in zip(old, new, strict=True))
            continue
        # Both sides finish the class that is open before either goes on, or a method that is put back
        # would land in whatever follows its class.
        old_tail, new_tail = _leading_members(old), _leading_members(new)
        for deleted, added in ((old[:old_tail], new[:new_tail]), (old[old_tail:], new[new_tail:])):
            yield from ((run, one, None) for one in deleted)
            yield from ((run, None, one) for one in added)


def _leading_members(statements: list[_Statement]) -> int:
    return next((index for index, one in enumerate(statements) if not one.scope), len(statements))


def _parse(source: str | None) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return None if source is None else ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _classes(
    body: list[ast.stmt], lines: list[str], scope: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """The classes whose members stand on lines of their own."""
    for node in body:
        if isinstance(node, ast.ClassDef) and _starts_a_line(node.body[0], lines):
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
    for nodes in _by_line(body, lines):
        node, name = nodes[0], _name_of(nodes[0])
        lead, end = _first_line(node) - done - 1, nodes[-1].end_lineno or 0
        if isinstance(node, ast.ClassDef) and (*scope, name) in classes:
            header = [*node.decorator_list, *node.bases, *node.keywords, *getattr(node, "type_params", ())]
            stop = _first_line(node.body[0]) - 1
            yield _Statement(scope, name, _meaning(header), lines[done:stop], lead, stop, False)
            yield from _split(node.body, lines, classes, (*scope, name), stop)
        else:
            yield _Statement(
                scope, name, _meaning(nodes), lines[done:end], lead, end, type(node) in _FUNCTIONS
            )
        done = end


def _by_line(body: list[ast.stmt], lines: list[str]) -> list[list[ast.stmt]]:
    """Statements that semicolons join stay together."""
    groups: list[list[ast.stmt]] = []
    for node in body:
        if not groups or _starts_a_line(node, lines):
            groups.append([])
        groups[-1].append(node)
    return groups


def _starts_a_line(node: ast.stmt, lines: list[str]) -> bool:
    return not lines[node.lineno - 1][: node.col_offset].strip()


def _first_line(node: ast.stmt) -> int:
    return min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])


def _name_of(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _meaning(nodes: Sequence[ast.AST]) -> str:
    return ";".join(map(ast.dump, nodes))
