"""From the words that name files, with their marks of doubt, to plain paths and glob patterns."""

import posixpath
import re

import attrs

from agentsensors._effects.shell.words import ANYTHING, NAME, SEVERAL, is_unknown
from agentsensors._effects.targets import WriteTarget

# A wildcard that no `SEVERAL` precedes was quoted, so it stands for itself.
_QUOTED_WILDCARD = re.compile(rf"(?<!{SEVERAL})[*?\[]")
_UNKNOWN_PART = re.compile(f"[{SEVERAL}]*+[{ANYTHING}{NAME}][{ANYTHING}{NAME}{SEVERAL}]*")


def under(folder: str, path: str) -> str:
    """`path` as seen from outside `folder`. `..` is kept, since it may follow a link."""
    return path if path.startswith("~") else posixpath.join(folder, path)


def moved_under(folder: str, target: WriteTarget) -> WriteTarget:
    """`target` as seen from outside `folder`."""
    sources = tuple(under(folder, source) for source in target.sources)
    return attrs.evolve(target, path=under(folder, target.path), sources=sources)


def plain_target(target: WriteTarget) -> WriteTarget:
    """The target without marks. Where a name is unknown, that leaves some files of the folder above it."""
    if is_unknown(target.path):
        return WriteTarget(posixpath.dirname(_UNKNOWN_PART.split(_before_wildcard(target.path))[0]), "some")
    if any(map(is_unknown, target.sources)):
        return WriteTarget(_before_wildcard(target.path), "some")
    if any(SEVERAL in path for path in (target.path, *target.sources)):
        sources = tuple(map(_pattern, target.sources))
        return WriteTarget(_pattern(target.path), target.how, sources=sources, is_pattern=True)
    return target


def plain_path(path: str) -> str:
    """A path without marks, or a pattern for all that it could be. An unknown name could be in any folder."""
    if SEVERAL not in path and not is_unknown(path):
        return path
    known, *rest = _UNKNOWN_PART.split(path)
    if not rest:
        return _pattern(path)
    folder, name = posixpath.split(known)
    return posixpath.join(_pattern(folder), "**", "*".join(map(_pattern, [name, *rest])))


def _pattern(path: str) -> str:
    return _QUOTED_WILDCARD.sub(r"[\g<0>]", path).replace(SEVERAL, "")


def _before_wildcard(path: str) -> str:
    return path.partition(SEVERAL)[0]
