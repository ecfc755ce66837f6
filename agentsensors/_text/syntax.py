"""Parses Python without crashing the process or writing to its terminal.

Parsers recurse in native code, and can overflow a small stack on valid source. No `except` catches that,
so they run on a thread with a deep one.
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
def parse_python(source: str | bytes) -> ast.Module:
    """The syntax tree.

    Raises:
        SyntaxError: The source is invalid, or too deep.
    """
    with _parsing:
        # catch_warnings() is not thread-safe; this filter matches only our own parses.
        if not any(getattr(rule[3], "pattern", None) == _FILENAME for rule in warnings.filters[:1]):
            warnings.filterwarnings("ignore", module=_FILENAME)
        try:
            return ast.parse(source, _FILENAME)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too deeply nested") from None
