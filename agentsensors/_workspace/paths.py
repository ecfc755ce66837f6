"""One name for each file of a project, however a model spells it."""

import fnmatch
import posixpath
import re

from agentsensors._workspace.protocol import PathInfo, Workspace

_WILDCARD = re.compile(r"[*?\[]")
# Tools make these again at will, whether or not the project ignores them.
CACHE_FOLDERS = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    *(".cache", ".venv", "node_modules", "*.egg-info", ".git", ".hg", ".svn"),
)
SKIP_CACHES = tuple(f"*/{name}" for name in CACHE_FOLDERS)
"""For `Workspace.walk`, to list all that the project owns."""
SKIP_ALL_BUT_SOURCE = ("*/.*", "*/site-packages", "*/dist-packages", *SKIP_CACHES)
"""For `Workspace.walk`, to leave out hidden folders and installed packages too."""
_CACHE_FILES = ("*.pyc", ".coverage", ".coverage.*", ".DS_Store", ".agentsensors-*")
_CACHE_NAME = "|".join(re.escape(name).replace(r"\*", "[^/]*") for name in CACHE_FOLDERS + _CACHE_FILES)
_CACHE = re.compile(rf"(?:^|/)(?:{_CACHE_NAME})(?:/|\Z)")


def is_cache(path: str) -> bool:
    """Whether a path from the root is a tool's cache, or in one."""
    return _CACHE.search(path) is not None


class OutOfBounds(ValueError):
    """A path that no edit may touch. The message starts with the path."""


def project_path(path: str, info: PathInfo) -> str:
    """The POSIX path from the root at which `path` really is, given what `Workspace.stat` said of it.

    Raises:
        OutOfBounds: The path is invalid, or leads outside the root or into a `.git` folder.
    """
    if info.kind == "invalid":
        raise OutOfBounds(f"{path!r:.200} is not a valid path")
    if info.relative is None:
        raise OutOfBounds(f"{path} leads outside the project")
    if ".git" in info.relative.casefold().split("/"):
        raise OutOfBounds(f"{info.relative} belongs to git")
    return info.relative


def glob(workspace: Workspace, pattern: str) -> list[str]:
    """The paths that a shell pattern matches, sorted, and absolute if it is.

    As in a shell, a wildcard matches no leading dot. A part `**` matches any folders.
    """
    parts = pattern.split("/")
    first = next((index for index, part in enumerate(parts) if _WILDCARD.search(part)), None)
    if first is None:
        if workspace.stat([pattern])[0].kind not in ("missing", "invalid"):
            return [pattern]
        return []
    folder = "".join(f"{part}/" for part in parts[:first])
    wanted = [part for part in parts[first:] if part]
    is_deep = "**" in wanted
    entries = workspace.walk(folder or ".", depth=None if is_deep else len(wanted))
    found = []
    for path, kind in entries.items():
        names = path.split("/")
        if _matches(names, wanted):
            if parts[-1] or kind in ("folder", "link"):
                found.append(folder + path + ("" if parts[-1] else "/"))
        elif kind == "link" and not is_deep and _matches(names, wanted[: len(names)]):
            # A walk does not follow links, and a shell does.
            literal = _WILDCARD.sub(r"[\g<0>]", folder + path)
            found += glob(workspace, posixpath.join(literal, *parts[first + len(names) :]))
    return sorted(found)


def _matches(names: list[str], wanted: list[str]) -> bool:
    if not names or not wanted:
        return not names and not wanted
    is_visible = not names[0].startswith(".") or wanted[0].startswith(".")
    if wanted[0] == "**":
        goes_deeper = is_visible and (len(names) == len(wanted) == 1 or _matches(names[1:], wanted))
        return goes_deeper or _matches(names, wanted[1:])
    return is_visible and fnmatch.fnmatchcase(names[0], wanted[0]) and _matches(names[1:], wanted[1:])
