"""Keeps the parsers from crashing the process or writing to its terminal.

Both libcst and `ast` recurse in native code, and overflow the stack on valid Python: libcst on 40 nested
`if`s when a thread has 512 KB. No `except` catches that, so parsing runs on a thread with a deep stack,
and libcst only gets source whose size and depth that stack can take.
"""

import ast
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_STACK_BYTES = 64 * 2**20
_MAX_LINE_LENGTH = 20_000
_MAX_CST_LENGTH = 60_000
_MAX_CST_DEPTH = 400
_ALWAYS_SHALLOW_LENGTH = 3_000
_FILENAME = "<agentsensors source>"

_thread = threading.local()
_starting = threading.Lock()
# Two threads in ast.parse can raise SystemError in early 3.11 and 3.12 releases.
_parsing = threading.Lock()


def on_deep_stack(function: Callable[P, T]) -> Callable[P, T]:
    """Make `function` run on a thread with a deep stack. Nested calls stay on that thread."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        if getattr(_thread, "is_deep", False):
            return function(*args, **kwargs)
        outcome: Future[T] = Future()

        def run() -> None:
            _thread.is_deep = True
            try:
                outcome.set_result(function(*args, **kwargs))
            except BaseException as error:
                outcome.set_exception(error)

        with _starting:
            previous = threading.stack_size(_STACK_BYTES)
            try:
                threading.Thread(target=run, name="agentsensors-parser", daemon=True).start()
            finally:
                threading.stack_size(previous)
        return outcome.result()

    return guarded


@on_deep_stack
def parse_ast(source: str) -> ast.Module | None:
    """The syntax tree, or `None` for source that is invalid or too deep."""
    if len(source) > _MAX_LINE_LENGTH and max(map(len, source.split("\n"))) > _MAX_LINE_LENGTH:
        return None
    with _parsing:
        # catch_warnings() is not thread-safe; this filter matches only our own parses.
        if not any(getattr(rule[3], "pattern", None) == _FILENAME for rule in warnings.filters[:1]):
            warnings.filterwarnings("ignore", module=_FILENAME)
        try:
            return ast.parse(source, _FILENAME)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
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
