"""Puts a function's older, published text into a later release of the same project."""

import ast
import subprocess
import sys
import textwrap
import zipfile
from functools import cache, lru_cache

from benchmarks.support import CACHE

Function = ast.FunctionDef | ast.AsyncFunctionDef


@cache
def published(project: str, version: str) -> dict[str, str]:
    """The Python files of a release's wheel, which is downloaded once."""
    folder = CACHE / "wheels" / f"{project}-{version}"
    if not any(folder.glob("*.whl")):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary", project]
        subprocess.run([*pip, "-d", folder, f"{project}=={version}"], check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(".py")]
        return {name: wheel.read(name).decode(errors="replace").replace("\r\n", "\n") for name in names}


@lru_cache(maxsize=64)
def functions(source: str) -> dict[str, Function]:
    """Functions and methods by qualified name. A name that is defined twice is left out."""
    found: dict[str, list[Function]] = {}
    pending = [("", node) for node in ast.parse(source).body]
    for prefix, node in pending:
        if isinstance(node, ast.ClassDef):
            pending += [(f"{prefix}{node.name}.", member) for member in node.body]
        elif isinstance(node, Function):
            found.setdefault(prefix + node.name, []).append(node)
    return {name: nodes[0] for name, nodes in found.items() if len(nodes) == 1}


def span(function: Function) -> tuple[int, int]:
    """The first and last line, decorators included."""
    return min(node.lineno for node in [function, *function.decorator_list]), function.end_lineno or 0


def swapped(source: str, older: str, name: str) -> str:
    """`source` with the function `name` as it stands in `older`."""
    new, old = functions(source)[name], functions(older)[name]
    (first, last), (old_first, old_last) = span(new), span(old)
    text = "\n".join(older.split("\n")[old_first - 1 : old_last])
    if old.col_offset != new.col_offset:
        text = textwrap.indent(textwrap.dedent(text), " " * new.col_offset)
    lines = source.split("\n")
    return "\n".join([*lines[: first - 1], text, *lines[last:]])
