"""What every workspace offers."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal, Protocol, runtime_checkable

import attrs

MAX_ENTRIES = 200_000
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class WorkspaceError(Exception):
    """The workspace gave no answer that can be trusted.

    It is no `OSError`, so that it cannot be mistaken for a missing file.
    """


@attrs.frozen
class PathInfo:
    """Where a path leads, with `~`, `..` and links followed.

    Attributes:
        real: The absolute path.
        relative: The POSIX path from the project's root, or `None` if it is outside the project.
        kind: What is there. A path is "invalid" if no file could have it.
        is_link: Whether the path's own last part is a symbolic link.
        is_executable: Whether it is a file that its owner may run.
    """

    real: PurePath
    relative: str | None
    kind: Literal["file", "folder", "other", "missing", "invalid"]
    is_link: bool = False
    is_executable: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class FileChange:
    """A file's bytes before and after a change, each `None` where there is no file."""

    path: str
    before: bytes | None
    after: bytes | None


@runtime_checkable
class Workspace(Protocol):
    """The project's files, on this machine or another.

    A path is absolute or relative to `root`. Each method takes a batch, since a call may cost a round trip.
    Any of them may block, be called from several threads, and raise `WorkspaceError`.
    """

    @property
    def root(self) -> PurePath:
        """The project's folder, as an absolute path on its own machine."""

    def stat(self, paths: Sequence[str]) -> list[PathInfo]:
        """Where each path leads, and what is there."""

    def walk(
        self, folder: str = ".", *, skip: Sequence[str] = (), depth: int | None = None
    ) -> dict[str, str]:
        """What is under a folder. Links and Python environments are listed, but not entered.

        Args:
            folder: Where to start. If it is no folder, nothing is under it.
            skip: Patterns of further folders not to enter, matched against `/` and the path from `folder`.
                `*` stands for any text, slashes too.
            depth: How many levels to list, or `None` for all.

        Returns:
            "file", "folder", "link" or "other", by POSIX path from `folder`. It stops at 200,000 entries.
        """

    def read(self, paths: Sequence[str], *, limit: int | None = None) -> dict[str, bytes]:
        """The bytes, or the first `limit` bytes, of each path that leads to a readable regular file."""

    def checksums(self, paths: Sequence[str]) -> dict[str, str]:
        """What POSIX `cksum` prints, as in "3015617425 6", for each path that `read` could read."""

    def write(self, changes: Sequence[FileChange]) -> bool:
        """Make every change or none. Files keep their modes, and missing folders are made.

        Returns:
            False, with nothing changed, if a file no longer holds its `before`.

        Raises:
            OSError: A step failed, and nothing is changed.
            WorkspaceError: Some of the files may be changed.
        """

    def git(self, commands: Sequence[Sequence[str]], *, stdin: bytes = b"") -> list[bytes | None]:
        """Run `git` in the root with each list of arguments, giving each the same input.

        Returns:
            What each printed, or `None` if it failed or there is no git.
        """
