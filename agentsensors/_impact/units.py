"""Cuts a file into units, the pieces of code that can change and be reached apart from each other."""

import ast
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import attrs

from agentsensors._impact.mentions import Dotted, Import, Mentions, dotted
from agentsensors._text.syntax import parse_python

Kind: TypeAlias = Literal["module", "function", "class", "variable", "statement"]
_Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
_NOW, _BEFORE = 0, 1


class Binding(NamedTuple):
    """One name that an import statement binds, and the blocks that the statement is in."""

    name: str
    source: Import
    within: str


@attrs.define(eq=False, repr=False)
class Unit:
    """A function, a method, a class without its methods, or what a module does outside those.

    A "variable" is all the statements that set one name. A "statement" binds no name, as in `app.add(view)`.
    The "module" is what is left, such as its imports and conditions. Its members are all the others.

    Attributes:
        on_import: What is called when it is defined, such as its decorators.
        attributes: The names that a class sets, apart from its methods.
        is_plain: Whether it is defined once and on no condition, so that it is sure to exist.
        versions: If the file was compared with an older text, its syntax now and before.
        imported: A module's imports now and before. As sets, so that it is no change to sort them.
    """

    kind: Kind
    file: str
    name: str
    parent: "Unit | None" = None
    code: Mentions = attrs.Factory(Mentions)
    members: "dict[str, Unit]" = attrs.Factory(dict)
    on_import: set[Dotted] = attrs.Factory(set)
    decorators: tuple[Dotted, ...] = ()
    parameters: tuple[str, ...] = ()
    bases: tuple[Dotted, ...] = ()
    metaclass: Dotted = ()
    attributes: tuple[str, ...] = ()
    is_autouse: bool = False
    fixture_names: tuple[str, ...] = ()
    is_plain: bool = True
    versions: tuple[list[str], list[str]] | None = None
    imported: tuple[frozenset[Binding], ...] = (frozenset(), frozenset())

    @property
    def is_changed(self) -> bool:
        return self.versions is not None and self.versions[_NOW] != self.versions[_BEFORE]

    @property
    def is_deleted(self) -> bool:
        return self.versions is not None and not self.versions[_NOW]

    @property
    def label(self) -> str:
        """Its name for a reader."""
        if self.parent is None or self.kind == "statement":
            return f"the top level of {self.file}"
        return f"{self.parent.name}.{self.name}".lstrip(".")

    def with_members(self) -> "list[Unit]":
        return [self, *(inner for member in self.members.values() for inner in member.with_members())]

    def __repr__(self) -> str:
        return f"<{self.kind} {self.label} in {self.file}>"


@lru_cache(maxsize=4096)
def read_module(file: str, source: bytes, before: bytes | None = None) -> Unit | None:
    """A file as a unit, or `None` if it does not parse.

    With `before`, the units of both texts are merged. What was deleted is then still there to be found by the
    code that uses it.
    """
    module = Unit("module", file, "", versions=None if before is None else ([], []))
    try:
        now = _Cutter(module, _NOW).cut(source)
        module.imported = (now, now if before is None else _Cutter(module, _BEFORE).cut(before))
    except (SyntaxError, RecursionError):
        return None
    return module


