"""Syntax goes in, and all that the code refers to comes out, as plain values."""

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import attrs

Dotted: TypeAlias = tuple[str, ...]
"""A dotted name. Its first part is empty where it starts from a local variable or some other expression."""

_MAX_STRING = 200
_ALTERING = {"add", "append", "extend", "insert", "register", "setdefault", "update"}
_LIST_MEMBERS = {"dir", "vars", "getmembers", "__subclasses__"}
_IMPORT_BY_NAME = {"import_module", "__import__"}
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sdr]|\{[^{}]*\}")
_TEMPLATE_ATTRIBUTE = re.compile(r"[\w\]]\.([A-Za-z_]\w*)")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Import(NamedTuple):
    """A module, with leading dots if it is relative, and the name that is taken from it, if any."""

    module: str
    name: str = ""


@attrs.define
class Mentions:
    """What some code refers to. Code that is nested in it counts as its own.

    Attributes:
        calls: The names that it calls itself, and not from a nested function.
        alters: The names whose values it may change in place.
        strings: Its short string literals, any of which may name an attribute, a module or a file.
        lookups: Each object whose attributes it gets by a computed name, with a glob for that name.
        loads: A glob for each module that it imports by a computed name.
        imports: What its import statements run.
        bindings: What each name that it imports stands for. "*" has the star imports.
    """

    names: set[Dotted] = attrs.Factory(set)
    calls: set[Dotted] = attrs.Factory(set)
    alters: set[Dotted] = attrs.Factory(set)
    strings: set[str] = attrs.Factory(set)
    lookups: set[tuple[Dotted, str]] = attrs.Factory(set)
    loads: set[str] = attrs.Factory(set)
    imports: set[Import] = attrs.Factory(set)
    bindings: dict[str, set[Import]] = attrs.Factory(dict)

    def add(self, code: Iterable[ast.AST], parameters: Iterable[str] = ()) -> None:
        """Take in more code. A function's parameters hide the module's names."""
        _Reader(self, frozenset(parameters) - {"self", "cls"}).read(code)


def dotted(node: ast.AST) -> Dotted:
    """The name in `a.b`, `a.b(...)` or `a.b[...]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return _split(node)[0]


def _split(node: ast.AST) -> tuple[Dotted, ast.AST]:
    """A chain of attributes, and the expression from which it starts."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return (node.id if isinstance(node, ast.Name) else "", *reversed(parts)), node


class _Reader:
    """Walks with a stack of its own, since generated code can be deeper than Python's."""

    def __init__(self, found: Mentions, hidden: frozenset[str]) -> None:
        self._found = found
        self._hidden = hidden
        self._assigned: dict[str, list[ast.expr]] = {}
        self._computed: list[tuple[Dotted | None, ast.expr]] = []

    def read(self, code: Iterable[ast.AST]) -> None:
        now, later = list(code), []
        while now:
            node = now.pop()
            if isinstance(node, ast.Call):
                self._found.calls.add(self._visible(dotted(node)))
            if isinstance(node, _FUNCTIONS):
                later.append(node)
            else:
                now += self._visit(node)
        rest: list[ast.AST] = [*later]
        while rest:
            rest += self._visit(rest.pop())
        # Last, since `name = "on_" + event` may be read after `getattr(self, name)`.
        for owner, name in self._computed:
            values = self._assigned.get(name.id, [name]) if isinstance(name, ast.Name) else [name]
            for pattern in map(_pattern, values):
                if owner is None:
                    self._found.loads.add(pattern)
                elif "*" in pattern or owner != ("",):
                    self._found.lookups.add((owner, pattern))

    def _visit(self, node: ast.AST) -> Iterable[ast.AST]:
        """Note what a node mentions, and return the nodes in it that are still to be read."""
        match node:
            case ast.Name() | ast.Attribute():
                return self._name(node)
            case ast.Constant(value=str(text)):
                self._string(text)
            case ast.Call():
                self._call(node)
            case ast.Assign(targets=[ast.Name(id=target)], value=value):
                self._assigned.setdefault(target, []).append(value)
            case ast.AugAssign(target=ast.Name(id=target)):
                self._found.names.add(self._visible((target,)))
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self._found.alters.add(self._visible(dotted(node)))
            case ast.Global(names=names):
                self._found.alters.update((name,) for name in names)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.MatchClass(kwd_attrs=attributes):
                self._found.names.add(("", *attributes))
            case ast.FunctionDef(args=arguments) | ast.AsyncFunctionDef(args=arguments):
                self._found.strings.update(one.arg for one in arguments.args)  # a made test's fixtures
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        return [] if is_docstring else ast.iter_child_nodes(node)

    def _name(self, node: ast.Name | ast.Attribute) -> list[ast.AST]:
        name, start = _split(node)
        visible, is_read = self._visible(name), isinstance(node.ctx, ast.Load)
        if is_read or len(name) > 1:
            self._found.names.add(visible)
        if not is_read and len(name) > 1:
            self._found.alters.add(visible)
        if "__dict__" in name:
            self._found.lookups.add((visible[: name.index("__dict__")], "*"))
        return [] if name[0] else [start]

    def _visible(self, name: Dotted) -> Dotted:
        return ("", *name[1:]) if name[0] in self._hidden else name

    def _string(self, text: str) -> None:
        if len(text) <= _MAX_STRING:
            self._found.strings.add(text)
        if "{" in text:  # as in "{user.name}", for `str.format` or a template engine
            self._found.names.add(("", *_TEMPLATE_ATTRIBUTE.findall(text)))

    def _call(self, node: ast.Call) -> None:
        name, arguments = self._visible(dotted(node)), node.args
        owner = self._visible(dotted(arguments[0])) if arguments else name[:-1]
        if name[-1] in _ALTERING and len(name) > 1:
            self._found.alters.add(name[:-1])
        elif name == ("setattr",) and arguments:
            self._found.alters.add(owner)
        elif name == ("getattr",) and len(arguments) > 1 and not isinstance(arguments[1], ast.Constant):
            self._computed.append((("self",) if owner in (("type",), ("super",)) else owner, arguments[1]))
        elif name[-1] in _IMPORT_BY_NAME and arguments:
            self._computed.append((None, arguments[0]))
        elif name in (("globals",), ("eval",)):
            self._found.lookups.add(((), "*"))
        elif name[-1] in _LIST_MEMBERS and owner:
            self._found.lookups.add((owner, name[-1] if name[-1] == "__subclasses__" else "*"))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                name = alias.asname or alias.name
                imported = bound = Import("." * node.level + (node.module or ""), alias.name)
            else:  # `import a.b` binds `a`
                name, imported = alias.asname or alias.name.partition(".")[0], Import(alias.name)
                bound = imported if alias.asname else Import(name)
            self._found.imports.add(imported)
            self._found.bindings.setdefault(name, set()).add(bound)


def _pattern(node: ast.expr) -> str:
    """A glob for the strings that an expression can give."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return ("*" if isinstance(left, ast.BinOp) else _pattern(left)) + _pattern(right)
        case (
            ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str(text)))
            | ast.Call(func=ast.Attribute(attr="format", value=ast.Constant(value=str(text))))
        ):
            return _PLACEHOLDER.sub("*", text)
    return "*"
