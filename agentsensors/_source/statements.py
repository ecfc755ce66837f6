"""Reads one definition's source into `Facts`, with libcst."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cache, lru_cache
from typing import Any

import libcst as cst

from agentsensors._source.facts import CodeStep, Facts, NameUse, StepKind, variables
from agentsensors._source.outline import Dotted, own_statements, parse_definition
from agentsensors._text.syntax import on_deep_stack

# These hold names that are declared or matched, and not used.
_DECLARING_FIELDS = ("keyword", "annotation", "asynchronous", "names", "module", "type", "pattern")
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
    cst.Raise: "raise",
    cst.Expr: "expression",
    cst.With: "with",
    **dict.fromkeys((cst.If, cst.For, cst.While, cst.Try, cst.TryStar, cst.Match), "branch"),
}
_VALUELESS = ("None", "NoReturn", "Never", "Any")
# libcst overflows the native stack on valid Python, such as 40 nested `if`s when a thread has 512 KB. It
# runs on a deep stack, and gets only source whose size and depth that stack can take.
_MAX_LENGTH = 60_000
_MAX_DEPTH = 400


@lru_cache(maxsize=20_000)
@on_deep_stack
def read_facts(source: str) -> Facts:
    """The facts of a definition, from its source. Source that cannot be read safely has none."""
    statements, is_indented = parse_definition(source), source.startswith((" ", "\t"))
    if len(statements) != 1 or len(source) > _MAX_LENGTH or _is_too_deep(statements[0]):
        return Facts()
    try:
        body: Any = cst.parse_module(f"if 1:\n{source}\n" if is_indented else f"{source}\n").body
    except (cst.ParserSyntaxError, SyntaxError, RecursionError):
        return Facts()
    if is_indented:
        body = body[0].body.body
    # libcst's own positions cost five times its parse. Both trees list the same statements in one order.
    inner = own_statements(getattr(statements[0], "body", ()))
    reader = _StepReader(iter([0, *(one.lineno - 2 for one in inner)]))
    reader.block(body, parent=0, conditions=0, is_last=True)
    reader.facts.locals -= reader.globals
    return reader.facts


def _is_too_deep(tree: ast.AST) -> bool:
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        depth += len(node.values) if isinstance(node, ast.BoolOp) else 1  # libcst nests what ast lists
        if depth > _MAX_DEPTH:
            return True
        pending += [(child, depth) for child in ast.iter_child_nodes(node)]
    return False


def _special(name: str) -> NameUse:
    return NameUse(("", f"__{name}__"), called=True)


def _dotted_path(node: Any) -> tuple[Dotted, Any]:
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
    if not issubclass(kind, cst.CSTNode) or issubclass(kind, cst.BaseSuite):
        return []
    skipped = set(_DECLARING_FIELDS)
    if kind is cst.If:
        skipped.add("orelse")
    elif kind not in _READS_ITS_TARGET:
        skipped.add(_TARGETS.get(kind, ""))
    return [one.name for one in fields(kind) if one.name not in skipped and "whitespace" not in one.name]


class _StepReader:
    """Makes a step of each statement.

    The walk keeps its own stack: libcst's visitors are three times slower, and overflow on long chains.
    """

    def __init__(self, offsets: Iterator[int]) -> None:
        self.facts = Facts()
        self.globals: set[str] = set()
        self._offsets = offsets
        self._exits = 0

    def block(self, statements: Sequence[Any], parent: int, conditions: int, is_last: bool) -> None:
        flat: list[Any] = []
        for line in statements:
            flat += line.body if type(line) is cst.SimpleStatementLine else [line]
        exits_before = self._exits
        for statement in flat:
            # What follows a possible early exit is conditional too.
            own = conditions + int(self._exits > exits_before)
            self._statement(statement, parent, own, is_last and statement is flat[-1])

    def _statement(self, node: Any, parent: int, conditions: int, is_last: bool) -> None:
        index = len(self.facts.steps)
        step = CodeStep(_KINDS.get(type(node), "other"), next(self._offsets, 0), parent, conditions, is_last)
        self.facts.steps.append(step)
        self._fill(step, node)
        if isinstance(node, _EXITS):
            self._exits += 1
        if isinstance(node, cst.For | cst.While | cst.If):
            self.block(node.body.body, index, conditions + 1, is_last and isinstance(node, cst.If))
        elif hasattr(node, "body"):
            self.block(node.body.body, index, conditions, is_last)
        clauses = [*getattr(node, "cases", ()), *getattr(node, "handlers", ()), getattr(node, "orelse", None)]
        for clause in clauses:
            if isinstance(clause, cst.If):  # an `elif`
                self._statement(clause, index, conditions, is_last)
            elif clause:
                self.block(clause.body.body, index, conditions + 1, is_last)
        if final := getattr(node, "finalbody", None):
            self.block(final.body.body, index, conditions, is_last=False)

    def _fill(self, step: CodeStep, node: Any) -> None:
        """Take in a statement, without the blocks in it."""
        if isinstance(node, cst.FunctionDef | cst.ClassDef):
            self._header(step, node)
        else:
            self._read(step, node)
        step.uses = list(dict.fromkeys(step.uses))
        match node:
            case cst.Global() | cst.Nonlocal():
                self.globals.update(item.name.value for item in node.names)
            case cst.Return(value=value) if value and getattr(value, "value", "") != "None":
                self.facts.gives_value = True
            case cst.Expr(value=cst.Await(expression=value) | value):
                _discard(step, value)

    def _header(self, step: CodeStep, node: cst.FunctionDef | cst.ClassDef) -> None:
        for decorator in (one.decorator for one in node.decorators):
            self._read(step, decorator if isinstance(decorator, cst.Call) else cst.Call(decorator))
        if isinstance(node, cst.ClassDef):
            self._read(step, node.keywords)
            return
        parameters = [one for one in node.params.children if isinstance(one, cst.Param)]
        self.facts.parameters = tuple(one.name.value for one in parameters)
        self.facts.locals.update(self.facts.parameters)
        self._read(step, [one.default for one in parameters])
        if node.returns and _dotted_path(node.returns.annotation)[0][-1] not in _VALUELESS:
            self.facts.gives_value = True

    def _read(self, step: CodeStep, *nodes: Any) -> None:
        """Take in the uses by rising depth, so that a call is listed before those in its arguments."""
        depth, pending = 0, list(nodes)
        arguments: list[Any] = []
        targets: list[Any] = []
        while pending:
            node = pending.pop()
            kind: Any = type(node)
            if kind in (cst.Name, cst.Attribute):
                path, inner = _dotted_path(node)
                step.uses.append(NameUse(path, depth))
                pending.append(inner)
            elif kind is cst.Call:
                path, inner = _dotted_path(node.func)
                step.uses.append(NameUse(path, depth, called=True, arguments=_argument_names(node)))
                pending.append(inner)
                # Testing for a class runs none of its code.
                arguments += [arg.value for arg in (node.args[:1] if path in _TYPE_TESTS else node.args)]
            elif kind in (tuple, list):
                pending += node
            else:
                if kind in _OPERATORS:
                    step.uses.append(_special(_OPERATORS[kind]))
                elif kind is cst.Param:
                    self.facts.locals.add(node.name.value)
                elif kind is cst.Yield:
                    self.facts.is_generator = True
                if kind in _TARGETS:
                    targets.append(getattr(node, _TARGETS[kind]))
                pending += [getattr(node, field) for field in _read_fields(kind)]
            if not pending:
                depth, pending, arguments = depth + 1, arguments, []
        self._bind(step, targets)

    def _bind(self, step: CodeStep, targets: list[Any]) -> None:
        for target in targets:
            if isinstance(target, cst.Tuple | cst.List):
                self._bind(step, [element.value for element in target.elements])
            elif isinstance(target, cst.Subscript):
                step.uses.append(_special("setitem"))
                self._read(step, target.value, target.slice)
                step.binds |= _altered(target.value)
            elif isinstance(target, cst.Name):
                step.binds.add(target.value)
                self.facts.locals.add(target.value)
            else:
                self._read(step, target)  # a property's setter has the attribute's name
                step.binds |= _altered(target)


def _altered(node: Any) -> set[str]:
    """The variables that change with an object."""
    return variables(_dotted_path(node)[0])


def _discard(step: CodeStep, value: Any) -> None:
    if isinstance(value, cst.Call):
        step.discards = "call"
        # A call made for its effect may alter its receiver and its arguments.
        if isinstance(value.func, cst.Attribute):
            step.binds |= _altered(value.func.value)
        step.binds.update(*(_altered(arg.value) for arg in value.args))
    elif not isinstance(value, cst.Yield | cst.Ellipsis | cst.SimpleString | cst.ConcatenatedString):
        step.discards = "value"
