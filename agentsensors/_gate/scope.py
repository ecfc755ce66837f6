"""Where the agent may write at this moment, and why not elsewhere."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._effects.targets import WriteTarget, touches
from agentsensors._gate import record
from agentsensors._gate.record import NO_PLAN, Plan, is_same_turn
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.state import State
from agentsensors._protocol import ToolCall
from agentsensors._workspace.paths import SKIP_CACHES, OutOfBounds, is_cache, project_path
from agentsensors._workspace.protocol import PathInfo, Workspace
from agentsensors._workspace.throwaway import is_temporary, throwaway_names

if TYPE_CHECKING:
    from agentsensors._gate.middleware import PlanLockGate

_FROM_FIRST_WILDCARD = re.compile(r"(?:^|/)[^/]*[*?\[].*")


class StatCache:
    """Where paths lead, asked of the workspace in batches and once each."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._known: dict[str, PathInfo] = {}

    def fetch(self, paths: Iterable[str]) -> None:
        """Ask about all of `paths` in one round trip, ahead of the single questions."""
        if new := [path for path in dict.fromkeys(paths) if path not in self._known]:
            self._known.update(zip(new, self.workspace.stat(new), strict=True))

    def target(self, path: str) -> PathInfo:
        """What `path` leads to, through any link."""
        self.fetch([path])
        return self._known[path]

    def entry(self, path: str) -> PathInfo:
        """What has that name. If it is a link, that is the link itself, as a file."""
        if not self.target(path).is_link:
            return self.target(path)
        folder, name = posixpath.split(path)
        above = self.target(folder or ".")
        relative = above.relative and posixpath.normpath(f"{above.relative}/{name}")
        return PathInfo(above.real / name, relative, "file", is_link=True)

    def written(self, write: WriteTarget) -> PathInfo:
        """What a write lands on: removing a link removes the link, and writing to it changes its target."""
        return self.entry(write.path) if write.how == "entry" else self.target(write.path)


