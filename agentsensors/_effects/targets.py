"""What a call is seen to write, before anything is known of the files that exist."""

from typing import Literal, NamedTuple, TypeAlias

import attrs

How: TypeAlias = Literal["content", "entry", "folder", "changed", "untracked", "unversioned", "patch", "some"]


@attrs.frozen
class WriteTarget:
    """A path that a call writes, and how.

    Attributes:
        path: Absolute, or relative to the folder in which the tools run. It may start with `~`.
        how: What happens at `path`:

            - `"content"`: the file is written, through any link.
            - `"entry"`: the name itself is removed, moved or replaced. A link's target is left alone.
            - `"folder"`: it is made as a folder.
            - `"changed"`: git puts back the uncommitted changes in it.
            - `"untracked"`: git deletes the untracked files in it. `"unversioned"` adds the ignored ones.
            - `"patch"`: it is a patch, and the files that it names are written.
            - `"some"`: files in this folder are written, and the call does not show which.
        sources: What is copied or moved to `path`, or into it if it is a folder.
        is_pattern: Whether `path` and `sources` are glob patterns, in which `**` stands for any folders.
    """

    path: str
    how: How = "content"
    sources: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    is_pattern: bool = attrs.field(default=False, kw_only=True)


class Step(NamedTuple):
    """One simple command of a shell line.

    Attributes:
        words: The program and its arguments, without wrappers: `pytest -q` for `timeout 60 pytest -q`.
            A redirect into a file is a step of its own before its command, and has none.
        folder: Where it runs, after any `cd`.
        may_write: Whether it writes, or is not known to only read.
        writes: The paths that it names for writing.
        settings: The `NAME=value` words before it.
    """

    words: tuple[str, ...]
    folder: str
    runs_tests: bool = False
    may_write: bool = False
    writes: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
