"""Says what a reference surely means, also on an object whose class the code makes plain.

`cart = Cart()`, an annotation and a function's returned value each tell a class. In any doubt, the answer
is that nothing is known.
"""

import ast
import re
from collections import defaultdict
from functools import lru_cache
from itertools import starmap
from typing import NamedTuple, TypeAlias

from agentsensors._source.files import Files
from agentsensors._source.names import BUILTINS, Index, bindings, enclosing, member
from agentsensors._source.outline import Definition, Dotted, parse_definition, split_attributes

CALL = "()"
"""A call as a part of a dotted name: `Cart().total` is `("Cart", CALL, "total")`."""

_Expression: TypeAlias = tuple[Dotted, Definition]  # with the scope in which it stands

_UNKNOWN = ("",)
_MAX_DEPTH = 30
# Signs that a module or a class has names which none of its statements binds.
_BINDS_UNSEEN = (
    r"(?:globals|locals)\(\)(?:\[.*\] =|\.update)|sys\.modules\[__name__|(?:global|type) [\w, ]*\b{}\b"
)
_DYNAMIC_CLASS = re.compile(r"def __getattr|setattr\(self|__dict__\.update|metaclass=(?!(?:abc\.)?ABCMeta)")


class Reference(NamedTuple):
    """A name or an attribute that code reads, as the last part of `path`.

    Attributes:
        offset: Lines below the start of its definition.
        call: The call of it, if it is called.
    """

    path: Dotted
    offset: int
    call: ast.Call | None


class Body(NamedTuple):
    """One definition's code.

    Attributes:
        statements: Its syntax. Line 2 is the definition's first.
        references: By their last name.
        values: All that is assigned to each variable, as `x` or `self.x`, and what is returned, as `return`.
    """

    statements: list[ast.stmt]
    references: dict[str, list[Reference]]
    values: dict[str, list[Dotted]]


class Value(NamedTuple):
    """A function, a class or an instance, with the `classes` that give it attributes, or else a `module`.

    `Value()` is a value of which nothing is known.
    """

    meaning: Definition | None = None
    classes: tuple[Definition, ...] = ()
    is_instance: bool = False
    module: str = ""


class Inference(Index):
    """The index, with what can be inferred of the values in its code."""

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self._values: dict[_Expression, Value] = {}
        self._nesting = 0

    def referents(self, path: Dotted, scope: Definition) -> list[Definition]:
        """The definitions or the module that the last name of `path` refers to."""
        name = path[-1]
        if len(path) == 1:
            if self._assigned(path, scope):
                return []
            return bindings(self.lookup(name, scope))
        owner = self.value(path[:-1], scope)
        if owner.module:
            return bindings(self.export(owner.module, name).meanings)
        return member(owner.classes, name)

    def value(self, path: Dotted, scope: Definition) -> Value:
        """What an expression gives, if that is always the same."""
        if path and (path, scope) not in self._values and self._nesting < _MAX_DEPTH:
            self._values[path, scope] = Value()  # as for `node = node.parent`
            self._nesting += 1
            found = self._possible_values(path, scope)
            self._nesting -= 1
            if len(found) == 1:
                self._values[path, scope] = found.pop()
        return self._values.get((path, scope), Value())

    def is_missing(self, path: Dotted, scope: Definition) -> bool:
        """Whether the project gives the last name of `path` no meaning. A foreign base class still may."""
        name = path[-1]
        if self.referents(path, scope) or self._assigned(path, scope):
            return False
        if len(path) == 1:
            is_bound = name in BUILTINS or any(name in one.imports for one in enclosing(scope))
            return not is_bound and self.lacks(scope.file, name, is_attribute=False)
        owner = self.value(path[:-1], scope)
        if owner.module:
            return self.lacks(owner.module, name)
        return bool(owner.classes) and not any(_DYNAMIC_CLASS.search(one.source) for one in _parts(owner))

    def lacks(self, module: str, name: str, *, is_attribute: bool = True) -> bool:
        """Whether a module surely has no such name."""
        meanings, trail = self.export(module, name, is_attribute=is_attribute)
        return not bindings(meanings) and not any(self._may_bind(*step) for step in trail)

    def _may_bind(self, module: str, name: str) -> bool:
        """Whether a module can have a name in a way that the index does not follow."""
        outline = self.outline(module)
        top = outline.module
        imports = top.imports.get(name, []) + top.imports.get("*", [])
        return bool(
            not outline.is_parsed
            or any(not self.modules(one.target, module) for one in imports)
            or name in body_of(top.source).values
            or "__getattr__" in top.members
            or re.search(_BINDS_UNSEEN.format(name), self.files.text(module))
        )

    def _possible_values(self, path: Dotted, scope: Definition) -> set[Value]:
        is_receiver = path in (("self",), ("cls",)) and _has_receiver(path[0], scope)
        if scope.owner and (is_receiver or path in (("Self", CALL), ("super", CALL))):
            # The scope may come from another version of the file than this index has.
            return {
                Value(cls, tuple(self.lineage(cls)[1 if "super" in path else 0 :]), path != ("cls",))
                for cls in self.outline(scope.file).definitions
                if cls.name == scope.owner.name and cls.kind == "class"
            }
        if path[-1] == CALL:
            callee = self.value(path[:-1], scope)
            if callee.is_instance or not callee.meaning:
                return set()
            if callee.classes:
                return {callee._replace(is_instance=True)}
            return set(starmap(self.value, _returned(callee.meaning)))
        found, assigned = set(), [*self._assigned(path, scope)]
        for one in self.referents(path, scope):
            if one.kind == "module":
                found.add(Value(module=one.file))
            elif one.kind == "class":
                found.add(Value(one, tuple(self.lineage(one))))
            elif one.kind == "variable":
                assigned += _values(one.name, one)
            elif "property" in one.decorators:
                assigned += _returned(one)
            elif ".setter" not in one.decorators:
                found.add(Value(one))
        return found.union(starmap(self.value, assigned))

    def _assigned(self, path: Dotted, scope: Definition) -> list[_Expression]:
        """All that is assigned to a local variable or an attribute."""
        name = path[-1]
        if len(path) == 1:
            scopes = [one for one in enclosing(scope) if one.kind != "variable"]
            return next(filter(None, (_values(name, one) for one in scopes)), [])
        return _attribute_values(self.value(path[:-1], scope), name)


