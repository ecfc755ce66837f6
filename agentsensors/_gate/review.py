"""Checks a submitted plan against the project and against what the model has read."""

import codecs
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from agentsensors._gate.record import Turn, is_same_turn
from agentsensors._gate.scope import WriteScope
from agentsensors._gate.submission import is_no_change
from agentsensors._source.project import Project
from agentsensors._workspace.paths import OutOfBounds, project_path

_DOTTED = re.compile(r"\w+(?:\.\w+)*")
_BINARY_PROBE_BYTES = 8000  # as far as git looks for a null byte


class Review:
    """One plan's review.

    Args:
        scope: The project and its rules, in the plan's own turn.
        reads: The turn in which each file was first shown, by any spelling of its path.

    Attributes:
        changes: The plan, with one name for each file.
        problems: All that keeps it from being accepted.
        notes: What the model should know either way.
    """

    def __init__(self, scope: WriteScope, reads: Mapping[str, Turn]) -> None:
        self.changes: dict[str, str] = {}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._scope = scope
        self._locator = scope.locator
        self._read_earlier = self._located(
            [path for path in reads if not is_same_turn(reads[path], scope.turn)]
        )
        self._read_now = self._located([path for path in reads if is_same_turn(reads[path], scope.turn)])
        self._wanted: dict[str, list[str]] = {}  # why each file that the plan lacks should be in it

    def check(self, entries: Sequence[tuple[str, str]], max_importers: int) -> None:
        """Fill in `changes`, `problems` and `notes` for the submitted `(path, change)` pairs."""
        required = self._scope.options.required_modules
        self._locator.fetch([*(path for path, _ in entries), *required])
        for path, change in entries:
            try:
                self._add(path, change)
            except OutOfBounds as error:
                self.problems.append(f"{error}, so no plan can include it")
        if not self.changes and not self.problems:
            self.problems.append("The plan lists no file of the project")
        self._locator.fetch(self.changes)
        for module in required:
            self._require(module)
        for path, change in self.changes.items():
            if max_importers and path.endswith(".py") and not is_no_change(change):
                self._want_importers(path, change, max_importers)
        unread = self._unread([*self.changes, *self._wanted])
        for path, change in self.changes.items():
            self._check_entry(path, change, unread.get(path))
        for path, reasons in self._wanted.items():
            and_unread = f" and {unread[path]}" if path in unread else ""
            self.problems.append(f"{path} {' and '.join(reasons)}, but is not in the plan{and_unread}")

    @cached_property
    def _project(self) -> Project:
        return Project(self._scope.options.workspace)

    def _located(self, paths: Sequence[str]) -> set[str]:
        self._locator.fetch(paths)
        located = set()
        for path in paths:
            with suppress(OutOfBounds):
                located.add(project_path(path, self._locator.target(path)))
        return located

    def _meanings(self, module: str) -> list[str]:
        """The files that a path or a dotted name may mean. A name that matches none is a new file's path."""
        place = self._locator.entry(module)
        path = project_path(module, place)
        if place.kind == "file" or not _DOTTED.fullmatch(module) or module.endswith(".py"):
            return [path]
        return sorted(self._located(self._project.files_of(module))) or [path]

    def _add(self, module: str, change: str) -> None:
        place = self._locator.entry(module)
        if self._scope.is_scratch(place.real):
            return
        path, *others = self._meanings(module)
        if others:
            self.problems.append(f"{module} could be {' or '.join([path, *others])}: give its path")
        elif self._locator.entry(path).kind == "folder" or module.endswith("/") or "*" in module:
            self.problems.append(f"{module} is not one file: list each file")
        else:  # a file may be listed twice, and then what changes it counts
            both = [text for text in (self.changes.get(path, ""), change) if text]
            self.changes[path] = "; ".join([text for text in both if not is_no_change(text)] or both[:1])

    def _check_entry(self, path: str, change: str, unread: str | None) -> None:
        if not change:
            self.problems.append(f'{path} has no description: say what will change, or "no change"')
        if unread:
            self.problems.append(f"{path} {unread}")
        if is_no_change(change):
            return
        if self._scope.protection.covers(path):
            self.problems.append(f"{path} is protected, so no plan can change it. Meet it as it stands")
        target = self._locator.target(path)
        if target.is_link and target.relative not in self.changes:
            self.notes.append(f"{path} is a link. To change what it leads to, plan that file by its own path")

    def _require(self, module: str) -> None:
        for path in self._meanings(module):
            place = self._locator.target(path)
            if place.kind != "missing":
                self._want(place.relative or path, "is required")
            elif not any(_is_module(planned, module) for planned in self.changes):
                self._want(path, "is required (as a new file)")

    def _unread(self, paths: Sequence[str]) -> dict[str, str]:
        """What is amiss with each of `paths` that needs a read. To read a link is to read its target."""
        self._locator.fetch(paths)
        places = {path: self._locator.target(path) for path in paths}
        names = {
            path: place.relative
            for path, place in places.items()
            if place.kind == "file" and place.relative and place.relative not in self._read_earlier
        }
        starts = self._scope.options.workspace.read(list(names), limit=_BINARY_PROBE_BYTES) if names else {}
        return {
            path: "was read only in this turn, before you could see it"
            if name in self._read_now
            else "has not been read"
            for path, name in names.items()
            if not _is_binary(starts.get(path, b""))
        }

    def _want(self, path: str, reason: str) -> None:
        if path not in self.changes and not self._scope.is_free(self._locator.target(path).real):
            self._wanted.setdefault(path, []).append(reason)

    def _want_importers(self, path: str, change: str, most: int) -> None:
        if self._locator.target(path).kind != "file":
            return
        importers = self._project.importers(path, limit=most + 1, change=change)
        if len(importers) > most:
            self.notes.append(
                f"{path} is widely used (by up to {self._project.importer_count(path)} modules), so only the "
                f"{most} most coupled are asked for. Mind the others"
            )
        for importer in sorted(self._located(importers[:most])):
            self._want(importer, f"imports {path}")


def _is_binary(start: bytes) -> bool:
    """Whether a file holds no text that a model could read. Text in UTF-16 has null bytes too."""
    return b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _is_module(path: str, dotted: str) -> bool:
    stem = "/" + dotted.replace(".", "/")
    return f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py"))
