"""Reads one definition's source into `Facts`, with libcst."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal

import libcst as cst

from agentsensors._source.expressions import Scan, dotted_path, special
from agentsensors._source.facts import Facts, Step, StepKind
from agentsensors._source.outline import own_statements, parse_ast
from agentsensors._text.syntax import on_deep_stack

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
    indented = source[:1].isspace()
    text = f"if 1:\n{source}\n" if indented else f"{source}\n"
    tree = parse_ast(text)
    if tree is None or not _is_safe_for_libcst(text, tree):
        return Facts()
    try:
        body: Any = cst.parse_module(text).body
    except (cst.ParserSyntaxError, SyntaxError, RecursionError):
        return Facts()
    statements: Any = tree.body
    if indented:
        body, statements = body[0].body.body, statements[0].body
    is_scope = bool(body) and isinstance(body[0], cst.FunctionDef | cst.ClassDef)
    # libcst's own positions cost five times its parse. Both trees list the same statements in one order.
    lines = own_statements(statements[0].body if is_scope else statements)
    reader = _Reader(statement.lineno - 1 - indented for statement in lines)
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
        scan = Scan()
        for decorator in node.decorators:
            is_call = isinstance(decorator.decorator, cst.Call)
            scan.read(decorator.decorator if is_call else cst.Call(decorator.decorator))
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
                node.returns and dotted_path(node.returns.annotation)[0][-1] not in _VALUELESS
            )
        self._add("header", scan, parent=0, conditions=0)
        self.block(node.body.body, parent=0, conditions=0, is_last=True)

    def block(self, statements: Sequence[Any], parent: int, conditions: int, is_last: bool) -> None:
        flat = [
            one
            for line in statements
            for one in (line.body if type(line) is cst.SimpleStatementLine else [line])
        ]
        exits_before = self._exits
        for statement in flat:
            # What follows a possible early exit is conditional too.
            own_conditions = conditions + (self._exits > exits_before)
            read = self._simple if isinstance(statement, cst.BaseSmallStatement) else self._compound
            read(statement, parent, own_conditions, is_last and statement is flat[-1])

    def _compound(self, node: Any, parent: int, conditions: int, is_last: bool) -> None:
        if isinstance(node, cst.If):
            while isinstance(node, cst.If):
                parent = self._add("branch", _header(node), parent, conditions)
                self.block(node.body.body, parent, conditions + 1, is_last)
                node = node.orelse
            self.block(node.body.body if node else (), parent, conditions + 1, is_last)
            return
        index = self._add(
            "with" if isinstance(node, cst.With) else "branch", _header(node), parent, conditions
        )
        is_loop = isinstance(node, cst.For | cst.While)
        if not isinstance(node, cst.Match):
            self.block(node.body.body, index, conditions + is_loop, is_last and not is_loop)
        for clause in [
            *getattr(node, "cases", ()),
            *getattr(node, "handlers", ()),
            getattr(node, "orelse", None),
        ]:
            self.block(clause.body.body if clause else (), index, conditions + 1, is_last)
        if final := getattr(node, "finalbody", None):
            self.block(final.body.body, index, conditions, is_last=False)

    def _simple(self, node: Any, parent: int, conditions: int, is_last: bool) -> None:
        scan = Scan()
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
        self._exits += isinstance(node, _EXITS)
        self._gives_value |= isinstance(node, cst.Return) and dotted_path(node.value) not in (
            (("",), None),
            (("None",), None),
        )
        self._add(_KINDS.get(type(node), "other"), scan, parent, conditions, discards, is_last)

    def _add(
        self,
        kind: StepKind,
        scan: Scan,
        parent: int,
        conditions: int,
        discards: Literal["", "call", "value"] = "",
        is_last: bool = False,
    ) -> int:
        offset = 0 if kind == "header" else next(self._offsets, 0)
        uses, binds = tuple(dict.fromkeys(scan.uses)), tuple(filter(None, scan.binds))
        self._steps.append(
            Step(kind, offset, parent, conditions, uses, binds, tuple(scan.texts), discards, is_last)
        )
        self._locals.update(scan.locals)
        self._is_generator |= scan.yields
        return len(self._steps) - 1


def _header(node: Any) -> Scan:
    scan = Scan()
    if isinstance(node, cst.With):
        scan.uses += [special("enter"), special("exit")]
        for item in node.items:
            scan.read(item.item)
            scan.bind(item.asname and item.asname.name)
    elif isinstance(node, cst.For):
        scan.uses.append(special("iter"))
        scan.read(node.iter)
        scan.bind(node.target)
    elif isinstance(node, cst.Match):
        scan.read(node.subject, [case.guard for case in node.cases])
    elif isinstance(node, cst.If | cst.While):
        scan.read(node.test)
    else:
        scan.bind(*(handler.name.name for handler in getattr(node, "handlers", ()) if handler.name))
    return scan


def _discarded(value: Any, scan: Scan) -> Literal["", "call", "value"]:
    value = value.expression if isinstance(value, cst.Await) else value
    if isinstance(value, cst.Call):
        # A call made for its effect may alter its receiver and its arguments.
        receiver = value.func.value if isinstance(value.func, cst.Attribute) else None
        scan.alters([receiver, *(arg.value for arg in value.args)])
        return "call"
    is_harmless = isinstance(value, cst.Yield | cst.Ellipsis | cst.SimpleString | cst.ConcatenatedString)
    return "" if is_harmless else "value"