@attrs.define(slots=False)
class WriteScope:
    """One call at the gate. It remembers what it has asked of the workspace, so it is used once.

    Attributes:
        state: The gate's part of the conversation's state.
        made: The throw-away files and folders that the writes judged so far would make.
    """

    options: "PlanLockGate"
    workspace: Workspace
    call: ToolCall
    effects: Effects
    context: Context
    state: State
    made: list[str] = attrs.Factory(list)

    @cached_property
    def plan(self) -> Plan:
        """The plan, if it holds in this turn."""
        plan = Plan.load(self.state)
        return NO_PLAN if is_same_turn(plan.turn, self.call.turn) else plan

    @cached_property
    def stats(self) -> StatCache:
        return StatCache(self.workspace)

    @cached_property
    def root(self) -> PurePath:
        return self.stats.target(".").real

    @cached_property
    def scratch(self) -> list[PurePath]:
        """The scratch folders, with their links followed."""
        return [self.stats.target(folder).real for folder in self.options.scratch]

    @cached_property
    def held(self) -> dict[str, str]:
        """The files with an unplanned change, each with the fingerprint that would put it back."""
        return record.get(self.state, record.HELD)

    def violation(self, write: WriteTarget) -> str | None:
        """Why a write may not be made, if it may not."""
        place = self.stats.written(write)
        if protected := self._protected_file(write, place):
            return f"{protected} is protected, so nothing may change it"
        if place.kind != "invalid" and self.is_free(place.real):
            return None
        if write.how == place.kind == "folder":
            return None
        if write.how == "some":
            return self._unseen(write.path, place)
        if place.relative is None and place.kind != "invalid" and self._is_throwaway_outside(place):
            return None
        try:
            name = project_path(write.path, place)
        except OutOfBounds as error:
            return f"{error}, where no plan can reach"
        return self._unplanned(name, place, write)

    def _unseen(self, path: str, place: PathInfo) -> str | None:
        """Under a plan, a write whose files cannot be seen runs like any script. Before one, it waits."""
        name = place.relative
        if self.plan or (name is None and (is_temporary(place.real) or self._is_throwaway_outside(place))):
            return None
        if name is None:
            return f"it writes in {path}"
        if ".git" in name.split("/"):
            return "it changes the git repository"
        if self._is_throwaway(name, is_folder=True):
            return None
        return f"it writes files in {'the project' if name == '.' else name}"

    def _unplanned(self, name: str, place: PathInfo, write: WriteTarget) -> str | None:
        plan = self.plan
        if self.may_write(name) or (plan and is_cache(name)):
            return None
        if name in plan.opened:
            return f"{name} was planned only in this turn, so write it in your next"
        if name in plan.changes:
            return f'{name} is planned as "no change"'
        if place.kind == "folder":
            files = self.files_in(name)
            if stray := next((file for file in files if not self.may_write(file)), None):
                return f"{name}/ holds {stray}, which is not planned to change"
            if files or plan:
                return None
        if place.kind == "missing":
            is_planned_parent = any(one.startswith(f"{name}/") for one in plan.opened)
            if is_planned_parent or self._is_throwaway(name, is_folder=write.how == "folder"):
                return None
            if write.how == "folder" and self.options.explore == "audit":  # an empty folder changes no file
                return None
        return f"{name} is not in the plan" if plan else f"{name} would be a change to the project"

    def may_write(self, name: str) -> bool:
        """Whether it is planned to change, is free, or has to be put back after an audit."""
        if name in self.plan.opened and not is_same_turn(self.plan.opened[name], self.call.turn):
            return True
        return name in self.held or self.is_free(name)

    def files_in(self, folder: str) -> list[str]:
        """The paths from the root of all that a folder of the project holds, but for caches."""
        entries = self.workspace.walk(folder, skip=SKIP_CACHES)
        paths = (posixpath.normpath(f"{folder}/{path}") for path in entries if entries[path] != "folder")
        return [path for path in paths if not is_cache(path)]

    # What needs no plan: scratch folders and throw-away files.

    def is_free(self, path: str | PurePath) -> bool:
        """Whether a path, absolute or from the root, is in a scratch folder or is the agent's throw-away."""
        return self.is_in(self.root / path, self._free)

    @cached_property
    def _free(self) -> list[PurePath]:
        return self.scratch + [self.root / path for path in record.get(self.state, record.THROWAWAY)]

    def is_in(self, real: PurePath, folders: Sequence[PurePath]) -> bool:
        """Whether an absolute path is in one of some folders, and no part of a repository there."""
        # A folder that holds the project, such as `/tmp`, does not make the project's own files free.
        return any(
            real.is_relative_to(folder)
            and not self.root.is_relative_to(real)
            and not (self.root.is_relative_to(folder) and real.is_relative_to(self.root))
            and ".git" not in real.relative_to(folder).parts
            for folder in folders
        )

    def _is_throwaway(self, name: str, *, is_folder: bool) -> bool:
        """Whether a path in the project is, or is in, something new with a throw-away name. Notes that."""
        if self.options.explore == "refuse" or (self.options.explore == "sandbox" and not self.plan):
            return False
        for candidate in throwaway_names(name, is_folder=is_folder):
            if self.stats.entry(candidate).kind == "missing":
                self.made.append(candidate)
                return True
        return False

    def _is_throwaway_outside(self, place: PathInfo) -> bool:
        """Outside the project, what is new or in a temporary folder is. A new dotfile is a setting."""
        real = top = place.real
        # A repository that the agent makes to try something is its own. One around the project is not.
        if ".git" in real.parts:
            top = PurePath(*real.parts[: real.parts.index(".git")])
        if self.options.explore == "refuse" or self.root.is_relative_to(top):
            return False
        if is_temporary(real):
            return True
        if place.kind != "missing" or real.name.startswith(".") or top != real:
            return False
        self.made.append(str(real))
        return True

    # What no plan can open: the files that `protect` matches.

    def is_protected(self, name: str) -> bool:
        """Whether a path from the root is protected. Caches are not, or no protected test could run."""
        # Case is ignored, since many file systems take `spec.md` for `SPEC.md`.
        target = WriteTarget(name.casefold())
        return not is_cache(name) and any(touches(target, f"./{one.casefold()}", None) for one in self._globs)

    def protected_checksums(self) -> dict[str, str]:
        """Of the protected files, whether or not git ignores them."""
        starts = {split_glob(glob)[0] for glob in self._globs}
        names = (name for start in starts for name in self.files_in(start) or [start])
        return self.workspace.checksums(list(filter(self.is_protected, names)))

    def _protected_file(self, write: WriteTarget, place: PathInfo) -> str | None:
        """A protected file that the write would change. Putting back what a script changed is allowed."""
        name = place.relative
        # `black .` most likely leaves them alone, and the audit tells if it does not.
        if not (name and self.options.protect) or write.how == "folder" or (write.how, name) == ("some", "."):
            return None
        names = self.files_in(name) if place.kind == "folder" else [name]
        return next((name for name in names if self.is_protected(name) and name not in self.held), None)

    @cached_property
    def _globs(self) -> set[str]:
        """From the root. One that starts with a link also covers where that leads."""
        globs = set()
        for glob in self.options.protect:
            start, rest = split_glob(glob)
            for place in (self.stats.entry(start), self.stats.target(start)):
                if place.relative:
                    globs.add(f"{place.relative}/{rest}")
        return globs | {glob.replace("[", "[[]") for glob in globs}  # `[id].tsx` stands for itself too


def split_glob(glob: str) -> tuple[str, str]:
    """The whole names before the first wildcard, and the rest: `("tests", "/**/*.py")`."""
    start = _FROM_FIRST_WILDCARD.sub("", glob)
    return posixpath.normpath(start), glob.removeprefix(start)
