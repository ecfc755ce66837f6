"""Reads one definition's source into `Facts`, with libcst."""

import ast
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, Literal

import libcst as cst

from agentsensors._source.facts import Facts, Step, StepKind, Use
from agentsensors._source.outline import Scope, own_statements, parse_definition
from agentsensors._text.syntax import on_deep_stack

_BRACKET_FIELDS = ("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace")
_PUNCTUATION_FIELDS = ("comma", "semicolon", "equal", "dot", "star", "colon", "first_colon", "second_colon")
_SKIPPED_FIELDS = frozenset({*_BRACKET_FIELDS, *_PUNCTUATION_FIELDS, "keyword", "annotation", "asynchronous"})
_OPERATORS: dict[type, str] = {
    cst.Equal: "eq",
    cst.NotEqual: "eq",
    cst.LessThan: "lt",
    cst.LessThanEqual: "le",
    cst.GreaterThan: "gt",
    cst.GreaterThanEqual: "ge",
    cst.In: "contains",
    cst.NotIn: "contains",
    cst.Add: "add",
    cst.AddAssign: "iadd",
    cst.Subtract: "sub",
    cst.Multiply: "mul",
    cst.Divide: "truediv",
    cst.FloorDivide: "floordiv",
    cst.Modulo: "mod",
    cst.Power: "pow",
    cst.BitAnd: "and",
    cst.BitOr: "or",
    cst.BitXor: "xor",
    cst.Minus: "neg",
    cst.Not: "bool",
    cst.Subscript: "getitem",
    cst.CompFor: "iter",
    cst.FormattedStringExpression: "str",
}
_TYPE_TESTS = (("isinstance",), ("issubclass",))
_EXITS = (cst.Return, cst.Continue, cst.Break)
_KINDS: dict[type, StepKind] = {
    cst.Return: "return",
    cst.Raise: "raise",
    cst.Assert: "assert",
    cst.Expr: "expression",
}
_VALUELESS = ("None", "NoReturn", "Never", "Any")
# libcst overflows the native stack on valid Python, such as 40 nested `if`s when a thread has 512 KB. It
# runs on a deep stack, and gets only source whose size and depth that stack can take.
_MAX_LENGTH = 60_000
_MAX_DEPTH = 400
_ALWAYS_SHALLOW_LENGTH = 3_000


@lru_cache(maxsize=20_000)
@on_deep_stack
def read_facts(source: str) -> Facts:
    """The facts of a definition or of some statements. Source that cannot be read safely has none."""
    statements, is_indented = parse_definition(source), source.startswith((" ", "\t"))
    if not statements or not _is_safe_for_libcst(source, ast.Module(statements, [])):
        return Facts()
    try:
        body: Any = cst.parse_module(f"if 1:\n{source}\n" if is_indented else f"{source}\n").body
    except (cst.ParserSyntaxError, SyntaxError, RecursionError):
        return Facts()
    if is_indented:
        body = body[0].body.body
    is_scope = isinstance(statements[0], Scope)
    # libcst's own positions cost five times its parse. Both trees list the same statements in one order.
    lines = own_statements(getattr(statements[0], "body", []) if is_scope else statements)
    reader = _Reader(statement.lineno - 2 for statement in lines)
    if is_scope:
        reader.scope(body[0])
    else:
        reader.block(body, parent=0, conditions=0, is_last=False)
    return reader.facts()


def _is_safe_for_libcst(source: str, tree: ast.AST) -> bool:
    if len(source) <= _ALWAYS_SHALLOW_LENGTH:
        return True
    pending = [(tree, 0)]
    while pending and len(source) <= _MAX_LENGTH:
        node, depth = pending.pop()
        depth += len(node.values) if isinstance(node, ast.BoolOp) else 1  # libcst nests what ast lists
        if depth > _MAX_DEPTH:
            return False
        pending += [(child, depth) for child in ast.iter_child_nodes(node)]
    return not pending


def _special(name: str) -> Use:
    return Use(("", f"__{name}__"), called=True)


def _dotted_path(node: Any) -> tuple[tuple[str, ...], Any]:
    """`a.b.c` as its names. In `f().b.c` the first name is empty, and `f()` is returned beside them."""
    names = []
    while type(node) is cst.Attribute:
        names.append(node.attr.value)
        node = node.value
    if type(node) is cst.Name:
        return (node.value, *reversed(names)), None
    if names and type(node) is cst.Call and getattr(node.func, "value", None) == "super":
        return ("super()", *reversed(names)), None
    return ("", *reversed(names)), node


