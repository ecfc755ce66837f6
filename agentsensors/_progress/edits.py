"""Which files a call changed, of those that could alter what the tests say."""

import logging
import posixpath
import re

from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._protocol import ToolResult
from agentsensors._workspace.protocol import Workspace, WorkspaceError

logger = logging.getLogger("agentsensors")

# `.txt` is prose only by its name or folder, since requirements and fixtures use it too.
_PROSE = re.compile(
    r"(?i)\.(?:md|mdx|markdown|rst|adoc)$"
    r"|(?:^|/)(?:readme|licen[cs]e|copying|notice|authors|changes|changelog|news|notes|todo)(?:\.txt)?$"
    r"|(?:^|/)docs?/.*\.txt$"
)
# What commands leave behind: their logs, a saved diff, and anything straight in the temporary folder.
_BY_PRODUCT = re.compile(
    r"\.(?:log|out|diff|patch|bak|orig)$|(?:patch|out|output|log)\.txt$|^/(?:var/)?tmp/[^/]*$|^/dev/"
)
# A file among the tests may be a fixture, whatever it looks like.
_AMONG_TESTS = re.compile(r"(?:^|/)(?:tests?|testdata|fixtures|__snapshots__)/(?!(?i:readme))")
# Agents with only a shell edit through scripts: `python - <<EOF ... open("calc.py", "w") ...`.
_WRITING_CODE = re.compile(
    r"""\bopen\([^\n()]{1,200}["'](?:[wa]|r\+)[bt+]?["']|\.write_text\(|\bwriteFileSync\("""
)
_QUOTED_SOURCE = re.compile(r"""["']([\w./-]{1,200}\.(?:pyi?|[jt]sx?|go|rs|java|rb|php|c|h|cpp))\\?["']""")


def took_effect(effects: Effects, result: ToolResult, context: Context) -> bool:
    """Whether a call's writes may have happened. A shell line can write and then fail; a tool cannot."""
    return context.reached_tool and (bool(effects.commands) or not result.is_error)


def snapshot(workspace: Workspace) -> str | None:
    """A token for `observed_edits`, to take before a call whose writes cannot all be seen."""
    from agentsensors._workspace import snapshots

    try:
        return snapshots.snapshot(workspace)
    except WorkspaceError as error:
        logger.warning("VerifyGate cannot see what a script changes: %s", error)
        return None


def seen_edits(effects: Effects) -> list[str]:
    """The edits that the call itself shows. Where it does not name the files, a phrase stands for them."""
    edits = _named_files(effects)
    for target in effects.targets:
        path = posixpath.normpath(target.path)
        if target.how == "patch":
            edits.append(f"the files that {path} names")
        elif target.how == "some" and posixpath.basename(path) != ".git":
            edits.append(f"files in {path}")
    for line in filter(_WRITING_CODE.search, effects.commands):
        edits += _QUOTED_SOURCE.findall(line)
    if effects.kind == "write" and not effects.targets:
        edits.append("the files of an edit")
    return list(filter(_needs_testing, edits))


def observed_edits(effects: Effects, workspace: Workspace, before: str | None) -> list[str]:
    """The project's files that the call names, or that have changed since the snapshot `before`."""
    from agentsensors._workspace import snapshots

    if effects.opaque and before is None:
        return seen_edits(effects)
    try:
        named = [info.relative for info in workspace.stat(_named_files(effects)) if info.relative]
        changed = snapshots.changed_since(workspace, before) if before else {}
    except WorkspaceError as error:
        logger.warning("VerifyGate cannot see what a call changed: %s", error)
        return seen_edits(effects)
    # A file that had no checksum has only just been made, so it is the script's output.
    return list(filter(_needs_testing, [*named, *(path for path in changed if changed[path])]))


def _named_files(effects: Effects) -> list[str]:
    folders = {posixpath.normpath(target.path) for target in effects.targets if target.how == "folder"}
    return [path for path in effects.writes if posixpath.normpath(path) not in folders]


def _needs_testing(path: str) -> bool:
    from agentsensors._workspace.snapshots import is_cache

    if is_cache(path):
        return False
    return bool(_AMONG_TESTS.search(path)) or not (_PROSE.search(path) or _BY_PRODUCT.search(path))