@lru_cache(maxsize=4096)
def _attribute_values(owner: Value, name: str) -> list[_Expression]:
    found = []
    for one in _parts(owner):
        found += _values(name if one.kind == "class" else f"self.{name}", one)
    return found


def _values(key: str, scope: Definition) -> list[_Expression]:
    """What a scope assigns to a key of `Body.values`. Its source is parsed only if it spells the name."""
    if key.removeprefix("self.") not in scope.source:
        return []
    return [(value, scope) for value in body_of(scope.source).values.get(key, ())]


def _returned(function: Definition) -> list[_Expression]:
    values = body_of(function.source).values.get("return")
    if not values or "async def" in function.source:
        values = [_UNKNOWN]
    return [(value, function) for value in values]


def _parts(owner: Value) -> list[Definition]:
    """The classes of a value, and their methods."""
    return [one for cls in owner.classes for one in [cls, *cls.inner]]


def _has_receiver(name: str, scope: Definition) -> bool:
    """Whether `self` or `cls` is a method's first parameter, and not some other variable."""
    return any(re.search(rf"def \w+\(\s*{name}\b", one.source) for one in enclosing(scope))


@lru_cache(maxsize=4096)
def body_of(source: str) -> Body:
    """The references and assignments in a definition's source."""
    statements = parse_definition(source)
    body = Body(statements, defaultdict(list), defaultdict(list))
    # The call of each name, and what each target is given. A parent is met before its children.
    calls: dict[ast.AST, ast.Call] = {}
    given: dict[ast.AST, Dotted] = {}
    for node in ast.walk(ast.Module(statements, [])):
        match node:
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                path = _path(node)
                body.references[path[-1]].append(Reference(path, (node.end_lineno or 0) - 2, calls.get(node)))
            case ast.Name() | ast.Attribute():
                key = ".".join(_path(node)).replace("cls.", "self.")
                body.values[key].append(given.get(node, _UNKNOWN))
            case ast.Call():
                calls[node.func] = node
            case ast.Assign():
                given |= dict.fromkeys(node.targets, _path(node.value))
            case ast.AnnAssign():
                given[node.target] = _instance(node.annotation)
            case ast.withitem(optional_vars=ast.Name() as target):
                given[target] = (*_path(node.context_expr), "__enter__", CALL)
            case ast.arg(arg=name) | ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                annotation = None if f"*{name}" in source else getattr(node, "annotation", None)
                body.values[name].append(_instance(annotation))
            case ast.Return(value=ast.expr() as value):
                body.values["return"].append(_path(value))
    if statements and (annotation := getattr(statements[0], "returns", None)):
        body.values["return"] = [_instance(annotation)]
    return body


def _path(node: ast.AST) -> Dotted:
    path, start = split_attributes(node)
    while isinstance(start, ast.Call):
        called, start = split_attributes(start.func)
        path = (*called, CALL, *path[1:])
    return path


def _instance(annotation: ast.expr | None) -> Dotted:
    """The expression that makes what an annotation stands for: `Cart | None` gives `Cart()`."""
    match annotation:
        case ast.BinOp(left=inner, right=ast.Constant(value=None)) | ast.Subscript(
            ast.Name("Optional"), inner
        ):
            return _instance(inner)
        case ast.Constant(value=str(text)):
            return (*text.removesuffix(" | None").split("."), CALL)
        case ast.Name() | ast.Attribute():
            return (*_path(annotation), CALL)
    return _UNKNOWN
