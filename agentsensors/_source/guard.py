"""Decides what the parsers may be given.

libcst overflows the native stack on valid Python, such as 40 nested `if`s when a thread has 512 KB. It
runs on a deep stack, and gets only source whose size and depth that stack can take.
"""

import ast

from agentsensors._text.syntax import parse_python

_MAX_LINE_LENGTH = 20_000
_MAX_CST_LENGTH = 60_000
_MAX_CST_DEPTH = 400
_ALWAYS_SHALLOW_LENGTH = 3_000


def parse_ast(source: str) -> ast.Module | None:
    """The syntax tree, or `None` for source that is invalid, too deep or generated on one line."""
    if len(source) > _MAX_LINE_LENGTH and max(map(len, source.split("\n"))) > _MAX_LINE_LENGTH:
        return None
    try:
        return parse_python(source)
    except SyntaxError:
        return None


def is_safe_for_libcst(source: str, tree: ast.AST) -> bool:
    if len(source) <= _ALWAYS_SHALLOW_LENGTH:
        return True
    pending = [(tree, 0)]
    while pending and len(source) <= _MAX_CST_LENGTH:
        node, depth = pending.pop()
        depth += len(node.values) if isinstance(node, ast.BoolOp) else 1  # libcst nests what ast lists
        if depth > _MAX_CST_DEPTH:
            return False
        pending += [(child, depth) for child in ast.iter_child_nodes(node)]
    return not pending