class _Scan:
    """What the expressions of one statement use and bind.

    The walk keeps its own stack: libcst's visitors are three times slower, and overflow on long chains.
    """

    def __init__(self) -> None:
        self.uses: list[Use] = []
        self.binds: list[str] = []
        self.locals: list[str] = []
        self.yields = False

    def read(self, *nodes: Any) -> None:
        depth, pending = 0, list(nodes)
        while pending:
            depth, pending = depth + 1, self._read_level(pending, depth)

    def _read_level(self, pending: list[Any], depth: int) -> list[Any]:
        """Reads all but the arguments of calls, and returns those."""
        arguments: list[Any] = []
        while pending:
            node = pending.pop()
            kind: Any = type(node)
            if kind is cst.Name or kind is cst.Attribute:
                path, inner = _dotted_path(node)
                self.uses.append(Use(path, depth=depth))
                pending.append(inner)
            elif kind is cst.Call:
                path, inner = _dotted_path(node.func)
                self.uses.append(Use(path, called=True, arguments=_argument_names(node), depth=depth))
                pending.append(inner)
                # Testing for a class runs none of its code.
                arguments += [arg.value for arg in (node.args[:1] if path in _TYPE_TESTS else node.args)]
            elif kind is tuple or kind is list:
                pending += node
            else:
                self._note(node)
                pending += [getattr(node, field) for field in _child_fields(kind)]
        return arguments

    def bind(self, *targets: Any) -> None:
        pending = list(targets)
        while pending:
            target = pending.pop()
            if isinstance(target, cst.Tuple | cst.List):
                pending += [element.value for element in target.elements]
            elif isinstance(target, cst.Subscript):
                self.uses.append(_special("setitem"))
                self.read(target.value, target.slice)
                self.alters([target.value])
            elif isinstance(target, cst.Name):
                self.binds.append(target.value)
                self.locals.append(target.value)
            elif target is not None:
                self.read(target)  # a property's setter has the attribute's name
                self.alters([target])

    def alters(self, objects: Iterable[Any]) -> None:
        for path, _ in map(_dotted_path, objects):
            self.binds.append(".".join(path[:2]))
            if path[0] != "self":
                self.binds.append(path[0])

    def _note(self, node: Any) -> None:
        kind = type(node)
        if kind in _OPERATORS:
            self.uses.append(_special(_OPERATORS[kind]))
        if kind is cst.NamedExpr or kind is cst.CompFor:
            self.bind(node.target)
        elif kind is cst.Param:
            self.locals.append(node.name.value)
        self.yields |= kind is cst.Yield


def _argument_names(call: cst.Call) -> tuple[str, ...]:
    if any(arg.star == "*" for arg in call.args):
        return ()
    return tuple(_dotted_path(arg.value)[0][-1] for arg in call.args if arg.keyword is None)


@cache
def _child_fields(kind: type) -> tuple[str, ...]:
    if not issubclass(kind, cst.CSTNode) or issubclass(kind, cst.BaseNumber):
        return ()
    names = [field.name for field in dataclasses.fields(kind)]
    return tuple(name for name in names if name not in _SKIPPED_FIELDS and "whitespace" not in name)


