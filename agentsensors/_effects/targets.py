"""What a call is seen to write, judged from its spelling: targets, patches, and globs that they touch."""

import codecs
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, TypeAlias

import attrs

How: TypeAlias = Literal["content", "entry", "folder", "changed", "untracked", "unversioned", "patch", "some"]
_ENVELOPE = r"(?m)^[ \t]*+\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)"
_DIFF = (
    r"(?m)^--- ([^\t\n]++).*\n\+\+\+ ([^\t\n]+)"
    r"|^(?:rename from|rename to|copy to) (.+)"
    # The only header of a binary file, an empty file or a change of mode.
    r'|^diff --git (?>.*? (?="?b/))(.+)'
)
_WILDCARD = re.compile(r"[*?]|\[.*\]")
_EXTENSION = r"[^/.]\.\w+$"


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


def patch_paths(patch: str) -> list[str]:
    """The paths in a `*** Begin Patch` envelope or a unified diff, with both ends of a move."""
    paths = [path.strip() for path in re.findall(_ENVELOPE, patch)]
    for old, new, moved, header in [] if paths else re.findall(_DIFF, patch):
        paths += [_unquoted(old).removeprefix("a/"), _unquoted(new).removeprefix("b/")]
        paths += [_unquoted(moved), _unquoted(header).removeprefix("b/")]
    return [path for path in dict.fromkeys(paths) if path and path != "/dev/null"]


def _unquoted(path: str) -> str:
    """Git quotes an unusual name, and spells its bytes in octal."""
    path = path.strip()
    if not re.fullmatch(r'"(?>(?:[^"\\]|\\[0-3][0-7]{2}|\\["\\tn])*)"', path):
        return path
    return (
        codecs.decode(path[1:-1].encode(errors="replace"), "unicode_escape")
        .encode("latin-1")
        .decode(errors="replace")
    )


def touches(target: WriteTarget, glob: str, root: str | None) -> bool:
    """See `Effects.touches`."""
    if "/" not in glob.rstrip("/") and glob != ".":
        glob = f"**/{glob}"
    wanted = _parts(glob.removeprefix(f"{root or ''}/"))
    return any(
        _reaches(parts, wanted, is_tree, target.is_pattern)
        for path, is_tree in _written(target)
        for parts in _readings(path, root)
    )


def _written(target: WriteTarget) -> Iterator[tuple[str, bool]]:
    """Each path that may be written, and whether it may be a folder whose files go with it."""
    for source in target.sources:
        is_tree = not re.search(_EXTENSION, source)
        yield copy_of(source, target.path), is_tree
        yield target.path, is_tree and bool(_parts(target.path))
    if not target.sources and target.how != "patch":
        yield target.path, target.how not in ("content", "folder") and not re.search(_EXTENSION, target.path)


def copy_of(source: str, folder: str) -> str:
    """Where `source` arrives when it is copied, moved or linked into `folder`."""
    return posixpath.join(folder, posixpath.basename(source.rstrip("/")))


def _parts(path: str) -> list[str]:
    return [part for part in posixpath.normpath(path.replace("\\", "/")).split("/") if part not in ("", ".")]


def _readings(path: str, root: str | None) -> list[list[str]]:
    """What the path could be from the project's root."""
    parts = _parts(posixpath.join(root or "", path))
    top = _parts(root or "")
    if root and parts[: len(top)] == top[: len(parts)] and not path.startswith("~"):
        return [parts[len(top) :]]
    if root or path.startswith(("/", "~")) or parts[:1] == [".."] or ":" in path[:2]:
        return [parts[start:] for start in range(len(parts))]  # any of its folders may be the root
    return [parts]


def _reaches(parts: list[str], wanted: list[str], is_tree: bool, is_pattern: bool) -> bool:
    """Whether the path is a match, lies under one, or is a tree that holds one."""
    if is_pattern and "**" in parts:
        return _reaches(parts[: parts.index("**")], wanted, True, is_pattern)
    if not wanted:
        return True
    if not parts:
        return is_tree
    if wanted[0] == "**":
        return any(_reaches(parts[start:], wanted[1:], is_tree, is_pattern) for start in range(len(parts)))
    if not (fnmatchcase(parts[0], wanted[0]) or (is_pattern and _may_overlap(parts[0], wanted[0]))):
        return False
    return (is_tree and wanted[1:2] == ["**"]) or _reaches(parts[1:], wanted[1:], is_tree, is_pattern)


def _may_overlap(pattern: str, wanted: str) -> bool:
    """Two patterns can share a name only if their plain starts agree, and their plain ends."""
    if not (_WILDCARD.search(pattern) and _WILDCARD.search(wanted)):
        return fnmatchcase(wanted, pattern)
    (start, *_, end), (other_start, *_, other_end) = _WILDCARD.split(pattern), _WILDCARD.split(wanted)
    return (start.startswith(other_start) or other_start.startswith(start)) and (
        end.endswith(other_end) or other_end.endswith(end)
    )
