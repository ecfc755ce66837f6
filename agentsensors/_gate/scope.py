"""Where the agent may write at this moment, and why not elsewhere."""

import posixpath
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import PurePath

import attrs

from agentsensors._gate import record
from agentsensors._gate.locator import Locator
from agentsensors._gate.options import Options
from agentsensors._gate.protection import Protection
from agentsensors._gate.record import Plan, Turn
from agentsensors._gate.targets import Write
from agentsensors._pipeline.state import State
from agentsensors._workspace.paths import OutOfBounds, project_path
from agentsensors._workspace.protocol import PathInfo
from agentsensors._workspace.snapshots import CACHE_FOLDERS, is_cache
from agentsensors._workspace.throwaway import is_temporary, throwaway_names

_MAX_NAMED = 10


@attrs.define(slots=False)
class WriteScope:
    """The rules for one call. It remembers what it has asked of the workspace, so it is used once.

    Attributes:
        made: The throw-away files and folders that the writes judged so far would make.
    """

    options: Options
    state: State
    turn: Turn
    made: list[str] = attrs.Factory(list)

    @cached_property
    def plan(self) -> Plan | None:
        """The plan, if one was accepted before this turn."""
        return Plan.in_force(self.state, self.turn)

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.options.workspace)

    @cached_property
    def protection(self) -> Protection:
        return Protection(self.options.protect, self.locator)

    @cached_property
    def scratch(self) -> list[PurePath]:
        """The scratch folders, with their links followed."""
        self.locator.fetch(self.options.scratch)
        return [self.locator.target(folder).real for folder in self.options.scratch]

    def violations(self, writes: Sequence[Write]) -> list[str]:
        """Why each of the first few writes that may not be made may not."""
        return list(dict.fromkeys(islice(filter(None, map(self._violation, writes)), _MAX_NAMED)))

    def is_scratch(self, real: PurePath) -> bool:
        """Whether an absolute path is in a scratch folder."""
        return self._is_in(real, self.scratch)

    def is_free(self, real: PurePath) -> bool:
        """Whether an absolute path needs no plan: it is in a scratch folder, or is the agent's throw-away."""
        return self._is_in(real, [*self.scratch, *self._throwaways])

    def first_own_file(self, paths: Sequence[str]) -> str | None:
        """The first of `paths` that is an existing file of the project, and not free, by its own name."""
        self.locator.fetch(paths)
        places = (place for place in map(self.locator.target, paths) if place.kind == "file")
        names = (place.relative for place in places if place.relative and not self._may_write(place.relative))
        return next(names, None)

    def _is_in(self, real: PurePath, folders: Sequence[PurePath]) -> bool:
        # A folder that holds the project, such as `/tmp`, does not make the project's own files free.
        return any(
            real.is_relative_to(folder)
            and not self._root.is_relative_to(real)
            and not (self._root.is_relative_to(folder) and real.is_relative_to(self._root))
            and ".git" not in real.relative_to(folder).parts
            for folder in folders
        )

    @cached_property
    def _root(self) -> PurePath:
        return self.locator.target(".").real

    @cached_property
    def _throwaways(self) -> list[PurePath]:
        return [self._root / path for path in record.throwaways(self.state)]

    @cached_property
    def _held(self) -> dict[str, str]:
        return record.held(self.state)

    def _violation(self, write: Write) -> str | None:
        place = write.place(self.locator)
        name = place.relative
        if name and (protected := self._protected(name, place, write)):
            return protected
        if (self.is_free(place.real) and place.kind != "invalid") or (
            write.how == "folder" and place.kind == "folder"
        ):
            return None
        if write.how == "some":
            return self._unseen(write.path, place)
        if name is None and place.kind != "invalid" and self._is_throwaway_outside(place):
            return None
        try:
            name = project_path(write.path, place)
        except OutOfBounds as error:
            return f"{error}, where no plan can reach"
        reason = self._unplanned(name, place, write)
        if reason and place.is_link and write.how == "content":
            return f"{write.path} is a link to {name}, and {reason}"
        return reason

    def _protected(self, name: str, place: PathInfo, write: Write) -> str | None:
        if not self.options.protect or write.how == "folder":
            return None
        if place.kind != "folder":
            found = name if self.protection.covers(name) else None
        elif write.how == "some" and name == ".":
            found = None  # `black .` most likely leaves them alone, and the audit tells if it does not
        else:
            found = next(filter(self.protection.covers, self.files_in(name)), None)
        # Putting back what a script has changed is the one write that a protected file may get.
        return (
            f"{found} is protected, so nothing may change it" if found and found not in self._held else None
        )

    def _unseen(self, path: str, place: PathInfo) -> str | None:
        """Under a plan, a write whose files cannot be seen runs like any script. Before one, it waits."""
        if self.plan or (place.relative is None and is_temporary(place.real)):
            return None
        if place.relative is None:
            return None if self._is_throwaway_outside(place) else f"it writes in {path}"
        if ".git" in place.relative.split("/"):
            return "it changes the git repository"
        if self._is_throwaway(place.relative, is_folder=True):
            return None
        return f"it writes files in {'the project' if place.relative == '.' else place.relative}"

    def _unplanned(self, name: str, place: PathInfo, write: Write) -> str | None:
        if self._may_write(name) or (self.plan and is_cache(name)):
            return None
        if self.plan and name in self.plan.opened:
            return f"{name} was planned only in this turn, so write it in your next"
        if self.plan and name in self.plan.changes:
            return f'{name} is planned as "no change"'
        if place.kind == "folder":
            files = self.files_in(name)
            if stray := next((file for file in files if not self._may_write(file)), None):
                return f"{name}/ holds {stray}, which is not planned to change"
            return None if files or self.plan else f"{name}/ is the project's"
        if place.kind == "missing":
            is_planned_parent = self.plan and any(one.startswith(f"{name}/") for one in self.plan.opened)
            if is_planned_parent or self._is_throwaway(name, is_folder=write.how == "folder"):
                return None
            if write.how == "folder" and self.options.explore == "audit":  # an empty folder changes no file
                return None
        return f"{name} is not in the plan" if self.plan else f"{name} would be a change to the project"

    def _may_write(self, name: str) -> bool:
        """Whether it is planned to change, is free, or has to be put back after an audit."""
        is_planned = self.plan is not None and self.plan.opens(name, self.turn)
        return is_planned or name in self._held or self.is_free(self._root / name)

    def _is_throwaway(self, name: str, *, is_folder: bool) -> bool:
        """Whether a path in the project is, or is in, something new with a throw-away name. Notes that."""
        if self.options.explore == "refuse" or (self.options.explore == "sandbox" and not self.plan):
            return False
        for candidate in throwaway_names(name, is_folder=is_folder):
            if self.locator.entry(candidate).kind == "missing":
                self.made.append(candidate)
                return True
        return False

    def _is_throwaway_outside(self, place: PathInfo) -> bool:
        """Outside the project, what is new or in a temporary folder is. A new dotfile is a setting."""
        real = place.real
        # A repository that the agent makes to try something is its own. One around the project is not.
        top = PurePath(*real.parts[: real.parts.index(".git")]) if ".git" in real.parts else real
        if self.options.explore == "refuse" or self._root.is_relative_to(top):
            return False
        if is_temporary(real):
            return True
        if place.kind != "missing" or real.name.startswith(".") or top != real:
            return False
        self.made.append(str(real))
        return True

    def files_in(self, folder: str) -> list[str]:
        """The paths from the root of all that a folder of the project holds, but for caches."""
        entries = self.options.workspace.walk(folder, skip=[f"*/{name}" for name in CACHE_FOLDERS])
        paths = (posixpath.normpath(f"{folder}/{path}") for path in entries if entries[path] != "folder")
        return [path for path in paths if not is_cache(path)]
