"""Whether a write reaches the paths of a glob, judged from the spelling of both."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from agentsensors._effects.targets import WriteTarget

_WILDCARD = re.compile(r"[*?]|\[.*\]")
_EXTENSION = re.compile(r"[^/.]\.\w+$")


def touches(target: WriteTarget, glob: str, root: str | None) -> bool:
    """See `Effects.touches`."""
    if "/" not in glob.rstrip("/") and glob != ".":
        glob = f"**/{glob}"
    wanted = _parts(glob)
    if root and glob.startswith(f"{root}/"):
        wanted = _parts(glob.removeprefix(root))
    for path, is_tree in _written(target):
        for parts in _readings(path, root):
            if _reaches(parts, wanted, is_tree, target.is_pattern):
                return True
    return False


def _written(target: WriteTarget) -> Iterator[tuple[str, bool]]:
    """Each path that may be written, and whether it may be a folder whose files go with it."""
    for source in target.sources:
        is_tree = not _EXTENSION.search(source)
        yield f"{target.path}/{posixpath.basename(source.rstrip('/'))}", is_tree
        yield target.path, is_tree and bool(_parts(target.path))
    if not target.sources and target.how != "patch":
        yield target.path, target.how not in ("content", "folder") and not _EXTENSION.search(target.path)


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
