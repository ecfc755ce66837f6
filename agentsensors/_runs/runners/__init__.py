"""One module for each runner, which loads when the runner's output is first seen (see `signs`).

Each has `read(text, exit_code)`, which gives a `Run` or `None`. One whose green runs can show failures that
do not count, such as expected ones, also has `without_expected(text)`, which takes those out.
"""

from importlib import import_module
from types import ModuleType


def reader(name: str) -> ModuleType:
    """The module that reads a runner's output."""
    return import_module(f"{__name__}.{name}")
