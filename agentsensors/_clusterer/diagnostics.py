"""Puts a checker's errors under the uncommitted edits that they point to, and compares reruns.

It knows no language's grammar. A changed line counts as a definition if it looks like one in any of them.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._protocol import ToolResult
from agentsensors._runs.diagnostics import (
    FOLD_OVER,
    CheckerRun,
    Comparison,
    Diagnostic,
    checker_report,
    compare,
    is_within,
)
from agentsensors._text.json_text import add_note
from agentsensors._text.wording import clip, listed, plural
from agentsensors._workspace import git
from agentsensors._workspace.protocol import Workspace
from agentsensors._workspace.roots import Root, as_workspace

_KNOWN = "checker_errors"
_MAX_FILES = 300
_MAX_BYTES = 400_000
_MAX_CAUSES = 5
_LINE_LENGTH = 160
_PROSE = (".md", ".rst", ".txt", ".log", ".lock", ".json")

_NAME = r"([A-Za-z_$][\w$]*+)"
_DEFINITIONS = (
    # def total, pub struct Order, func (o *Order) Total, #define LIMIT
    rf"(?:[\w()]++ ){{0,4}}?(?:def|class|fn|func|function\*?|interface|type|struct|enum|trait|mod|#define) "
    rf"(?:\([^)]*+\) )?{_NAME}",
    # A field, a parameter or a variable: `pub total: u64`, `total?: number`, `LIMIT = 3`, `self.total = 0`
    rf"(?:[\w()]++ ){{0,4}}?(?:self\.)?{_NAME}[?!]?(?:: | ++:?= )",
    # The type comes first: `final int total;`, `char *name(void)`
    rf"(?:[\w.<>\[\],?*&:]++ ++){{1,6}}?[*&]*+{_NAME} ?[;(\[]",
    # A method without a keyword, a member of an enum, or a field or an interface's method in Go
    rf"{_NAME}(?:(?:<.*>)?\(.*(?:\{{|\)(?:: .*;| [\w(*\[].*))$|(?:\(.*\))?,$| ++[\w.*\[\]]++(?: ++`.*)?$)",
)
_DEFINITION = re.compile("|".join(_DEFINITIONS))
_STATEMENT = re.compile(
    r"(?:return|if|elif|else|for|while|switch|case|match|await|yield|throw|raise|new|assert|defer|go|with)\b"
)
_IMPORT = re.compile(r"(?:import|from|use|pub use|export (?:type )?\{)\s|.* = require\(")
_WORD = re.compile(_NAME)
_QUOTED = re.compile(r"""[`'"‘]([^`'"’]++)[`'"’]""")  # noqa: RUF001 (gcc's quotes)
_CALLED = re.compile(rf"{_NAME}(?:<[^()]*>)?\(")
# Without quotes, a name stands out by its dot, underscore or capital, or by the word before it.
_UNQUOTED = re.compile(
    r"\w*+[._]\S++|(?<=.)\b\w*?[A-Z]\w*+|(?:undefined:|variable|method|field|class|call to) \w++"
)


class _EditedDefinition(NamedTuple):
    """A name whose definition differs from the last commit, and the lines that differ."""

    name: str
    file: str
    lines: range
    old: str
    new: str
    is_local: bool


def explain_diagnostics(result: ToolResult, run: CheckerRun, context: Context, root: Root) -> ToolResult:
    """`result` with the edits that its errors point to, and with what changed since the checker last ran."""
    known = context.state.get(_KNOWN) or []
    comparison = compare(known, run)
    if comparison.known != known:
        context.state.set(_KNOWN, comparison.known)
    rerun = _rerun_line(comparison)
    edits = _edits_by_error(run.errors, as_workspace(root))
    counts = Counter(edits.values()).most_common(_MAX_CAUSES)
    headings = {edit: _heading(edit, count, context) for edit, count in counts}
    if not (headings or rerun):
        return result
    note = "\n".join(filter(None, [*headings.values(), rerun]))
    original = context.original(result)
    noted = add_note(result.text, "checker", note, verbatim=original is not result)
    if not run.diagnostics or is_within(original.text, FOLD_OVER) or context.test_run(result):
        return attrs.evolve(result, text=noted)
    causes = {error: headings.get(edit, "") for error, edit in edits.items()}
    whole = add_note(original.text, "checker", note, verbatim=False)
    return context.shorten(result, partial(checker_report, run, causes, whole, note=rerun))


def _rerun_line(comparison: Comparison) -> str:
    if not comparison.is_rerun:
        return ""
    kinds = {
        "new": (len(comparison.new), [f"{one.file}:{one.line}" for one in comparison.new]),
        "fixed": (comparison.fixed, [clip(message, 80) for message in comparison.fixed_messages]),
        "left": (len(comparison.left), [f"{one.file}:{one.line}" for one in comparison.left]),
    }
    parts = [
        f"{count:,} {kind} ({listed(dict.fromkeys(names), 3, separator='; ')})"
        for kind, (count, names) in kinds.items()
        if count
    ]
    return f"Errors since the last run: {', '.join(parts)}."


