"""Tells a script that edits the project from one that reproduces a bug.

An agent with only a shell often edits by writing `apply_fix.py` and running it. The name passes for
throw-away, but the text names the file that it rewrites. What this misses, the audit reports afterwards.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator

from agentsensors._protocol import ToolCall

# The script may be inside a here-document, so it is searched as text and not parsed.
_PATH = r"""(?:'[^'\n]{1,300}'|"[^"\n]{1,300}")"""
_PATH_OR_NAME = rf"({_PATH}|\b\w{{1,80}})"
# `open(X, "w")` in any mode that writes, and `X.write_text(` or `Path(X).write_text(`.
_WRITE = re.compile(
    rf"""\bopen\( *{_PATH_OR_NAME} *, *(?:mode *= *)?['"](?:[wa]|r\+)"""
    rf"|{_PATH_OR_NAME}\)?\.write_(?:text|bytes)\("
)
_ASSIGNMENT = re.compile(rf"^[ \t]*+(\w++) *= *(?:[\w.]*Path\()?({_PATH})\)? *$", re.MULTILINE)
_RUN = re.compile(r"(?:\bpython[\d.]* +(?:-\w +)*|(?<![^\s;&|])(?=\./))([\w./-]{1,300}\.py)\b")


def written_by(call: ToolCall) -> list[str]:
    """The paths that Python code in a call's arguments spells out, and opens for writing."""
    found = []
    for text in _texts(call.args.values()):
        constants = dict(_ASSIGNMENT.findall(text))
        operands = (constants.get(opened or path, opened or path) for opened, path in _WRITE.findall(text))
        found += [operand[1:-1] for operand in operands if operand.startswith(("'", '"'))]
    return list(dict.fromkeys(found))


def run_by(lines: Iterable[str]) -> set[str]:
    """The base names of the Python scripts that shell lines start."""
    return {posixpath.basename(path) for line in lines for path in _RUN.findall(line)}


def _texts(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        items = value if isinstance(value, list | tuple) else [value]
        yield from (item for item in items if isinstance(item, str))
