"""Looks at the project's files before and after a call, and works out its `Changes`.

A snapshot holds the last commit and the files that differ from it. So it is small, needs no storage of its
own, and can be compared in another process. Without git it holds every file.
"""

import posixpath
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

from agentsensors._effects.effects import Effects
from agentsensors._workspace import git
from agentsensors._workspace.changes import ABSENT, Change, Changes
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.paths import SKIP_CACHES, is_cache
from agentsensors._workspace.protocol import MAX_ENTRIES, Workspace, WorkspaceError

# Past these limits, a local file is known by its times and size alone. The latest files come first.
_ALL_FILES_UP_TO, _LATEST_FILES, _MOST_BYTES = 3_000, 300, 32 * 2**20
_MOST_SOURCE_BYTES = 4 * 2**20
# Some file systems keep times to two seconds, so a file this young can change and keep its time.
_SETTLED_NANOSECONDS = 2 * 10**9
# How git's log of `HEAD` begins an entry for a move to work that someone has already committed.
_CHECKOUTS = ("checkout", "clone", "merge", "pull", "rebase", "reset")
_EXECUTABLE, _LINK, _SUBMODULE = "100755", "120000", "160000"


class Snapshot(TypedDict):
    """The project before a call, as JSON data.

    Attributes:
        is_whole: Whether it covers the whole project, or only the files that a tool named.
        named: The files that the call names, which are watched even if git ignores them.
        heads: As in `git.Status`, like `ignored` and `refs`. Empty without git.
        stamps: The times and size of each listed file. Only a local workspace has them.
        fingerprints: Of the listed files, within the limits.
        sources: The bytes of the listed Python files, as Latin-1, within the limits.
    """

    is_whole: bool
    named: list[str]
    heads: dict[str, str | None]
    ignored: list[str]
    refs: dict[str, str]
    taken_at: int
    stamps: dict[str, list[int]]
    fingerprints: dict[str, str]
    sources: dict[str, str]


def take_snapshot(workspace: Workspace, effects: Effects) -> Snapshot:
    """The files that a call with these effects could change, as they are now.

    Raises:
        WorkspaceError: The workspace failed, or has no git and too many files.
    """
    taken_at = time.time_ns()
    places = workspace.stat(effects.writes)
    named = [one.relative for one in places if one.relative and one.kind in ("file", "missing")]
    # A shell may be in any folder, and a tool that removes an entry may be given a folder or a link.
    is_whole = effects.kind != "write" or effects.opaque or any(one.how == "entry" for one in effects.targets)
    status, paths = _list_files(workspace, named, is_whole)
    stamps = _stamps(workspace, paths)
    absent = [path for path in paths if path not in stamps]  # on another machine, all of them
    known = fingerprints(workspace, [*absent, *_affordable(stamps)])
    return {
        "is_whole": is_whole,
        "named": named,
        "heads": status.heads,
        "ignored": status.ignored,
        "refs": status.refs,
        "taken_at": taken_at,
        "stamps": stamps,
        "fingerprints": known,
        "sources": _python_sources(workspace, known),
    }


def changes_since(workspace: Workspace, old: Snapshot) -> Changes:
    """What differs from a snapshot. Staging or committing a file changes nothing.

    Raises:
        WorkspaceError: As for `take_snapshot`.
    """
    status, paths = _list_files(workspace, old["named"], old["is_whole"], old["heads"])
    listed_then, listed_now = old["stamps"].keys() | old["fingerprints"].keys(), set(paths)
    moved = {
        path
        for folder in old["heads"].keys() & status.heads.keys()
        for path in git.changed_between(workspace, old["heads"][folder], status.heads[folder], folder)
    }
    suspects = listed_then | listed_now | moved
    stamps = _stamps(workspace, list(suspects))
    suspects = {path for path in suspects if not (_is_untouched(path, old, stamps) or is_cache(path))}
    suspects -= {folder[:-1] for folder in old["heads"]}  # a repository is known by its files

    from_commit = _committed(workspace, old["heads"], suspects - listed_then)
    before = old["fingerprints"] | from_commit
    # If something that git ignores is gone, a file that seems new may be that one, moved.
    gone = workspace.stat([path for path in {*old["ignored"]} - {*status.ignored} if not is_cache(path)])
    if all(place.kind != "missing" for place in gone):
        unlisted = suspects - listed_then - before.keys()
        before |= {path: ABSENT for path in unlisted if _was_seen(path, old, status)}
    # Git may convert line endings as it checks a file out, so a clean file is known by its commit.
    to_commit = _committed(workspace, status.heads, suspects - listed_now)
    after = to_commit | _current(workspace, suspects - to_commit.keys(), stamps)

    files, rewritten = {}, []
    for path in sorted(suspects):
        was_rewritten = path in old["stamps"] and old["stamps"][path] != stamps.get(path)
        if before.get(path) != after[path]:
            files[path] = Change(before.get(path), after[path], path in from_commit)
        elif was_rewritten:
            rewritten.append(path)
    checked_out = (moved - listed_now) & files.keys()
    if checked_out and not git.last_move(workspace).startswith(_CHECKOUTS):
        checked_out.clear()
    refs = {name: (old["refs"].get(name), status.refs.get(name)) for name in old["refs"] | status.refs}

    def old_source(path: str) -> bytes | None:
        if path in old["sources"]:
            return old["sources"][path].encode("latin-1")
        folder = _repository_of(path, old["heads"])
        if path in from_commit and (commit := old["heads"][folder]):
            return git.committed(workspace, [path], commit, folder).get(path)
        return None

    return Changes(
        files,
        rewritten=tuple(rewritten),
        refs={name: (was, now) for name, (was, now) in sorted(refs.items()) if was != now},
        checked_out=frozenset(checked_out),
        old_source=old_source,
    )


