"""Puts new contents in place by renaming, and puts the old back if anything goes wrong."""

import os
import stat
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentsensors._workspace.protocol import FileChange, WorkspaceError

_LOCK_SECONDS = 20
_ONE_THREAD = threading.Lock()


class _Stale(Exception):
    """A file no longer holds what its change was made from."""


def write(root: Path, changes: Sequence[FileChange]) -> bool:
    """See `Workspace.write`."""
    swaps = [_Swap(root / change.path, change) for change in changes]
    folders: list[Path] = []
    with _ONE_THREAD, _one_process(root):
        try:
            for swap in swaps:
                _make_folders(swap.path.parent, folders)
                swap.prepare()
            for swap in swaps:
                swap.commit()
        except BaseException as error:
            _undo(swaps, folders, error)
            if isinstance(error, _Stale):
                return False
            raise
        for swap in swaps:
            swap.clean()
    return True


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
        path = self.path
        self._check()  # again, since an editor takes no lock
        self._is_begun = True  # before the step, since an interrupt can come just after it
        if self.change.after is None:
            path.unlink()
        else:
            self._staged.replace(path)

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
        path.chmod(stat.S_IMODE(like.st_mode))


def _make_folders(folder: Path, made: list[Path]) -> None:
    for missing in reversed([one for one in (folder, *folder.parents) if not one.exists()]):
        made.append(missing)
        missing.mkdir()


def _undo(swaps: Sequence[_Swap], folders: Sequence[Path], error: BaseException) -> None:
    stuck = [swap for swap in reversed(swaps) if not swap.undo()]
    for folder in reversed(folders):
        with suppress(OSError):
            folder.rmdir()
    if stuck and isinstance(error, Exception):
        raise WorkspaceError(f"{error}. These could not be put back: {', '.join(map(str, stuck))}") from error
