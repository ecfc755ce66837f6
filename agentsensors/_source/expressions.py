"""Collects the names and strings in libcst expressions.

The walk keeps its own stack: libcst's visitors are three times slower, and overflow on long chains.
"""

import dataclasses
from collections.abc import Iterable
from functools import cache
from typing import Any

import libcst as cst

from agentsensors._source.facts import Use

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
_MAX_TEXT_LENGTH = 120


def special(name: str) -> Use:
    return Use(("", f"__{name}__"), called=True)


def dotted_path(node: Any) -> tuple[tuple[str, ...], Any]:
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


class Scan:
    """What the expressions of one statement use, bind and spell."""

    def __init__(self) -> None:
        self.uses: list[Use] = []
        self.binds: list[str] = []
        self.locals: list[str] = []
        self.texts: list[str] = []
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
                path, inner = dotted_path(node)
                self.uses.append(Use(path, depth=depth))
                pending.append(inner)
            elif kind is cst.Call:
                path, inner = dotted_path(node.func)
                self.uses.append(Use(path, called=True, arguments=_argument_names(node), depth=depth))
                pending.append(inner)
                # Testing for a class runs none of its code.
                arguments += [arg.value for arg in node.args[: 1 if path in _TYPE_TESTS else None]]
            elif kind is cst.SimpleString or kind is cst.FormattedStringText:
                self.texts.append(getattr(node, "raw_value", node.value)[:_MAX_TEXT_LENGTH])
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
                self.uses.append(special("setitem"))
                self.read(target.value, target.slice)
                self.alters([target.value])
            elif isinstance(target, cst.Name):
                self.binds.append(target.value)
                self.locals.append(target.value)
            elif target is not None:
                self.read(target)  # a property's setter has the attribute's name
                self.alters([target])

    def alters(self, objects: Iterable[Any]) -> None:
        for path, _ in map(dotted_path, objects):
            self.binds.append(".".join(path[:2]))
            if path[0] != "self":
                self.binds.append(path[0])

    def _note(self, node: Any) -> None:
        kind = type(node)
        if kind in _OPERATORS:
            self.uses.append(special(_OPERATORS[kind]))
        if kind is cst.NamedExpr or kind is cst.CompFor:
            self.bind(node.target)
        elif kind is cst.Param:
            self.locals.append(node.name.value)
        self.yields |= kind is cst.Yield


def _argument_names(call: cst.Call) -> tuple[str, ...]:
    if any(arg.star == "*" for arg in call.args):
        return ()
    return tuple(dotted_path(arg.value)[0][-1] for arg in call.args if arg.keyword is None)


@cache
def _child_fields(kind: type) -> tuple[str, ...]:
    if not issubclass(kind, cst.CSTNode) or issubclass(kind, cst.BaseNumber):
        return ()
    names = [field.name for field in dataclasses.fields(kind)]
    return tuple(name for name in names if name not in _SKIPPED_FIELDS and "whitespace" not in name)