def fingerprints(workspace: Workspace, paths: Sequence[str]) -> dict[str, str]:
    """Each path's fingerprint now, to compare with those of a `Change`."""
    found, checksums = {}, workspace.checksums(paths)
    for path, place in zip(paths, workspace.stat(paths), strict=True):
        if place.is_link:
            found[path] = f"link to {place.relative or place.real}"
        elif place.kind in ("missing", "invalid"):
            found[path] = ABSENT
        elif place.is_executable:
            found[path] = f"{checksums.get(path)} executable"
        else:
            found[path] = checksums.get(path, place.kind)
    return found


def _list_files(
    workspace: Workspace, named: list[str], is_whole: bool, repositories: Iterable[str] = ()
) -> tuple[git.Status, list[str]]:
    """What git says, and the files that it does not vouch for."""
    paths, status = list(named), None
    if is_whole and (status := git.status(workspace, repositories)):
        paths += status.paths
    elif is_whole:
        entries = workspace.walk(skip=SKIP_CACHES)
        if len(entries) >= MAX_ENTRIES:
            raise WorkspaceError(
                f"{workspace.root} has over {MAX_ENTRIES:,} files, and no git to tell what changed."
            )
        paths += [path for path, kind in entries.items() if kind != "folder"]
    paths = [path for path in dict.fromkeys(paths) if not is_cache(path)]
    return status or git.Status({}, [], set(), [], {}), paths


def _stamps(workspace: Workspace, paths: list[str]) -> dict[str, list[int]]:
    if isinstance(workspace, LocalWorkspace):
        return workspace.stamps(paths)
    return {}


def _affordable(stamps: Mapping[str, list[int]]) -> list[str]:
    """The files whose contents are read."""
    latest = sorted(stamps, key=stamps.__getitem__, reverse=True)
    if len(latest) > _ALL_FILES_UP_TO:
        latest = latest[:_LATEST_FILES]
    chosen, room = [], _MOST_BYTES
    for path in latest:
        if (size := stamps[path][1]) <= room:
            chosen.append(path)
            room -= size
    return chosen


def _python_sources(workspace: Workspace, known: Mapping[str, str]) -> dict[str, str]:
    paths, room = [], _MOST_SOURCE_BYTES
    for path, fingerprint in known.items():
        size = fingerprint.partition(" ")[2].partition(" ")[0]
        if path.endswith(".py") and size.isdigit() and (room := room - int(size)) >= 0:
            paths.append(path)
    return {path: data.decode("latin-1") for path, data in workspace.read(paths).items()}


def _is_untouched(path: str, old: Snapshot, stamps: Mapping[str, list[int]]) -> bool:
    if (stamp := stamps.get(path)) is None:
        return False
    is_settled = max(stamp[0], stamp[2]) < old["taken_at"] - _SETTLED_NANOSECONDS
    if path in old["stamps"]:
        return stamp == old["stamps"][path] and (is_settled or path not in old["fingerprints"])
    return is_settled and path.startswith(tuple(old["ignored"]))


def _was_seen(path: str, old: Snapshot, status: git.Status) -> bool:
    """Whether the snapshot would have listed a file at `path`."""
    if any(path == one or (one.endswith("/") and path.startswith(one)) for one in old["ignored"]):
        return False
    # Git tells nothing of a clean repository that it tracks and `.gitmodules` does not name.
    unasked = status.heads.keys() - old["heads"].keys() - status.untracked - {""}
    return not any(f"{path}/".startswith(folder) for folder in unasked)


def _current(workspace: Workspace, paths: set[str], stamps: Mapping[str, list[int]]) -> dict[str, str]:
    stamps = {path: stamps[path] for path in paths if path in stamps}
    by_stamp = {path: f"stamp {stamp}" for path, stamp in stamps.items()}
    return by_stamp | fingerprints(workspace, [*(paths - stamps.keys()), *_affordable(stamps)])


def _repository_of(path: str, heads: Iterable[str]) -> str:
    return max((folder for folder in heads if path.startswith(folder)), key=len, default="")


def _committed(workspace: Workspace, heads: Mapping[str, str | None], paths: set[str]) -> dict[str, str]:
    """The fingerprints of those paths that the last commits hold."""
    found: dict[str, str] = {}
    for folder, commit in heads.items():
        own = [path for path in paths if _repository_of(path, heads) == folder]
        if not (own and commit):
            continue
        modes = git.committed_modes(workspace, own, commit, folder)
        found |= {path: "folder" for path, mode in modes.items() if mode == _SUBMODULE}
        for path, data in git.committed(workspace, list(modes), commit, folder).items():
            if modes[path] == _LINK:
                target = posixpath.join(posixpath.dirname(path), data.decode(errors="surrogateescape"))
                found[path] = f"link to {posixpath.normpath(target)}"
            elif modes[path] == _EXECUTABLE:
                found[path] = f"{checksum(data)} executable"
            else:
                found[path] = checksum(data)
    return found
