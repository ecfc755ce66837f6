"""From what a call is seen to write to the paths that this means in the project as it is now."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from agentsensors._effects.catalogue import Catalogue
from agentsensors._effects.targets import WriteTarget
from agentsensors._gate.locator import Locator
from agentsensors._protocol import ToolCall
from agentsensors._workspace.paths import glob
from agentsensors._workspace.protocol import PathInfo

_GIT_LISTS = {
    "changed": ("diff", "--name-only", "--relative", "--no-renames", "HEAD"),
    "untracked": ("ls-files", "--others", "--exclude-standard"),
    "unversioned": ("ls-files", "--others"),
}
_MAX_PATCH_BYTES = 1 << 24


class Write(NamedTuple):
    """One path that a call would write. Its `how` is as for `WriteTarget`."""

    path: str
    how: Literal["content", "entry", "folder", "some"]

    def place(self, locator: Locator) -> PathInfo:
        return locator.entry(self.path) if self.how == "entry" else locator.target(self.path)


def expand(targets: Iterable[WriteTarget], locator: Locator) -> list[Write]:
    """What `targets` come to, with wildcards matched, copies placed, patches read and git asked."""
    targets = list(targets)
    locator.fetch(path for one in targets if not one.is_pattern for path in (one.path, *one.sources))
    writes = list(dict.fromkeys(write for target in targets for write in _writes(target, locator)))
    locator.fetch(write.path for write in writes)
    return writes


def _writes(target: WriteTarget, locator: Locator) -> Iterator[Write]:
    def matches(path: str) -> list[str]:
        if not target.is_pattern:
            return [path]
        if path.startswith("~/"):
            path = f"{locator.target('~').real}/{path[2:]}"
        found = glob(locator.workspace, path, recursive=True)
        locator.fetch(found)
        return found

    sources = [found for source in target.sources for found in matches(source)]
    paths = matches(target.path)
    if not paths or (target.sources and not sources):
        # Nothing matches yet, but an earlier part of the line may make something that does.
        yield Write(posixpath.dirname(target.path.partition("*")[0]) or ".", "some")
    for path in paths:
        if target.how in ("changed", "untracked", "unversioned"):
            yield from _picked_by_git(path, target.how, locator)
        elif target.how == "patch":
            yield from _patched(path, locator)
        elif target.sources:
            yield from (Write(copy, target.how) for copy in _copies(sources, path, locator))
        else:
            yield Write(path, target.how)


def _copies(sources: list[str], destination: str, locator: Locator) -> Iterator[str]:
    is_into = destination.endswith("/") or locator.target(destination).kind == "folder"
    for source in sources:
        copy = posixpath.join(destination, posixpath.basename(source.rstrip("/"))) if is_into else destination
        # Outside the project one folder is as good as all its files, and a whole checkout may be copied.
        if locator.target(source).kind != "folder" or locator.target(copy).relative is None:
            yield copy
        else:
            entries = locator.workspace.walk(str(locator.target(source).real))
            yield from (f"{copy}/{path}" for path in entries if entries[path] != "folder")


def _picked_by_git(path: str, how: str, locator: Locator) -> Iterator[Write]:
    place = locator.target(path)
    if place.relative is None:
        yield Write(path, "some")
        return
    (listing,) = locator.workspace.git(
        [("--no-optional-locks", *_GIT_LISTS[how], "-z", "--", place.relative)]
    )
    if listing is not None:
        names = listing.decode("utf-8", "surrogateescape").split("\0")[:-1]
        yield from (Write(name, "entry") for name in names)
    elif how == "changed" and place.kind != "missing":  # git cannot say which, so it could be all
        yield Write(path, "entry")


def _patched(patch: str, locator: Locator) -> Iterator[Write]:
    """Git and `patch -p1` take a patch's paths from the top of the project, wherever the patch is."""
    data = locator.workspace.read([patch], limit=_MAX_PATCH_BYTES).get(patch, b"")
    names = Catalogue().classify(ToolCall("apply_patch", {"input": data.decode(errors="replace")})).paths
    yield from [Write(name, "content") for name in names] or [Write(".", "some")]
