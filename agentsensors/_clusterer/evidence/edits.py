"""Which definitions differ from the last commit, and how."""

import ast
import difflib
import textwrap
from collections import defaultdict
from functools import lru_cache

import attrs

from agentsensors._source.files import decode_source, is_test_path
from agentsensors._source.guard import parse_ast
from agentsensors._source.names import Names
from agentsensors._source.outline import Definition, outline_of
from agentsensors._workspace import git

# Among more edited files than this, being edited says next to nothing.
_MAX_FILES = 200
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@attrs.frozen
class Edit:
    """How a definition differs from the last commit.

    Attributes:
        lines: The changed lines. A deletion counts as the line that follows it.
        text: The lines that were removed and those that were added.
        terms: The names and constants that only one of the two versions has.
    """

    lines: list[int]
    text: str
    terms: frozenset[str]


def find_edits(names: Names) -> dict[Definition, Edit]:
    """The changed definitions outside the tests. Layout, comments and annotations do not count."""
    files = names.files
    committed = git.committed_sources(files.workspace, ["", *files.repositories])
    source = {path for path in files.paths if not is_test_path(path)}
    paths = sorted(source.intersection(committed))
    # If all of the source is new, that tells nothing about any of it.
    if len(paths) > _MAX_FILES or (len(paths) == len(source) and not any(committed.values())):
        return {}
    edits = {}
    for path in paths:
        before = defaultdict(list)
        for definition in outline_of(path, decode_source(committed[path])).definitions:
            before[definition.name].append(definition.source)
        for definition in names.outline(path).definitions:
            sources = before.get(definition.name, [""])
            if definition.source not in sources and _meaning(definition.source) not in map(_meaning, sources):
                edits[definition] = _edit(sources[-1], definition)
    return edits


def _edit(old: str, definition: Definition) -> Edit:
    before, after = old.split("\n"), definition.source.split("\n")
    lines, text = [], []
    for tag, old_start, old_stop, start, stop in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            text += before[old_start:old_stop] + after[start:stop]
            offsets = [min(offset, len(after) - 1) for offset in range(start, max(stop, start + 1))]
            lines += [definition.start + offset for offset in offsets if _is_code(after[offset])]
    terms = _terms(old) ^ _terms(definition.source)
    return Edit(lines or [definition.line], "\n".join(filter(_is_code, text)), frozenset(terms))


def _is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _terms(source: str) -> set[str]:
    """Some code's names and constants."""
    tree, terms = _tree(source), set()
    for node in ast.walk(tree) if tree else ():
        match node:
            case (
                ast.Name(id=term) | ast.Attribute(attr=term) | ast.arg(arg=term) | ast.keyword(arg=str(term))
            ):
                terms.add(term)
            case ast.Constant(value=str() | bytes() | float() as value):
                terms.add(str(value))
    return terms


@lru_cache(maxsize=256)
def _tree(source: str) -> ast.AST | None:
    """A definition's syntax, without a function's annotations and the `pass` that stands for a docstring."""
    tree = parse_ast(f"if 1:\n{textwrap.indent(source, ' ')}\n")
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, _Function):
            node.returns = None
        if isinstance(node, _Function | ast.ClassDef):
            node.body = [one for one in node.body if not isinstance(one, ast.Pass)]
    return tree


def _meaning(source: str) -> str:
    try:
        return ast.dump(tree) if (tree := _tree(source)) else source
    except RecursionError:
        return source
