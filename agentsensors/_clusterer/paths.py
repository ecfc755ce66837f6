"""Maps the paths in a log, which may come from another machine, onto the project's files."""

import posixpath
import re
from collections.abc import Sequence

from agentsensors._runs.frames import is_library_path
from agentsensors._source.files import Files

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_MAX_DEPTH = 30


class Paths:
    """Gives a path only for a file inside the root, so that no log can make us read another.

    Args:
        logged_root: The folder that the runner names as the project's.
        test_file: One test's file as the log prints it, which shows where the runner was started.
        mentioned: The words of the call. They decide if that file's name fits several folders.
    """

    def __init__(
        self, files: Files, logged_root: str | None, test_file: str = "", mentioned: Sequence[str] = ()
    ) -> None:
        self._files = files
        self._own_root = files.root.as_posix().rstrip("/") + "/"
        self._logged_root = (logged_root or "").replace("\\", "/").rstrip("/") + "/"
        self._start = self._starting_folder(_normal(test_file), [self._logged_root, *mentioned])
        self._found: dict[str, str | None] = {}

    def in_project(self, printed: str) -> str | None:
        """The project's file that a printed path means, relative to the root."""
        if printed not in self._found:
            self._found[printed] = self._find(_normal(printed))
        return self._found[printed]

    def shown(self, printed: str) -> str:
        """As `in_project`, or else the printed path without the log's own root."""
        return self.in_project(printed) or self._unrooted(printed.replace("\\", "/")).removeprefix("./")

    def _starting_folder(self, test_file: str, hints: Sequence[str]) -> str:
        """With its final slash, or nothing for the root. `cd b` and `rootdir: /x/b` both hint at b."""
        folders = [path.removesuffix(test_file) for path in self._ending_in(test_file)]
        for hint in hints:
            path = _normal(hint.strip("();&'\""))
            named = [folder for folder in folders if f"/{path}/".endswith(f"/{folder}")]
            if deepest := max(named, key=len, default=""):
                return deepest
        return folders[0] if len(folders) == 1 else ""

    def _unrooted(self, path: str) -> str:
        roots = [
            root for root in (self._own_root, self._logged_root) if root != "/" and path.startswith(root)
        ]
        return path.removeprefix(roots[0]) if roots else path

    def _find(self, path: str) -> str | None:
        relative = self._unrooted(path)
        start = "" if path.startswith(self._own_root) else self._start
        for candidate in (posixpath.normpath(start + relative), relative):
            if self._exists(candidate):
                return candidate
        _, is_installed, module = path.rpartition("-packages/")
        if is_installed:  # tox and nox test an installed copy
            dotted = module.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            found = self._files.module(dotted, self._start)
            return found if found and f"/{found}".endswith(f"/{module}") and self._exists(found) else None
        if is_library_path(path):
            return None
        parts = relative.split("/")
        if _ABSOLUTE.match(relative) or parts[0] == "..":
            tails = ["/".join(parts[cut:]) for cut in range(max(len(parts) - _MAX_DEPTH, 1), len(parts))]
            return next(
                filter(self._exists, (folder + tail for tail in tails for folder in (start, ""))), None
            )
        below = self._ending_in(relative)
        return below[0] if len(below) == 1 else None

    def _ending_in(self, tail: str) -> list[str]:
        return [
            path for path in self._files.by_name[posixpath.basename(tail)] if f"/{path}".endswith(f"/{tail}")
        ]

    def _exists(self, path: str) -> bool:
        if path.endswith(".py"):
            return path in self._files.paths
        if _ABSOLUTE.match(path) or path.startswith("..") or is_library_path(path):
            return False
        return self._files.has(path)


def _normal(printed: str) -> str:
    return posixpath.normpath(printed.replace("\\", "/").removeprefix("file://"))
