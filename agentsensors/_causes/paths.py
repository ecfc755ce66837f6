"""Maps the paths in a log, which may come from another machine, onto the project's files."""

import posixpath
import re

from agentsensors._project.graph.files import Files
from agentsensors._runs import is_library_path

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


class Paths:
    """Gives a path only for a file inside the root, so that no log can make us read another."""

    def __init__(self, files: Files, logged_root: str | None) -> None:
        self._files = files
        roots = [files.root.as_posix(), (logged_root or "").replace("\\", "/")]
        self._roots = [root.rstrip("/") + "/" for root in roots if root]
        self._found: dict[str, str | None] = {}

    def in_project(self, printed: str) -> str | None:
        """The project's file that a printed path means, relative to the root."""
        if printed not in self._found:
            self._found[printed] = self._find(
                posixpath.normpath(printed.replace("\\", "/").removeprefix("file://"))
            )
        return self._found[printed]

    def shown(self, printed: str) -> str:
        """As `in_project`, or else the printed path without the log's own root."""
        path = printed.replace("\\", "/")
        return self.in_project(printed) or self._unrooted(path).removeprefix("./")

    def _unrooted(self, path: str) -> str:
        return next((path.removeprefix(root) for root in self._roots if path.startswith(root)), path)

    def _find(self, path: str) -> str | None:
        relative = self._unrooted(path)
        if self._exists(relative):
            return relative
        _, is_installed, module = path.rpartition("-packages/")
        if is_installed:  # tox and nox test an installed copy
            found = self._files.module(module.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
            return found if found and f"/{found}".endswith(f"/{module}") and self._exists(found) else None
        if is_library_path(path):
            return None
        parts = relative.split("/")
        if _ABSOLUTE.match(relative) or parts[0] == "..":
            tails = ["/".join(parts[start:]) for start in range(max(len(parts) - 30, 1), len(parts))]
            return next(filter(self._exists, tails), None)
        # The runner was started in a folder below the root.
        below = [one for one in self._files.named(parts[-1]) if one.endswith(f"/{relative}")]
        named_by_log = [one for one in below if self._roots[-1].endswith("/" + one.removesuffix(relative))]
        return (named_by_log or below)[0] if len(named_by_log or below) == 1 else None

    def _exists(self, path: str) -> bool:
        if path.endswith(".py"):
            return path in self._files.paths
        if _ABSOLUTE.match(path) or path.startswith("..") or is_library_path(path):
            return False
        return self._files.has(path)
