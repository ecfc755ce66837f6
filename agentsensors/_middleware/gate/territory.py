"""Where a plan may reach, and whether a write keeps to the plan."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

from agentsensors._middleware.gate.record import Plan, Turn
from agentsensors._project.edits import OutOfBounds, locate, resolve

_MAX_NAMED = 10
# Tools make these again at will, so no plan need list what is in them.
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})


@attrs.frozen
class WriteScope:
    """The project's folder and the scratch folders, with their links followed."""

    root: Path
    scratch: tuple[Path, ...]

    def is_scratch(self, path: str) -> bool:
        """A scratch folder that holds the project, such as `/tmp`, does not make the project scratch."""
        real = resolve(self.root, path)
        return any(
            real.is_relative_to(folder)
            and not self.root.is_relative_to(real)
            and not (self.root.is_relative_to(folder) and real.is_relative_to(self.root))
            and ".git" not in real.relative_to(folder).parts
            for folder in self.scratch
        )

    def strays(self, paths: Iterable[str], plan: Plan, turn: Turn) -> list[str]:
        """Why the plan does not let each of the first few such `paths` be written in `turn`."""
        reasons: dict[str, None] = {}
        for path in paths:
            try:
                reason = None if self.is_scratch(path) else self._stray(locate(self.root, path), plan, turn)
            except OutOfBounds as error:
                reason = f"{error}, where no plan can reach"
            if reason:
                reasons[reason] = None
            if len(reasons) == _MAX_NAMED:
                break
        return list(reasons)

    def _stray(self, name: str, plan: Plan, turn: Turn) -> str | None:
        if plan.opens(name, turn) or not _CACHES.isdisjoint(name.split("/")):
            return None
        if name in plan.opened:
            return f"{name} was planned only in this turn, so write it in your next"
        if name in plan.changes:
            return f'{name} is planned as "no change"'
        if (self.root / name).is_dir():
            held = next((file for file in self._files(name) if not plan.opens(file, turn)), None)
            return held and f"{name}/ holds {held}, which is not planned to change"
        is_new_parent = not (self.root / name).exists() and any(
            one.startswith(f"{name}/") for one in plan.opened
        )
        return None if is_new_parent else f"{name} is not in the plan"

    def _files(self, name: str) -> Iterator[str]:
        for folder, folders, files in os.walk(self.root / name):
            folders[:] = sorted(set(folders) - _CACHES)
            links = [one for one in folders if Path(folder, one).is_symlink()]
            yield from (Path(folder, one).relative_to(self.root).as_posix() for one in sorted(files + links))
