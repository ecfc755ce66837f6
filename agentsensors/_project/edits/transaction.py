"""Puts new contents in place by renaming, and puts the old back if anything goes wrong."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs


class NotRestored(Exception):
    """A fault stopped a batch, and another stopped its undoing. The message says where the originals are."""


@attrs.define
class Change:
    """A file's bytes before and after, each `None` where there is no file."""

    path: Path
    before: bytes | None
    after: bytes | None


def apply(changes: Sequence[Change]) -> None:
    """Make every change, or raise and make none.

    Raises:
        OSError: A step failed, and the files are as they were.
        NotRestored: Some files are not as they were.
    """
    swaps = [_Swap(change) for change in changes]
    folders: list[Path] = []
    try:
        for swap in swaps:
            _make_folders(swap.change.path.parent, folders)
            swap.prepare()
        for swap in swaps:
            swap.commit()
    except BaseException as error:
        _undo(swaps, folders, error)
        raise
    for swap in swaps:
        swap.clean()


class _Swap:
    """One change, with its new contents and its original in hidden files beside it."""

    def __init__(self, change: Change) -> None:
        stem = f".agentsensors-{os.urandom(8).hex()}"
        self.change = change
        self._original = change.path.with_name(f"{stem}.old")
        self._staged = change.path.with_name(f"{stem}.new")
        self._is_begun = False

    def __str__(self) -> str:
        where = "which is new" if self.change.before is None else f"whose original is {self._original.name}"
        return f"{self.change.path} ({where})"

    def prepare(self) -> None:
        path, before, after = self.change.path, self.change.before, self.change.after
        status = None if before is None else path.stat()
        if after is not None:
            _write(self._staged, after, status)
        if before is not None:
            try:
                os.link(path, self._original)
            except OSError:  # not every file system has hard links
                _write(self._original, before, status)

    def commit(self) -> None:
        path = self.change.path
        if (path.read_bytes() if path.exists() else None) != self.change.before:
            raise OSError(f"{path.name} was changed by something else meanwhile")
        self._is_begun = True  # before the step, since an interrupt can come just after it
        if self.change.after is None:
            path.unlink()
        else:
            self._staged.replace(path)

    def undo(self) -> bool:
        path, before = self.change.path, self.change.before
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
        raise NotRestored(f"{error}. These could not be put back: {', '.join(map(str, stuck))}") from error
