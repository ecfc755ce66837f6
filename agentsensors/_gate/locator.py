"""Where paths lead, asked of the workspace in batches and once each."""

import posixpath
from collections.abc import Iterable

from agentsensors._workspace.protocol import PathInfo, Workspace


class Locator:
    """Remembers the answers, so make one for each check of a call or a plan."""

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