class _Cutter:
    """Adds one version of a file to its module."""

    def __init__(self, module: Unit, version: int) -> None:
        self._module = module
        self._version = version
        self._defined: set[Unit] = set()
        self._bindings: set[Binding] = set()

    def cut(self, source: bytes) -> frozenset[Binding]:
        """Add the source, and return its imports."""
        self._block(parse_python(source).body)
        return frozenset(self._bindings)

    def _block(self, body: Sequence[ast.stmt], within: str = "") -> None:
        """`within` names the blocks around it, so that a statement which moves into one has changed."""
        for node in body:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._function(self._module, node, within)
                case ast.ClassDef():
                    self._class(node, within)
                case ast.Import() | ast.ImportFrom():
                    self._import(node, within)
                case ast.If(test=ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()]), orelse=[]):
                    self._unit(self._module, "variable", "__main__", [node], within).code.add([node])
                case ast.If() | ast.Try() | ast.ExceptHandler():
                    self._branches(node, within)
                case ast.Expr(value=ast.Constant()):
                    self._unit(self._module, "variable", "__doc__", [node], within)
                case _:
                    self._statement(node, within)

    def _branches(self, node: ast.AST, within: str) -> None:
        condition = getattr(node, "test", None) or getattr(node, "type", None)
        if condition and dotted(condition)[-1] == "TYPE_CHECKING":
            within += "/typing"
        elif condition:
            self._run(self._module, [condition])
            self._note(self._module, [condition], within)
        for part in ("body", "handlers", "orelse", "finalbody"):
            self._block(getattr(node, part, []), f"{within}/{part}")

    def _import(self, node: ast.Import | ast.ImportFrom, within: str) -> None:
        found = Mentions()
        found.add([node])
        if not within.endswith("/typing/body"):  # which binds names, and never runs
            self._module.code.imports |= found.imports
        for name, imports in found.bindings.items():
            self._module.code.bindings.setdefault(name, set()).update(imports)
            sources = found.imports if isinstance(node, ast.Import) else imports
            self._bindings.update(Binding(name, source, within) for source in sources)

    def _function(self, parent: Unit, node: _Function, within: str) -> None:
        unit = self._unit(parent, "function", node.name, [node], within)
        arguments = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
        unit.parameters += tuple(one.arg for one in arguments)
        unit.code.add(node.body, (one.arg for one in arguments))
        self._run(unit, [*node.args.defaults, *filter(None, node.args.kw_defaults)])
        self._decorate(unit, node.decorator_list)
        if node.decorator_list or node.name == "__init__":  # a framework may act on the annotations
            unit.code.add(filter(None, [node.returns, *(one.annotation for one in arguments)]))
        for decorator in node.decorator_list:
            if "fixture" in (name := dotted(decorator)[-1]) and name != "usefixtures":
                options = {one.arg: one.value for one in getattr(decorator, "keywords", [])}
                unit.is_autouse |= bool(getattr(options.get("autouse"), "value", "autouse" in options))
                unit.fixture_names += (str(getattr(options.get("name"), "value", node.name)),)

    def _class(self, node: ast.ClassDef, within: str) -> None:
        own: list[ast.AST] = [*node.bases, *node.keywords]
        own += [one for one in node.body if not isinstance(one, _Function)]
        unit = self._unit(self._module, "class", node.name, [*node.decorator_list, *own], within)
        unit.bases += tuple(map(dotted, node.bases))
        unit.metaclass = next((dotted(one.value) for one in node.keywords if one.arg == "metaclass"), ())
        unit.attributes += tuple(name for one in own for name in _bound_names(one))
        self._run(unit, own)
        self._decorate(unit, node.decorator_list)
        for one in node.body:
            if isinstance(one, _Function):
                self._function(unit, one, "")

    def _statement(self, node: ast.stmt, within: str) -> None:
        names = _bound_names(node)
        for name in names:
            self._run(self._unit(self._module, "variable", name, [node], within), [node])
        if not names or not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            name = f"<{self._version} {node.lineno}:{node.col_offset}>"
            unit = self._module.members[name] = Unit("statement", self._module.file, name, self._module)
            self._run(unit, [node])
            self._note(self._module, [node], within)

    def _decorate(self, unit: Unit, decorators: Sequence[ast.expr]) -> None:
        self._run(unit, decorators)
        unit.decorators += tuple(map(dotted, decorators))
        unit.on_import.update(unit.decorators)

    def _run(self, unit: Unit, code: Sequence[ast.AST]) -> None:
        """Add code that runs when the module is imported."""
        later, unit.code.calls = unit.code.calls, unit.on_import
        unit.code.add(code)
        unit.code.calls = later

    def _unit(self, parent: Unit, kind: Kind, name: str, code: Sequence[ast.AST], within: str) -> Unit:
        versions: tuple[list[str], list[str]] | None = ([], []) if self._module.versions else None
        unit = parent.members.setdefault(name, Unit(kind, parent.file, name, parent, versions=versions))
        if kind == "class":  # as after `Thing = None`
            unit.kind = kind
        if self._version == _NOW and (within or unit in self._defined):
            unit.is_plain = False
        self._defined.add(unit)
        self._note(unit, code, within)
        return unit

    def _note(self, unit: Unit, code: Iterable[ast.AST], within: str) -> None:
        if unit.versions:
            unit.versions[self._version].append(within + "".join(map(ast.dump, code)))


def _bound_names(statement: ast.AST) -> list[str]:
    """The names that a statement sets or deletes, at any depth."""
    names = []
    pending: list[ast.AST] = [statement]
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif not isinstance(node, ast.comprehension):
            pending += ast.iter_child_nodes(node)
    return list(dict.fromkeys(names))
