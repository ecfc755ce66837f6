"""Checks a submitted plan against the project and against what the model has read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from agentsensors._middleware.gate.reads import is_binary
from agentsensors._middleware.gate.record import Turn, is_same_turn
from agentsensors._middleware.gate.submission import is_no_change
from agentsensors._middleware.gate.territory import WriteScope
from agentsensors._project.edits import OutOfBounds, locate
from agentsensors._project.graph import Project

_DOTTED = re.compile(r"\w+(?:\.\w+)*")


class Review:
    """One plan's review.

    Args:
        reads: The turn in which each file was first shown, by any spelling of its path.
        turn: The plan's own turn.

    Attributes:
        changes: The plan, with one name for each file.
        problems: All that keeps it from being accepted.
        notes: What the model should know either way.
    """

    def __init__(self, territory: WriteScope, reads: Mapping[str, Turn], turn: Turn) -> None:
        self.changes: dict[str, str] = {}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._territory = territory
        self._root = territory.root
        self._read_earlier = self._located(path for path in reads if not is_same_turn(reads[path], turn))
        self._read_now = self._located(path for path in reads if is_same_turn(reads[path], turn))
        self._wanted: dict[str, list[str]] = {}  # why each file that the plan lacks should be in it

    def check(self, entries: Sequence[tuple[str, str]], required: Iterable[str], max_importers: int) -> None:
        for path, change in entries:
            try:
                self._add(path, change)
            except OutOfBounds as error:
                self.problems.append(f"{error}, so no plan can include it")
        if not self.changes and not self.problems:
            self.problems.append("The plan lists no file of the project")
        for module in required:
            self._require(module)
        for path, change in self.changes.items():
            self._check_entry(path, change)
            if max_importers and path.endswith(".py") and not is_no_change(change):
                self._want_importers(path, max_importers)
        for path, reasons in self._wanted.items():
            unread = self._unread(path)
            self.problems.append(
                f"{path} {' and '.join(reasons)}, but is not in the plan"
                + (f" and {unread}" if unread else "")
            )

    @cached_property
    def _project(self) -> Project:
        return Project(self._root)

    def _located(self, paths: Iterable[str]) -> set[str]:
        located = set()
        for path in paths:
            with suppress(OutOfBounds):
                located.add(locate(self._root, path))
        return located

    def _meanings(self, module: str) -> list[str]:
        """The files that a path or a dotted name may mean. A name that matches none is a new file's path."""
        path = locate(self._root, module)
        if (self._root / path).is_file() or not _DOTTED.fullmatch(module) or module.endswith(".py"):
            return [path]
        return sorted(self._located(self._project.files_of(module))) or [path]

    def _add(self, module: str, change: str) -> None:
        if self._territory.is_scratch(module):
            return
        path, *others = self._meanings(module)
        if others:
            self.problems.append(f"{module} could be {' or '.join([path, *others])}: give its path")
        elif (self._root / path).is_dir() or module.endswith("/") or "*" in module:
            self.problems.append(f"{module} is not one file: list each file")
        else:  # a file may be listed twice, and then what changes it counts
            both = [text for text in (self.changes.get(path, ""), change) if text]
            self.changes[path] = "; ".join([text for text in both if not is_no_change(text)] or both[:1])

    def _check_entry(self, path: str, change: str) -> None:
        if not change:
            self.problems.append(f'{path} has no description: say what will change, or "no change"')
        if unread := self._unread(path):
            self.problems.append(f"{path} {unread}")

    def _require(self, module: str) -> None:
        for path in self._meanings(module):
            if (self._root / path).exists():
                self._want(path, "is required")
            elif not any(_is_module(planned, module) for planned in self.changes):
                self._want(path, "is required (as a new file)")

    def _unread(self, path: str) -> str | None:
        if path in self._read_earlier or not (self._root / path).exists() or is_binary(self._root / path):
            return None
        if path in self._read_now:
            return "was read only in this turn, before you could see it"
        return "has not been read"

    def _want(self, path: str, reason: str) -> None:
        if path not in self.changes and not self._territory.is_scratch(path):
            self._wanted.setdefault(path, []).append(reason)

    def _want_importers(self, path: str, most: int) -> None:
        if not (self._root / path).is_file():
            return
        importers = self._project.importers(path, limit=most + 1)
        if len(importers) > most:
            self.notes.append(
                f"{path} is widely used (by up to {self._project.importer_count(path)} modules), so only the "
                f"{most} most coupled are asked for. Mind the others"
            )
        for importer in sorted(self._located(importers[:most])):
            self._want(importer, f"imports {path}")


def _is_module(path: str, dotted: str) -> bool:
    stem = "/" + dotted.replace(".", "/")
    return f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py"))
