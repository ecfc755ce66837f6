"""Which definitions differ from the last commit."""

import ast
import difflib
import os
import subprocess
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentsensors._project.graph.files import decode_source
from agentsensors._project.graph.guard import parse_ast
from agentsensors._project.graph.names import Names
from agentsensors._project.graph.outline import Definition, outline_of

_TIMEOUT_SECONDS = 10


def edited_lines(names: Names, paths: Sequence[str]) -> dict[Definition, list[int]]:
    """The changed lines of each definition in `paths` whose code, not just its layout, has changed."""
    committed = dict(_committed(names.files.root, [path for path in paths if "\n" not in path]))
    edited = {}
    # With nothing committed, everything is new, and that tells nothing.
    for path in paths if committed else ():
        old = committed.get(path, "")
        if old == names.files.text(path):
            continue
        before: dict[str, list[str]] = {}
        for definition in outline_of(path, old).definitions:
            before.setdefault(definition.name, []).append(definition.source)
        for definition in names.outline(path).definitions:
            sources = before.get(definition.name, [""])
            if definition.source not in sources and _meaning(definition.source) not in map(_meaning, sources):
                edited[definition] = _changed_lines(sources[-1], definition)
    return edited


def _committed(root: Path, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    # cat-file only reads objects. `git status` and `git diff` rewrite the index and run the checkout's hooks.
    env = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        output = subprocess.run(
            ["git", "cat-file", "--batch"],
            cwd=root,
            env=env | {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"},
            input=b"".join(b"HEAD:./" + os.fsencode(path) + b"\n" for path in paths),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return
    position = 0
    for path in paths:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        position = start + int(size) + 1 if size.isdigit() else start
        if size.isdigit():
            yield path, decode_source(output[start : position - 1])


def _meaning(source: str) -> str:
    tree = parse_ast(f"if 1:\n{textwrap.indent(source, ' ')}\n")
    try:
        return ast.dump(tree) if tree else source
    except RecursionError:
        return source


def _changed_lines(old: str, definition: Definition) -> list[int]:
    lines = definition.source.split("\n")
    matcher = difflib.SequenceMatcher(None, old.split("\n"), lines)
    changed = [
        definition.start + min(offset, len(lines) - 1)
        for tag, _, _, start, stop in matcher.get_opcodes()
        if tag != "equal"
        for offset in range(start, max(stop, start + 1))
    ]
    return [line for line in changed if lines[line - definition.start].strip()[:1] not in ("", "#")] or [
        definition.line
    ]
