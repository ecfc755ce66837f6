"""Works out which files a call really showed to the model."""

import logging
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from agentsensors._effects.effects import Effects
from agentsensors._gate import evidence, record
from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._workspace.paths import glob
from agentsensors._workspace.protocol import Workspace, WorkspaceError
from agentsensors._workspace.snapshots import CACHE_FOLDERS

logger = logging.getLogger("agentsensors")

_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd)\b")
# How `RepeatFilter` words a marker for text that the model has from an earlier result.
_REPEATED = "already shown"
_MAX_FILES = 500
_MAX_SEARCHED = 20_000
_MAX_BYTES = 1 << 18
_OPENING_BYTES = 256
_WORDS_OF_A_FAKE = 2


class _Candidates(NamedTuple):
    """The files that a result may show.

    Attributes:
        checksums: Of each, as it is now.
        lines: The lines that tell each from the others. Empty if the result is taken on trust.
        trusted: Those that count even if none of their lines is found, in a result that reports no failure.
    """

    checksums: dict[str, str]
    lines: dict[str, set[str]]
    trusted: list[str]


def noting_reads(
    flow: Flow, call: ToolCall, effects: Effects, context: Context, workspace: Workspace
) -> Flow:
    """Run `flow`, and note which files its result shows once that is delivered to the model."""
    state = context.state
    may_be_elsewhere = bool(effects.commands) and record.shell_has_moved(state)
    result = yield from flow
    if any(map(_CHANGES_FOLDER.search, effects.commands)):
        record.note_shell_move(state)
    if not effects.reads:
        return result
    whole = context.original(result)
    try:
        found: _Candidates = yield Offload(_candidates, workspace, call, effects, whole, may_be_elsewhere)
    except WorkspaceError as error:  # the model may have its result, but no plan can rest on it
        logger.warning("The gate could not check what %s showed: %s", call.name, error)
        return result

    def note(delivered: ToolResult) -> None:
        if _REPEATED in delivered.text and not delivered.is_error:
            delivered = whole
        if evidence.is_withheld(context.original(delivered), delivered):
            return
        shown = evidence.files_shown(found.lines, delivered) if found.lines else []
        if not any(found.lines[path] for path in shown) and evidence.is_clean(delivered, call):
            shown += found.trusted  # a fake, or a tool that shows files in a form of its own
        record.add_reads(state, shown, call.turn)
        record.set_seen(state, {path: found.checksums.get(path) for path in shown})

    context.on_delivery(note)
    return result


def _candidates(
    workspace: Workspace, call: ToolCall, effects: Effects, result: ToolResult, may_be_elsewhere: bool
) -> _Candidates:
    """One named file and a clean result are taken on trust. Otherwise the files' lines must be looked for."""
    asked = [_short_name(workspace, path) for path in effects.reads]
    # In a lasting shell an earlier `cd` still holds, and a relative path may mean a file of another folder.
    doubtful = [path for path in effects.reads if may_be_elsewhere and not path.startswith(("/", "~"))]
    if len(asked) == 1 and not (doubtful or _is_pattern(asked[0])) and evidence.is_clean(result, call):
        return _Candidates(workspace.checksums(asked), {}, asked)
    named: list[str] = []
    guessed = _namesakes(workspace, doubtful)
    for path in asked:
        # A name such as `[id].tsx` stands for itself too.
        matched = [path, *glob(workspace, path, recursive=True)] if _is_pattern(path) else [path]
        if "**" in path and effects.commands:  # from `find` or `$(...)`: any of thousands, or none
            guessed += _with_opening_shown(workspace, matched[:_MAX_SEARCHED], result)
        else:
            named += matched
    contents = workspace.read(list(dict.fromkeys(named + guessed))[:_MAX_FILES], limit=_MAX_BYTES)
    is_fake = len(result.text.split(None, _WORDS_OF_A_FAKE)) <= _WORDS_OF_A_FAKE
    trusted = [path for path in named if path in contents] if is_fake or not doubtful else []
    return _Candidates(workspace.checksums(list(contents)), evidence.telling_lines(contents), trusted)


def _short_name(workspace: Workspace, path: str) -> str:
    """A path from the root if it is in the project. The usual spellings need no round trip for that."""
    name = posixpath.normpath(path.removeprefix(f"{workspace.root.as_posix()}/"))
    if _is_pattern(path) or not (name.startswith(("/", "~")) or ".." in path):
        return name
    return workspace.stat([path])[0].relative or path


def _is_pattern(path: str) -> bool:
    return "*" in path or "?" in path or "[" in path


def _namesakes(workspace: Workspace, paths: Sequence[str]) -> list[str]:
    """The files that `paths` would mean from some other folder of the project."""
    endings = tuple("/" + re.sub(r"^(?:\.\./)+", "", path) for path in paths)
    if not endings:
        return []
    entries = workspace.walk(skip=[f"*/{name}" for name in CACHE_FOLDERS])
    return [path for path in entries if f"/{path}".endswith(endings)]


def _with_opening_shown(workspace: Workspace, paths: list[str], result: ToolResult) -> list[str]:
    """The files whose first lines are all in the result, and after them the empty ones."""
    shown, found = evidence.lines_of(result), {}
    for path, start in workspace.read(paths, limit=_OPENING_BYTES).items():
        whole_lines = start.rpartition(b"\n")[0] if len(start) == _OPENING_BYTES else start
        if (lines := evidence.lines_in(whole_lines.decode(errors="replace"))) <= shown:
            found[path] = lines
    return sorted(found, key=lambda path: not found[path])
