"""Compares the project before and after a call, and holds the agent to what it finds. It reverts nothing."""

from collections.abc import Iterable
from typing import NamedTuple

from typing_extensions import TypedDict

from agentsensors._gate import record
from agentsensors._gate.record import Plan
from agentsensors._gate.scope import WriteScope
from agentsensors._gate.submission import SUBMIT
from agentsensors._workspace import git
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.protocol import Workspace
from agentsensors._workspace.snapshots import changed_since, snapshot
from agentsensors._workspace.throwaway import throwaway_names

_ABSENT = ""  # the checksum of a file that is not there
_MAX_NAMED = 10
# How git's log of `HEAD` begins an entry for a move to work that someone has already committed.
_MOVES = ("checkout", "clone", "merge", "pull", "rebase", "reset")


class Before(TypedDict):
    """The project before a call. It is JSON data, since the call may end in another process."""

    snapshot: str | None
    head: list[str]
    protected: dict[str, str]


class Findings(NamedTuple):
    """What a call changed.

    Attributes:
        strays: The files that it had no leave to change, each with the checksum that it had.
        made: New throw-away files and folders.
        notes: What to tell the model.
    """

    strays: dict[str, str]
    made: list[str]
    notes: list[str]


def before(scope: WriteScope) -> Before:
    """Under `explore="refuse"`, only the protected files are watched."""
    workspace, is_whole = scope.options.workspace, scope.options.explore != "refuse"
    return {
        "snapshot": snapshot(workspace) if is_whole else None,
        "head": _last_move(workspace) if is_whole else [],
        "protected": _protected_checksums(scope),
    }


def after(scope: WriteScope, then: Before) -> Findings:
    """What has changed since `then`. `scope` must be a fresh one."""
    workspace, notes = scope.options.workspace, []
    changed = changed_since(workspace, then["snapshot"]) if then["snapshot"] else {}
    if then["snapshot"] and (head := _last_move(workspace)) and head != then["head"]:
        came_along = _came_with_the_commit(workspace, then["head"], head) & changed.keys()
        changed = {name: changed[name] for name in changed if name not in came_along}
        if came_along or not scope.plan:
            brought = f", which changed {named(sorted(came_along))}" if came_along else ""
            notes.append(f"This call moved git's HEAD ({head[-1][:100]}){brought}.")

    made = _new_throwaways(scope, changed)
    root = scope.locator.target(".").real
    strays = {
        name: old
        for name, old in changed.items()
        if not (scope.is_free(root / name) or _is_planned(scope, name) or _is_under(name, made))
    }
    # These are compared apart, since git may ignore them and a scratch folder may hold them.
    was, now = then["protected"], _protected_checksums(scope)
    strays |= {
        name: was.get(name, _ABSENT) for name in sorted({*was, *now}) if was.get(name) != now.get(name)
    }
    held = record.held(scope.state)
    # A file that is already held is being put back, or has been reported once.
    if strays := {name: old for name, old in strays.items() if name not in held}:
        when = "outside the plan" if scope.plan else "before a plan was accepted"
        notes.append(f"This call changed the project {when}. {demand(scope, strays)}")
    return Findings(strays, made, notes)


def still_held(scope: WriteScope) -> dict[str, str]:
    """The files that an audit reported, and that are neither planned nor as they were."""
    held = record.held(scope.state)
    workspace = scope.options.workspace
    now = workspace.checksums(list(held)) if held else {}
    held = {
        name: was
        for name, was in held.items()
        if now.get(name, _ABSENT) != was and not _is_planned(scope, name)
    }
    # Git may convert line endings as it checks a file out, so whether that put it back is for git to say.
    if (were_clean := _as_committed(workspace, held)) and (status := git.status(workspace)):
        return {name: was for name, was in held.items() if name not in were_clean or name in status.paths}
    return held


def demand(scope: WriteScope, strays: dict[str, str]) -> str:
    """Names the files, and the ways to go on."""
    protected = [name for name in strays if scope.protection.covers(name)]
    labelled = [
        name + (" (protected)" if name in protected else " (new)" if was == _ABSENT else "")
        for name, was in strays.items()
    ]
    planned = "" if len(protected) == len(strays) else f", or read and covered by {SUBMIT}"
    # `git checkout` is offered only where it loses nothing: a file may have held the user's uncommitted work.
    existed = {name: was for name, was in strays.items() if was != _ABSENT}
    is_in_git = existed and len(_as_committed(scope.options.workspace, existed)) == len(existed)
    how = "You may edit or delete these files to put them back"
    if existed:
        how += ", or `git checkout` them" if is_in_git else ". Git does not hold them all as they were"
    return f"Changed: {named(labelled)}. No further script runs until each is as it was{planned}. {how}."


def named(names: list[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _is_planned(scope: WriteScope, name: str) -> bool:
    plan = Plan.load(scope.state)
    return plan is not None and name in plan.opened and not scope.protection.covers(name)


def _as_committed(workspace: Workspace, checksums: dict[str, str]) -> set[str]:
    """The files whose checksum is that of their text in the last commit."""
    committed = git.committed(workspace, [name for name in checksums if checksums[name] != _ABSENT])
    return {name for name, data in committed.items() if checksum(data) == checksums[name]}


def _protected_checksums(scope: WriteScope) -> dict[str, str]:
    return scope.options.workspace.checksums(scope.protection.files()) if scope.options.protect else {}


def _last_move(workspace: Workspace) -> list[str]:
    """The commit of `HEAD`, and when and why it got there. Empty without git."""
    (entry,) = workspace.git([("reflog", "-1", "--no-show-signature", "--date=raw", "--format=%H%n%gd%n%gs")])
    return entry.decode(errors="replace").split("\n")[:3] if entry else []


def _came_with_the_commit(workspace: Workspace, old: list[str], new: list[str]) -> set[str]:
    """The files that only follow a change of branch. They are no edits, and could be thousands."""
    status = git.status(workspace) if new[-1].startswith(_MOVES) else None
    if status is None:
        return set()
    return set(git.changed_between(workspace, old[0] if old else None, new[0])) - set(status.paths)


def _new_throwaways(scope: WriteScope, changed: dict[str, str]) -> list[str]:
    """The new files with a throw-away name, and the folders with one that hold only new files."""
    new = {name for name, was in changed.items() if was == _ABSENT and not _is_planned(scope, name)}
    root = scope.locator.target(".").real
    candidates = {
        one
        for name in new
        if not scope.is_free(root / name)
        for one in throwaway_names(name, is_folder=False)
    }
    made: list[str] = []
    for candidate in sorted(candidates):
        if not _is_under(candidate, made) and (candidate in new or new.issuperset(scope.files_in(candidate))):
            made.append(candidate)
    return made


def _is_under(name: str, paths: Iterable[str]) -> bool:
    return any(name == path or name.startswith(f"{path}/") for path in paths)
