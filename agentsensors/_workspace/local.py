"""The workspace of a project on this machine."""

# Listing and checking thousands of files with `Path` objects takes several times as long.
# ruff: noqa: PTH111, PTH113, PTH114, PTH116, PTH118, PTH123

import fnmatch
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG, S_IXUSR

import attrs

from agentsensors._workspace import local_write
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.git import LocalGit
from agentsensors._workspace.protocol import (
    ENVIRONMENT_MARKS,
    MAX_ENTRIES,
    FileChange,
    PathInfo,
    WorkspaceError,
)

# Some file systems keep times to two seconds, so a file this young can change and keep its time.
_SETTLED_SECONDS = 2


def _real(root: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(root)))


@attrs.frozen
class LocalWorkspace:
    """A project on this machine. A path given as `root` stands for one of these.

    See `Workspace` for the methods.

    Attributes:
        root: The project's folder, with its links followed.
    """

    root: Path = attrs.field(converter=_real)

    def stat(self, paths: Sequence[str]) -> list[PathInfo]:
        return [self._stat(path) for path in paths]

    def walk(
        self, folder: str = ".", *, skip: Sequence[str] = (), depth: int | None = None
    ) -> dict[str, str]:
        is_skipped = re.compile("|".join(map(fnmatch.translate, skip)) or "(?!)").match
        top = os.path.join(self.root, folder, "")
        found: dict[str, str] = {}
        pending = [""]
        for below in pending:  # grows as it goes: breadth first, so that the limit cuts the deepest
            try:
                kinds = {entry.name: _kind(entry) for entry in os.scandir(top + below)}
            except (OSError, ValueError):
                continue
            if below and not kinds.keys().isdisjoint(ENVIRONMENT_MARKS):
                continue
            for name in sorted(kinds)[: MAX_ENTRIES - len(found)]:
                path = below + name
                found[path] = kinds[name]
                if kinds[name] == "folder" and path.count("/") + 1 != depth and not is_skipped(f"/{path}"):
                    pending.append(f"{path}/")
            if len(found) == MAX_ENTRIES:
                break
        return found

    def read(self, paths: Sequence[str], *, limit: int | None = None) -> dict[str, bytes]:
        found = {}
        for path in paths:
            whole = os.path.join(self.root, path)
            if os.path.isfile(whole):  # opening a pipe would block
                try:
                    with suppress(FileNotFoundError, PermissionError), open(whole, "rb") as file:
                        found[path] = file.read(limit)
                except OSError as error:  # a failing disk, or no descriptors left
                    raise WorkspaceError(f"{path} could not be read: {error}") from error
        return found

    def checksums(self, paths: Sequence[str]) -> dict[str, str]:
        found = {}
        settled = time.time() - _SETTLED_SECONDS
        for path in paths:
            whole = os.path.join(self.root, path)
            with suppress(OSError, ValueError):
                status = os.stat(whole)
                if S_ISREG(status.st_mode):
                    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                    is_settled = max(status.st_mtime, status.st_ctime) < settled
                    found[path] = _cached_checksum(whole, stamp) if is_settled else _checksum(whole)
        return found

    def write(self, changes: Sequence[FileChange]) -> bool:
        return local_write.write(self.root, changes)

    def git(self, commands: Sequence[Sequence[str]], *, stdin: bytes = b"") -> list[bytes | None]:
        try:
            return LocalGit(self.root).git(commands, stdin=stdin)
        except TimeoutError as error:
            raise WorkspaceError(str(error)) from error

    def stamps(self, paths: Sequence[str]) -> dict[str, list[int]]:
        """For each path that exists, its time of last change, its size and more. Any write changes them."""
        found, top = {}, os.path.join(self.root, "")
        for path in paths:
            try:
                status = os.lstat(top + path)
            except (OSError, ValueError):
                continue
            found[path] = [status.st_ctime_ns, status.st_size, status.st_mtime_ns]
        return found

    def _stat(self, path: str) -> PathInfo:
        try:
            whole = os.path.join(self.root, os.path.expanduser(path))
            real = Path(os.path.realpath(whole))
            mode = real.stat().st_mode if real.exists() else None
        except (OSError, ValueError):  # too long, or with a null character
            return PathInfo(self.root, None, "invalid")
        relative = real.relative_to(self.root).as_posix() if real.is_relative_to(self.root) else None
        is_link = os.path.islink(whole)
        if mode is None:
            return PathInfo(real, relative, "missing", is_link)
        if S_ISREG(mode):
            return PathInfo(real, relative, "file", is_link, is_executable=bool(mode & S_IXUSR))
        return PathInfo(real, relative, "folder" if S_ISDIR(mode) else "other", is_link)


def _kind(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "link"
    if entry.is_file():
        return "file"
    return "folder" if entry.is_dir() else "other"


def _checksum(path: str) -> str:
    with open(path, "rb") as file:
        return checksum(iter(partial(file.read, 2**18), b""))


@lru_cache(maxsize=50_000)
def _cached_checksum(path: str, stamp: tuple[int, ...]) -> str:
    return _checksum(path)
