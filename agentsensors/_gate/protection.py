"""The files that `protect=` locks."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property

from agentsensors._gate.locator import Locator
from agentsensors._workspace.snapshots import CACHE_FOLDERS, is_cache

_WILDCARD = re.compile(r"[*?\[]")


class Protection:
    """Globs from the project's root. `**` stands for any folders, and a folder covers all that is in it."""

    def __init__(self, patterns: Sequence[str], locator: Locator) -> None:
        self._given = [_split(pattern) for pattern in patterns]
        self._locator = locator

    def covers(self, name: str) -> bool:
        """Whether a path from the root is protected. Caches are not, or no protected test could run."""
        # Case is ignored, since many file systems take `spec.md` for `SPEC.md`.
        parts = name.casefold().split("/")
        is_matched = any(
            _starts_with(parts, posixpath.normpath(f"{start}/{rest}").casefold().split("/"))
            for start, rest in self._patterns
        )
        return is_matched and not is_cache(name)

    def files(self) -> list[str]:
        """The protected files that exist, whether or not git ignores them."""
        names = []
        for start, _ in self._patterns:
            if self._locator.target(start).kind != "folder":
                names.append(start)
                continue
            entries = self._locator.workspace.walk(start, skip=[f"*/{name}" for name in CACHE_FOLDERS])
            names += [posixpath.normpath(f"{start}/{path}") for path in entries if entries[path] != "folder"]
        return sorted(set(filter(self.covers, names)))

    @cached_property
    def _patterns(self) -> list[tuple[str, str]]:
        """Each as its fixed start and the rest. One that starts with a link also covers where that leads."""
        self._locator.fetch(start for start, _ in self._given)
        return [
            (name, rest)
            for start, rest in self._given
            for name in {self._locator.entry(start).relative, self._locator.target(start).relative}
            if name
        ]


def fixed_start(pattern: str) -> str:
    """The part of a glob before its first wildcard, in whole names."""
    return _split(pattern)[0]


def _split(pattern: str) -> tuple[str, str]:
    parts = pattern.rstrip("/").split("/")
    at = next((number for number, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    return "/".join(parts[:at]) or ".", "/".join(parts[at:])


def _starts_with(names: list[str], wanted: list[str]) -> bool:
    if not wanted or wanted == ["."]:
        return True
    if wanted[0] == "**":
        return any(_starts_with(names[skipped:], wanted[1:]) for skipped in range(len(names)))
    # A name such as `[id]` stands for itself too.
    is_same = bool(names) and (names[0] == wanted[0] or fnmatch.fnmatchcase(names[0], wanted[0]))
    return is_same and _starts_with(names[1:], wanted[1:])
