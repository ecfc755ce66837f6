"""Every question that is put to git. None of them writes to the repository."""

from collections.abc import Sequence

import attrs

from agentsensors._workspace.protocol import Workspace

# Without these, `git status` rewrites the index and starts the checkout's file monitor.
_READ_ONLY = ("--no-optional-locks", "-c", "core.fsmonitor=false")
_STATUS = ("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-z", "-uall", "--no-renames")
# In `--porcelain=v2`, by a record's first letter: how many fields come before its path.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}


@attrs.frozen
class Status:
    """How a checkout differs from its last commit.

    Attributes:
        head: That commit, or `None` before the first.
        paths: What is changed, deleted, or new and not ignored, relative to the root.
    """

    head: str | None
    paths: list[str]


def status(workspace: Workspace, folder: str = ".") -> Status | None:
    """The uncommitted changes under a folder, or `None` if git does not keep it.

    A repository inside it is asked in turn, so that its files are named and not only its folder.
    """
    git = (*_READ_ONLY, "-C", folder)
    # Git names paths from the top of the repository, which may be above the folder, and may ignore it.
    prefix, ignored, listing = workspace.git(
        [(*git, "rev-parse", "--show-prefix"), (*git, "check-ignore", "."), (*git, *_STATUS, "--", ".")]
    )
    if prefix is None or listing is None or (ignored and prefix.strip()):
        return None
    above = _text(prefix).removesuffix("\n")
    head, paths = None, []
    for record in _text(listing).split("\0"):
        if record.startswith("# branch.oid ") and not record.endswith("(initial)"):
            head = record.split()[-1]
        elif count := _FIELDS_BEFORE_PATH.get(record[:1]):
            *fields, name = record.split(" ", count)
            path = f"{folder}/{name.removeprefix(above)}".removeprefix("./").rstrip("/")
            is_repository = name.endswith("/") or (
                count > 1 and fields[2].startswith("S") and "D" not in fields[1]
            )
            inner = status(workspace, path) if is_repository else None
            paths += (inner and inner.paths) or [path]
    return Status(head, sorted(set(paths)))


def committed(workspace: Workspace, paths: Sequence[str], commit: str = "HEAD") -> dict[str, bytes]:
    """The bytes that a commit holds for each path, in one call. A path that it lacks is left out."""
    # `cat-file` takes a name on each line.
    paths = [path for path in paths if "\n" not in path and not path.endswith("\r")]
    names = "".join(f"{commit}:./{path}\n" for path in paths).encode("utf-8", "surrogateescape")
    (output,) = workspace.git([("cat-file", "--batch")], stdin=names) if paths else [None]
    if output is None:
        return {}
    found, position = {}, 0
    for path in paths:
        start = output.index(b"\n", position) + 1
        *_, kind, size = output[position:start].split()  # or the name and "missing"
        position = start + int(size) + 1 if size.isdigit() else start
        if size.isdigit() and kind == b"blob":
            found[path] = output[start : position - 1]
    return found


def committed_sources(workspace: Workspace, folders: Sequence[str]) -> dict[str, bytes]:
    """What each Python file with uncommitted changes held at the last commit. A new one held nothing.

    Args:
        folders: The root as `""`, and each repository inside it with its final slash.
    """
    # A patch with all lines as context holds the whole old file, so no second round trip has to fetch it.
    patch = ("diff-index", "-U9999999", "--text", "--relative", "--no-prefix", "--ignore-submodules", "HEAD")
    untracked = ("ls-files", "-z", "--others", "--exclude-standard")
    git = (*_READ_ONLY, "-c", "core.quotePath=false", "-C")
    outputs = workspace.git(
        [
            (*git, f"./{folder}", *command, "--", "*.py")
            for folder in folders
            for command in (patch, untracked)
        ]
    )
    found: dict[str, bytes] = {}
    for folder, patches, new in zip(folders, outputs[::2], outputs[1::2], strict=True):
        if patches is None:  # no repository, or no commit yet
            continue
        found |= {folder + path: b"" for path in _text(new or b"").split("\0")[:-1]}
        for one in patches.split(b"\ndiff --git "):
            header, has_hunk, hunk = one.partition(b"\n@@ ")
            old = [line[1:] + b"\n" for line in hunk.split(b"\n")[1:] if line[:1] not in (b"+", b"\\")]
            if has_hunk:
                found[folder + _text(header.rpartition(b"\n+++ ")[2]).removesuffix("\t")] = b"".join(old)
    return found


def commit_of(workspace: Workspace, revision: str) -> str | None:
    """The commit that a branch, a tag or another revision names, if there is one."""
    (output,) = workspace.git([("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")])
    return _text(output).strip() if output else None


def changed_between(workspace: Workspace, one: str | None, other: str | None) -> list[str]:
    """The paths under the root that differ between two commits. `None` is a commit with no files."""
    if one == other:
        return []
    commits = [commit for commit in (one, other) if commit]
    command = ("diff-tree", "--relative", "--no-renames") if len(commits) == 2 else ("ls-tree",)
    (output,) = workspace.git([(*command, "-r", "-z", "--name-only", *commits)])
    return _text(output or b"").split("\0")[:-1]


def _text(output: bytes) -> str:
    return output.decode("utf-8", "surrogateescape")
