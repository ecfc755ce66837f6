"""Reads one definition's source into `Facts`, with libcst."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cache, lru_cache
from typing import Any

import libcst as cst

from agentsensors._source.facts import Discarded, Facts, Step, StepKind, Use
from agentsensors._source.outline import Scope, own_statements, parse_definition
from agentsensors._text.syntax import on_deep_stack

_BRACKET_FIELDS = ("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace")
_PUNCTUATION_FIELDS = ("comma", "semicolon", "equal", "dot", "star", "colon", "first_colon", "second_colon")
# These hold names that are declared or matched, and not used.
_DECLARING_FIELDS = ("keyword", "annotation", "asynchronous", "names", "module", "type", "pattern")
_SKIPPED_FIELDS = frozenset({*_BRACKET_FIELDS, *_PUNCTUATION_FIELDS, *_DECLARING_FIELDS})
# By the kind of node, the field that holds what it binds. The last three read it too.
_TARGETS: dict[type, str] = {
    cst.AssignTarget: "target",
    cst.AnnAssign: "target",
    cst.For: "target",
    cst.AsName: "name",
    cst.AugAssign: "target",
    cst.NamedExpr: "target",
    cst.CompFor: "target",
}
_READS_ITS_TARGET = (cst.AugAssign, cst.NamedExpr, cst.CompFor)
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
    cst.For: "iter",
    cst.With: "enter",
    cst.WithItem: "exit",
    cst.FormattedStringExpression: "str",
}
_TYPE_TESTS = (("isinstance",), ("issubclass",))
_EXITS = (cst.Return, cst.Continue, cst.Break)
_KINDS: dict[type, StepKind] = {
    cst.Return: "return",
    cst.Raise: "raise",
    cst.Assert: "assert",
    cst.Expr: "expression",
    cst.With: "with",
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
    # libcst's own positions cost five times its parse. Both trees list the same statements in one order.
    if isinstance(statements[0], Scope):
        reader = _Reader(own_statements(statements[0].body))
        reader.scope(body[0])
    else:
        reader = _Reader(own_statements(statements))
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


def _argument_names(call: cst.Call) -> tuple[str, ...]:
    if any(arg.star == "*" for arg in call.args):
        return ()
    return tuple(_dotted_path(arg.value)[0][-1] for arg in call.args if arg.keyword is None)


@cache
def _read_fields(kind: type) -> list[str]:
    """The fields of a node that may hold uses. An `elif` and the statements in a block are other steps."""
    if not issubclass(kind, cst.CSTNode) or issubclass(kind, cst.BaseNumber | cst.BaseSuite):
        return []
    skipped = set(_SKIPPED_FIELDS)
    if kind is cst.If:
        skipped.add("orelse")
    elif kind not in _READS_ITS_TARGET:
        skipped.add(_TARGETS.get(kind, ""))
    return [one.name for one in fields(kind) if one.name not in skipped and "whitespace" not in one.name]


class _Reader:
    """Makes a step of each statement.

    The walk keeps its own stack: libcst's visitors are three times slower, and overflow on long chains.
    """

    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        self._offsets = (one.lineno - 2 for one in statements)
        self._steps: list[Step] = []
        self._parameters: tuple[str, ...] = ()
        self._locals: set[str] = set()
        self._globals: set[str] = set()
        self._gives_value = self._is_generator = False
        self._exits = 0
        # Of the step that is being read.
        self._uses: list[Use] = []
        self._binds: list[str] = []

    def facts(self) -> Facts:
        own = frozenset(self._locals.union(self._parameters) - self._globals)
        return Facts(tuple(self._steps), self._parameters, own, self._gives_value, self._is_generator)

    def scope(self, node: cst.FunctionDef | cst.ClassDef) -> None:
        for decorator in (one.decorator for one in node.decorators):
            self._read(decorator if isinstance(decorator, cst.Call) else cst.Call(decorator))
        if isinstance(node, cst.ClassDef):
            self._read(node.keywords)
        else:
            parameters = [one for one in node.params.children if isinstance(one, cst.Param)]
            self._parameters = tuple(one.name.value for one in parameters)
            self._read([one.default for one in parameters])
            if node.returns and _dotted_path(node.returns.annotation)[0][-1] not in _VALUELESS:
                self._gives_value = True
        self._add("header", offset=0, parent=0, conditions=0)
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
        index = len(self._steps)
        self._read(node)
        self._add(_KINDS.get(type(node), "branch"), next(self._offsets, 0), parent, conditions)
        if isinstance(node, cst.For | cst.While | cst.If):
            self.block(node.body.body, index, conditions + 1, is_last and isinstance(node, cst.If))
        elif not isinstance(node, cst.Match):
            self.block(node.body.body, index, conditions, is_last)
        clauses = [*getattr(node, "cases", ()), *getattr(node, "handlers", ()), getattr(node, "orelse", None)]
        for clause in clauses:
            if isinstance(clause, cst.If):  # an `elif`
                self._compound(clause, index, conditions, is_last)
            elif clause:
                self.block(clause.body.body, index, conditions + 1, is_last)
        if final := getattr(node, "finalbody", None):
            self.block(final.body.body, index, conditions, is_last=False)

    def _simple(self, node: Any, parent: int, conditions: int, is_last: bool) -> None:
        self._read(node)
        discards: Discarded = ""
        match node:
            case cst.Global() | cst.Nonlocal():
                self._globals.update(item.name.value for item in node.names)
            case cst.Expr(value=cst.Await(expression=value) | value):
                discards = self._discard(value)
            case cst.Return(value=value) if value and getattr(value, "value", "") != "None":
                self._gives_value = True
        if isinstance(node, _EXITS):
            self._exits += 1
        kind = _KINDS.get(type(node), "other")
        self._add(kind, next(self._offsets, 0), parent, conditions, discards=discards, is_last=is_last)

    def _add(self, kind: StepKind, offset: int, parent: int, conditions: int, **more: Any) -> None:
        uses, binds = tuple(dict.fromkeys(self._uses)), tuple(filter(None, self._binds))
        self._steps.append(Step(kind, offset, parent, conditions, uses, binds, **more))
        self._uses, self._binds = [], []

    def _read(self, *nodes: Any) -> None:
        """Take in the uses by rising depth, so that a call is listed before those in its arguments."""
        depth, pending = 0, list(nodes)
        targets: list[Any] = []
        while pending:
            depth, pending = depth + 1, self._read_level(pending, depth, targets)
        self._bind(targets)

    def _read_level(self, pending: list[Any], depth: int, targets: list[Any]) -> list[Any]:
        """Reads all but the arguments of calls, and returns those. Adds what is bound to `targets`."""
        arguments: list[Any] = []
        while pending:
            node = pending.pop()
            kind: Any = type(node)
            if kind is cst.Name or kind is cst.Attribute:
                path, inner = _dotted_path(node)
                self._uses.append(Use(path, depth=depth))
                pending.append(inner)
            elif kind is cst.Call:
                path, inner = _dotted_path(node.func)
                self._uses.append(Use(path, called=True, arguments=_argument_names(node), depth=depth))
                pending.append(inner)
                # Testing for a class runs none of its code.
                arguments += [arg.value for arg in (node.args[:1] if path in _TYPE_TESTS else node.args)]
            elif kind is tuple or kind is list:
                pending += node
            else:
                if kind in _OPERATORS:
                    self._uses.append(_special(_OPERATORS[kind]))
                elif kind is cst.Param:
                    self._locals.add(node.name.value)
                elif kind is cst.Yield:
                    self._gives_value = self._is_generator = True
                if kind in _TARGETS:
                    targets.append(getattr(node, _TARGETS[kind]))
                pending += [getattr(node, field) for field in _read_fields(kind)]
        return arguments

    def _bind(self, targets: list[Any]) -> None:
        for target in targets:
            if isinstance(target, cst.Tuple | cst.List):
                self._bind([element.value for element in target.elements])
            elif isinstance(target, cst.Subscript):
                self._uses.append(_special("setitem"))
                self._read(target.value, target.slice)
                self._alter(target.value)
            elif isinstance(target, cst.Name):
                self._binds.append(target.value)
                self._locals.add(target.value)
            else:
                self._read(target)  # a property's setter has the attribute's name
                self._alter(target)

    def _alter(self, *objects: Any) -> None:
        for path, _ in map(_dotted_path, objects):
            self._binds.append(".".join(path[:2]))
            if path[0] != "self":
                self._binds.append(path[0])

    def _discard(self, value: Any) -> Discarded:
        if isinstance(value, cst.Call):
            # A call made for its effect may alter its receiver and its arguments.
            if isinstance(value.func, cst.Attribute):
                self._alter(value.func.value)
            self._alter(*(arg.value for arg in value.args))
            return "call"
        if isinstance(value, cst.Yield | cst.Ellipsis | cst.SimpleString | cst.ConcatenatedString):
            return ""
        return "value"
