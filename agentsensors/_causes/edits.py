"""Which definitions differ from the last commit."""

import ast
import difflib
import textwrap
from collections.abc import Sequence

from agentsensors._project import git
from agentsensors._project.graph.files import decode_source
from agentsensors._project.graph.guard import parse_ast
from agentsensors._project.graph.names import Names
from agentsensors._project.graph.outline import Definition, outline_of


def edited_lines(names: Names, paths: Sequence[str]) -> dict[Definition, list[int]]:
    """The changed lines of each definition in `paths` whose code, not just its layout, has changed."""
    committed = git.committed(names.files.workspace, paths)
    edited = {}
    # With nothing committed, everything is new, and that tells nothing.
    for path in paths if committed else ():
        old = decode_source(committed.get(path, b""))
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