class _Reader:
    def __init__(self, offsets: Iterator[int]) -> None:
        self._offsets = offsets
        self._steps: list[Step] = []
        self._parameters: list[str] = []
        self._locals: set[str] = set()
        self._globals: set[str] = set()
        self._gives_value = self._is_generator = False
        self._exits = 0

    def facts(self) -> Facts:
        return Facts(
            tuple(self._steps),
            tuple(self._parameters),
            frozenset(self._locals.union(self._parameters) - self._globals),
            self._gives_value or self._is_generator,
            self._is_generator,
        )

    def scope(self, node: cst.FunctionDef | cst.ClassDef) -> None:
        scan = _Scan()
        for decorator in (one.decorator for one in node.decorators):
            scan.read(decorator if isinstance(decorator, cst.Call) else cst.Call(decorator))
        if isinstance(node, cst.ClassDef):
            scan.read(node.keywords)
        else:
            listed = node.params
            every = [
                *listed.posonly_params,
                *listed.params,
                listed.star_arg,
                *listed.kwonly_params,
                listed.star_kwarg,
            ]
            parameters = [one for one in every if isinstance(one, cst.Param)]
            self._parameters = [one.name.value for one in parameters]
            scan.read([one.default for one in parameters])
            self._gives_value = bool(
                node.returns and _dotted_path(node.returns.annotation)[0][-1] not in _VALUELESS
            )
        self._add("header", scan, parent=0, conditions=0)
        self.block(node.body.body, parent=0, conditions=0, is_last=True)

    def block(self, statements: Sequence[Any], parent: int, conditions: int, is_last: bool) -> None:
        flat: list[Any] = []
        for line in statements:
            flat += line.body if type(line) is cst.SimpleStatementLine else [line]
        exits_before = self._exits
        for statement in flat:
            # What follows a possible early exit is conditional too.
            place = (parent, conditions + int(self._exits > exits_before), is_last and statement is flat[-1])
            if isinstance(statement, cst.BaseSmallStatement):
                self._simple(statement, *place)
            else:
                self._compound(statement, *place)

    def _compound(self, node: Any, parent: int, conditions: int, is_last: bool) -> None:
        kind: StepKind = "with" if isinstance(node, cst.With) else "branch"
        index = self._add(kind, _header(node), parent, conditions)
        is_loop = isinstance(node, cst.For | cst.While)
        if is_loop or isinstance(node, cst.If):
            self.block(node.body.body, index, conditions + 1, is_last and not is_loop)
        elif not isinstance(node, cst.Match):
            self.block(node.body.body, index, conditions, is_last)
        for clause in [
            *getattr(node, "cases", ()),
            *getattr(node, "handlers", ()),
            getattr(node, "orelse", None),
        ]:
            if isinstance(clause, cst.If):  # an `elif`
                self._compound(clause, index, conditions, is_last)
            elif clause:
                self.block(clause.body.body, index, conditions + 1, is_last)
        if final := getattr(node, "finalbody", None):
            self.block(final.body.body, index, conditions, is_last=False)

    def _simple(self, node: Any, parent: int, conditions: int, is_last: bool) -> None:
        scan = _Scan()
        discards: Literal["", "call", "value"] = ""
        if isinstance(node, cst.Global | cst.Nonlocal):
            self._globals.update(item.name.value for item in node.names)
        elif isinstance(node, cst.Assign):
            scan.read(node.value)
            scan.bind(*(target.target for target in node.targets))
        elif isinstance(node, cst.AnnAssign | cst.AugAssign):
            scan.read(node.value if isinstance(node, cst.AnnAssign) else node)
            scan.bind(node.target)
        elif not isinstance(node, cst.Import | cst.ImportFrom):
            scan.read(node)
        if isinstance(node, cst.Expr):
            discards = _discarded(node.value, scan)
        if isinstance(node, _EXITS):
            self._exits += 1
        if isinstance(node, cst.Return) and node.value:
            self._gives_value |= getattr(node.value, "value", "") != "None"
        self._add(_KINDS.get(type(node), "other"), scan, parent, conditions, discards, is_last)

    def _add(
        self,
        kind: StepKind,
        scan: _Scan,
        parent: int,
        conditions: int,
        discards: Literal["", "call", "value"] = "",
        is_last: bool = False,
    ) -> int:
        offset = 0 if kind == "header" else next(self._offsets, 0)
        uses, binds = tuple(dict.fromkeys(scan.uses)), tuple(filter(None, scan.binds))
        self._steps.append(Step(kind, offset, parent, conditions, uses, binds, discards, is_last))
        self._locals.update(scan.locals)
        self._is_generator |= scan.yields
        return len(self._steps) - 1


def _header(node: Any) -> _Scan:
    scan = _Scan()
    if isinstance(node, cst.With):
        scan.uses += [_special("enter"), _special("exit")]
        for item in node.items:
            scan.read(item.item)
            scan.bind(item.asname and item.asname.name)
    elif isinstance(node, cst.For):
        scan.uses.append(_special("iter"))
        scan.read(node.iter)
        scan.bind(node.target)
    elif isinstance(node, cst.Match):
        scan.read(node.subject, [case.guard for case in node.cases])
    elif isinstance(node, cst.If | cst.While):
        scan.read(node.test)
    else:
        scan.bind(*(handler.name.name for handler in getattr(node, "handlers", ()) if handler.name))
    return scan


def _discarded(value: Any, scan: _Scan) -> Literal["", "call", "value"]:
    value = value.expression if isinstance(value, cst.Await) else value
    if isinstance(value, cst.Call):
        # A call made for its effect may alter its receiver and its arguments.
        receiver = value.func.value if isinstance(value.func, cst.Attribute) else None
        scan.alters([receiver, *(arg.value for arg in value.args)])
        return "call"
    if isinstance(value, cst.Yield | cst.Ellipsis | cst.SimpleString | cst.ConcatenatedString):
        return ""
    return "value"