def _heading(edit: _EditedDefinition, count: int, context: Context) -> str:
    place = f"{edit.file}:{edit.lines.start}"
    lines = [f"An uncommitted edit of `{edit.name}` at {place} bears on {plural(count, 'error')}:"]
    for sign, line in (("-", edit.old), ("+", edit.new)):
        if line:
            lines.append(f"  {sign} {clip(context.redact(line).strip(), _LINE_LENGTH)}")
    return "\n".join(lines)


def _edits_by_error(
    errors: Sequence[Diagnostic], workspace: Workspace
) -> dict[Diagnostic, _EditedDefinition]:
    """For each error, the edit of a name that its message mentions, or else that its line calls."""
    by_name: dict[str, list[_EditedDefinition]] = {}
    for edit in _edited_definitions(workspace) if errors else ():
        by_name.setdefault(edit.name, []).append(edit)
    if not by_name:
        return {}
    files = list(dict.fromkeys(error.file for error in errors))[:_MAX_FILES]
    sources = _lines(workspace.read(files, limit=_MAX_BYTES))
    found = {}
    for error in errors:
        names = _WORD.findall(" ".join(_QUOTED.findall(error.message) or _UNQUOTED.findall(error.message)))
        if "argument" in error.message.lower():  # as in "Expected 2 arguments", which names no function
            names += _CALLED.findall("".join(sources.get(error.file, [])[error.line - 1 : error.line])[:1000])
        candidates = [edit for name in names for edit in by_name.get(name, ()) if _may_cause(edit, error)]
        if candidates:
            found[error] = max(candidates, key=lambda edit: _is_in(error, edit.file))
    return found


def _may_cause(edit: _EditedDefinition, error: Diagnostic) -> bool:
    if _is_in(error, edit.file):
        return error.line not in edit.lines  # an error in the edit itself needs no pointer to it
    return not edit.is_local and _language(edit.file) == _language(error.file)


def _is_in(error: Diagnostic, file: str) -> bool:
    """A checker prints a path from its own folder, which may be above or below the root."""
    return f"/{error.file}".endswith(f"/{file}") or file.endswith(f"/{error.file}")


def _language(file: str) -> str:
    suffix = posixpath.splitext(file)[1]
    families = (".c .h .cc .cpp .cxx .hh .hpp", ".js .jsx .mjs .cjs .ts .tsx .mts .cts .vue", ".py .pyi")
    return next((family for family in families if suffix in family.split()), suffix)


def _edited_definitions(workspace: Workspace) -> Iterator[_EditedDefinition]:
    """The definitions that differ from the last commit, in files that it has."""
    status = git.status(workspace)
    paths = [path for path in status.paths if not path.endswith(_PROSE)][:_MAX_FILES] if status else []
    before = _lines(
        {path: data for path, data in git.committed(workspace, paths).items() if len(data) < _MAX_BYTES}
    )
    after = _lines(workspace.read(list(before), limit=2 * _MAX_BYTES))
    for file, old in before.items():
        new = after.get(file, [])
        for change, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
            if change == "equal":
                continue
            removed, added = _definitions(old, old_start, old_end), _definitions(new, start, end)
            for name in removed | added:
                if removed.get(name) != added.get(name):
                    line = removed.get(name) or added[name]
                    # A renamed definition is shown with the line that took its place.
                    replacement = added.get(name) or "".join(new[start:end][:1] if end - start == 1 else "")
                    lines = range(start + 1, end + 1)
                    yield _EditedDefinition(
                        name, file, lines, removed.get(name, ""), replacement, _is_local(line)
                    )


def _definitions(lines: Sequence[str], start: int, end: int) -> dict[str, str]:
    """The names that `lines[start:end]` define or import, each with its line."""
    found: dict[str, str] = {}
    for line in lines[start:end]:
        code = line.strip()[:1000]
        if _IMPORT.match(code):
            found |= dict.fromkeys(_WORD.findall(code), line)
        elif not _STATEMENT.match(code) and (definition := _DEFINITION.match(code)):
            found[definition[definition.lastindex or 0]] = line
    # A parameter on a line of its own is part of the definition that opens the list.
    above = next((line for line in reversed(lines[max(start - 20, 0) : start]) if not line.endswith(",")), "")
    if found and above.endswith("(") and (opening := _DEFINITION.match(above.strip()[:1000])):
        found[opening[opening.lastindex or 0]] = next(iter(found.values()))
    return found


def _is_local(line: str) -> bool:
    """Whether other files cannot see what a line defines: an import, or a variable in a function."""
    return re.match(r"\s++(?:(?:let|const|var|mut) |\w++ :?= )|import |use |.* = require\(", line) is not None


def _lines(files: Mapping[str, bytes]) -> dict[str, list[str]]:
    return {
        path: [line.rstrip() for line in data.decode("utf-8-sig", "replace").split("\n")]
        for path, data in files.items()
    }
