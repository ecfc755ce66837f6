"""The workspace of a project on this machine."""

import fnmatch
import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from stat import S_IMODE, S_ISDIR, S_ISREG, S_IXUSR

import attrs

from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.git import LocalGit
from agentsensors._workspace.protocol import (
    ENVIRONMENT_MARKS,
    MAX_ENTRIES,
    FileChange,
    PathInfo,
    WorkspaceError,
)

# Listing and checking thousands of files with `Path` objects takes several times as long.
# ruff: noqa: PTH111, PTH113, PTH114, PTH116, PTH118, PTH123


# Some file systems keep times to two seconds, so a file this young can change and keep its time.
_SETTLED_SECONDS = 2
_LOCK_SECONDS = 20
_ONE_THREAD = threading.Lock()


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
        # New contents go into place by renaming, and the old come back if anything goes wrong.
        swaps = [_Swap(self.root / change.path, change) for change in changes]
        folders: list[Path] = []
        with _ONE_THREAD, _one_process(self.root):
            try:
                for swap in swaps:
                    for folder in reversed(swap.path.parents):
                        if not folder.exists():
                            folders.append(folder)
                            folder.mkdir()
                    swap.prepare()
                for swap in swaps:
                    swap.commit()
            except BaseException as error:
                stuck = ", ".join(str(swap) for swap in reversed(swaps) if not swap.undo())
                for folder in reversed(folders):
                    with suppress(OSError):
                        folder.rmdir()
                if stuck and isinstance(error, Exception):
                    raise WorkspaceError(f"{error}. These could not be put back: {stuck}") from error
                if isinstance(error, _Stale):
                    return False
                raise
            for swap in swaps:
                swap.clean()
        return True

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


class _Stale(Exception):
    """A file no longer holds what its change was made from."""


@contextmanager
def _one_process(root: Path) -> Iterator[None]:
    """Keep other processes' batches out, between the check of a file and its replacement.

    The lock is on the folder itself, so it leaves no file behind and dies with its process. The folders
    above are locked for sharing, which keeps out a batch whose root is one of them.
    """
    with ExitStack() as held:
        if sys.platform != "win32":
            for folder in (*reversed(root.parents), root):
                try:
                    descriptor = os.open(folder, os.O_RDONLY)
                except PermissionError:
                    continue
                held.callback(os.close, descriptor)
                _lock(descriptor, folder, is_shared=folder != root)
        yield


def _lock(descriptor: int, folder: Path, *, is_shared: bool) -> None:
    import fcntl

    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(descriptor, (fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.002)
        except OSError:  # some network file systems cannot lock a folder
            return None
    raise OSError(f"another process has kept {folder} locked for {_LOCK_SECONDS} seconds")


class _Swap:
    """One change, with its new contents and its original in hidden files beside it."""

    def __init__(self, path: Path, change: FileChange) -> None:
        stem = f".agentsensors-{os.urandom(8).hex()}"
        self.path = path
        self.change = change
        self._original = path.with_name(f"{stem}.old")
        self._staged = path.with_name(f"{stem}.new")
        self._is_begun = False

    def __str__(self) -> str:
        where = "which is new" if self.change.before is None else f"whose original is {self._original.name}"
        return f"{self.path} ({where})"

    def prepare(self) -> None:
        path, before, after = self.path, self.change.before, self.change.after
        self._check()
        status = None if before is None else path.stat()
        if after is not None:
            _write(self._staged, after, status)
        if before is not None:
            try:
                os.link(path, self._original)
            except OSError:  # not every file system has hard links
                _write(self._original, before, status)

    def commit(self) -> None:
        self._check()  # again, since an editor takes no lock
        self._is_begun = True  # before the step, since an interrupt can come just after it
        if self.change.after is None:
            self.path.unlink()
        else:
            self._staged.replace(self.path)

    def undo(self) -> bool:
        path, before = self.path, self.change.before
        try:
            if self._is_begun and before is None:
                path.unlink(missing_ok=True)
            elif self._is_begun and not (path.exists() and path.samefile(self._original)):
                self._original.replace(path)
        except OSError:
            return False
        self.clean()
        return True

    def clean(self) -> None:
        for leftover in (self._staged, self._original):
            with suppress(OSError):
                leftover.unlink()

    def _check(self) -> None:
        if (self.path.read_bytes() if self.path.exists() else None) != self.change.before:
            raise _Stale(f"{self.path.name} was changed by something else meanwhile")


def _write(path: Path, data: bytes, like: os.stat_result | None) -> None:
    # Private until it has the original's mode, since the original may be a secret.
    mode = 0o600 if like else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if like:
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(path, like.st_uid, like.st_gid)
        path.chmod(S_IMODE(like.st_mode))
