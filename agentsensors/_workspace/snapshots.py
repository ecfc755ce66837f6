"""Which of the project's files changed between two moments.

A snapshot holds the last commit, and a checksum of each file that differs from it. So it is small, needs no
storage of its own, and can be compared in another process. Without git it holds every file's checksum.
"""

import base64
import json
import zlib
from collections.abc import Iterable

from agentsensors._workspace import git
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.paths import CACHE_FOLDERS as CACHE_FOLDERS
from agentsensors._workspace.paths import is_cache as is_cache
from agentsensors._workspace.protocol import MAX_ENTRIES, Workspace, WorkspaceError

_ABSENT = ""


def snapshot(workspace: Workspace) -> str:
    """The state of the project's files now, as a token for `changed_since`.

    Raises:
        WorkspaceError: The workspace failed, or has no git and too many files.
    """
    packed = zlib.compress(json.dumps(_state(workspace)).encode(), 1)
    return base64.b64encode(packed).decode()


def changed_since(workspace: Workspace, token: str) -> dict[str, str]:
    """The files that were made, deleted or given other contents since a snapshot.

    A file that is again as it was is not among them. Nor are caches, and what git ignores.

    Returns:
        By path, in order, the checksum that the file had, which is empty if there was none.
    """
    old_head, old = json.loads(zlib.decompress(base64.b64decode(token)))
    new_head, new = _state(workspace)
    moved = _without_caches(git.changed_between(workspace, old_head, new_head))
    suspects = {*moved, *(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))}
    # Staging or committing a file changes what git lists, and not the file. So contents decide.
    listed_before = [path for path in suspects if path in old]
    then = _committed(workspace, old_head, [path for path in suspects if path not in old]) | old
    now = _checksums(workspace, [path for path in listed_before if path not in new]) | new
    now |= _committed(workspace, new_head, [path for path in suspects if path not in now])
    return {path: then[path] for path in sorted(suspects) if then[path] != now[path]}


def _state(workspace: Workspace) -> tuple[str | None, dict[str, str]]:
    if status := git.status(workspace):
        return status.head, _checksums(workspace, _without_caches(status.paths))
    entries = workspace.walk(skip=[f"*/{name}" for name in CACHE_FOLDERS])
    if len(entries) >= MAX_ENTRIES:
        raise WorkspaceError(
            f"{workspace.root} has over {MAX_ENTRIES:,} files, and no git to tell what changed."
        )
    return None, _checksums(workspace, _without_caches(path for path in entries if entries[path] != "folder"))


def _without_caches(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if not is_cache(path)]


def _checksums(workspace: Workspace, paths: list[str]) -> dict[str, str]:
    return dict.fromkeys(paths, _ABSENT) | workspace.checksums(paths)


def _committed(workspace: Workspace, commit: str | None, paths: list[str]) -> dict[str, str]:
    contents = git.committed(workspace, paths, commit) if commit else {}
    return dict.fromkeys(paths, _ABSENT) | {path: checksum(data) for path, data in contents.items()}
