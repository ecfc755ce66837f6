"""From the paths in a line to files on disk. Nothing else in the package looks at the disk."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self

import attrs

from agentsensors._effects.shell.words import SEVERAL, is_unknown


def under(folder: str, path: str) -> str:
    """`path` as seen from outside `folder`. `..` is kept, since it may follow a link."""
    return path if path.startswith("~") else posixpath.join(folder, path)


def matches(path: str) -> list[str]:
    """What a path in a line stands for: itself, its wildcards' matches, or nothing if it is unknown."""
    if is_unknown(path):
        return []
    path = os.path.expanduser(path)  # noqa: PTH111 (Path raises for an unknown user)
    if SEVERAL not in path:
        return [path]
    pattern = re.sub(rf"(?<!{SEVERAL})[*?\[]", r"[\g<0>]", path).replace(SEVERAL, "")
    return sorted(glob.glob(pattern))  # noqa: PTH207 (Path.glob takes no absolute pattern)


@attrs.frozen
class Target:
    """A path that a line writes.

    Attributes:
        sources: What is copied or moved to it, or into it if it is a folder.
        is_folder: It is only made as a folder, so no file in it changes.
        if_missing: It is written even if its wildcards match nothing, under its own spelling.
    """

    path: str
    sources: tuple[str, ...] = ()
    is_folder: bool = False
    if_missing: bool = False

    def under(self, folder: str) -> Self:
        sources = tuple(under(folder, source) for source in self.sources)
        return attrs.evolve(self, path=under(folder, self.path), sources=sources)

    def named(self) -> list[str]:
        """The paths that would change, as far as the line alone tells. Wildcards stay as they are."""
        if is_unknown(self.path):
            return []
        into = posixpath.basename(self.path) in ("", ".", "..") or len(self.sources) > 1
        names = [posixpath.basename(one.rstrip("/")) for one in self.sources if into and not is_unknown(one)]
        paths = [under(self.path, name) for name in names] or [self.path]
        return [path.replace(SEVERAL, "") for path in paths]

    def paths(self) -> Iterator[str]:
        """The files and folders that would change, as far as they are known."""
        found = matches(self.path)
        if not found and self.if_missing and not is_unknown(self.path):
            found = [self.path.replace(SEVERAL, "")]
        for path in found:
            if self.sources:
                yield from self._copies(path)
            elif not (self.is_folder and os.path.isdir(path)):  # noqa: PTH112 (never raises)
                yield path

    def _copies(self, destination: str) -> Iterator[str]:
        into = destination.endswith("/") or Path(destination).is_dir()
        if not into and any(map(is_unknown, self.sources)):
            yield destination
        for source in chain.from_iterable(map(matches, self.sources)):
            copy = Path(destination, posixpath.basename(source.rstrip("/")) if into else "")
            if Path(source).is_dir():
                files = (file for file in Path(source).rglob("*") if not file.is_dir())
                yield from (str(copy / file.relative_to(source)) for file in files)
            else:
                yield str(copy)
