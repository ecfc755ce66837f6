"""Every question that is put to git. None of them writes to the repository.

Only the standard library is used, so that the pytest plugin can ask too.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

_TIMEOUT_SECONDS = 30
_MOST_PATHS_IN_A_COMMAND = 200
# Without these, `git status` rewrites the index and starts the checkout's file monitor.
_READ_ONLY = ("--no-optional-locks", "-c", "core.fsmonitor=false")
_STATUS = (
    *("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-z", "--no-renames"),
    *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=none", "--", "."),
)
_SUBMODULES = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
_REFS = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
_PATCH = ("diff-index", "-U0", "--relative", "--no-prefix", "--ignore-submodules", "HEAD")
_LISTINGS = {
    "changed": ("diff", "--name-only", "--relative", "--no-renames", "HEAD"),
    "untracked": ("ls-files", "--others", "--exclude-standard"),
    "unversioned": ("ls-files", "--others"),
}
# In `--porcelain=v2`, by a record's first letter: how many fields come before its path.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}


class Git(Protocol):
    """Whatever can run git in the project's root: a `Workspace`, or `LocalGit`."""

    def git(self, commands: Sequence[Sequence[str]], *, stdin: bytes = b"") -> list[bytes | None]: ...


class LocalGit(NamedTuple):
    """Runs git in a folder of this machine."""

    folder: str | os.PathLike[str]

    def git(self, commands: Sequence[Sequence[str]], *, stdin: bytes = b"") -> list[bytes | None]:
        """As `Workspace.git`. The commands run side by side.

        Raises:
            TimeoutError: git gave no answer.
        """
        from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired  # slow to import

        # Inside a git hook, these point at the hook's repository.
        foreign = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        env = {key: value for key, value in os.environ.items() if key not in foreign}
        env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
        with ExitStack() as running:
            processes = []
            for command in commands:
                try:
                    process = Popen(
                        ["git", *command], cwd=self.folder, env=env, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
                    )
                except OSError:
                    return [None] * len(commands)
                processes.append(running.enter_context(process))
                running.callback(process.kill)
            try:
                outputs = [process.communicate(stdin, _TIMEOUT_SECONDS)[0] for process in processes]
            except TimeoutExpired as error:
                raise TimeoutError(f"git gave no answer in {self.folder}: {error}") from error
        return [None if one.returncode else output for one, output in zip(processes, outputs, strict=True)]


class Status(NamedTuple):
    """How a checkout differs from its last commit. Paths start at the root.

    Attributes:
        heads: The last commit of each repository, or `None` before its first. The key is `""` for the
            root's, and the folder with its final slash for a repository inside it.
        paths: The files that are changed, deleted, or new and not ignored.
        untracked: Those of `paths` that git does not track, and such repositories with their final slash.
        ignored: What git ignores. A folder has its final slash, and stands for all that is in it.
        refs: The commit of each branch and tag, and under "HEAD" the branch that is checked out.
    """

    heads: dict[str, str | None]
    paths: list[str]
    untracked: set[str]
    ignored: list[str]
    refs: dict[str, str]

    @property
    def head(self) -> str | None:
        return self.heads[""]


def status(workspace: Git, repositories: Iterable[str] = ()) -> Status | None:
    """The uncommitted changes under the root, or `None` if git does not keep it.

    Submodules and other repositories inside it are asked in turn, so that their files are named.

    Args:
        repositories: Further keys of `Status.heads` to ask, even if they are unchanged.
    """
    found = Status({}, [], set(), [], {})
    folders = list(dict.fromkeys(["", *repositories]))
    for folder in folders:  # grows as it goes
        folders += [inner for inner in _add_status(workspace, folder, found) if inner not in folders]
    if "" not in found.heads:
        return None
    # A changed repository is named itself only if none of its files is.
    holding = {one[:-1] for one in found.heads if any(path.startswith(one) for path in found.paths)}
    return found._replace(paths=[path for path in sorted(dict.fromkeys(found.paths)) if path not in holding])


def _add_status(workspace: Git, folder: str, found: Status) -> list[str]:
    """Add one repository's changes to `found`, and return the repositories inside it."""
    git = (*_READ_ONLY, "-C", f"./{folder}")
    questions = (("rev-parse", "--show-prefix"), ("check-ignore", "."), _STATUS, _SUBMODULES, _REFS)
    prefix, is_ignored, listing, submodules, refs = workspace.git([(*git, *one) for one in questions])
    # Git names paths from the top of the repository, which may be above the root, and may ignore it.
    above = _text(prefix).removesuffix("\n")
    if listing is None or (above and (is_ignored or folder)):
        return []
    inner = [f"{folder}{entry.partition(chr(10))[2]}/" for entry in _fields(submodules)]
    found.heads[folder] = None
    for line in _text(refs).splitlines():
        commit, _, name = line.partition(" ")
        found.refs[folder + name.split("/", 2)[2]] = commit
    records = _fields(listing)
    # There may be tens of thousands of these, so they take the shortest way.
    untracked = [folder + record[len(above) + 2 :] for record in records if record[0] == "?"]
    found.untracked.update(untracked)
    found.paths.extend(path.rstrip("/") for path in untracked)
    inner += [path for path in untracked if path[-1] == "/"]
    for record in (record for record in records if record[0] != "?"):
        if record.startswith("# branch.oid ") and not record.endswith("(initial)"):
            found.heads[folder] = record.split()[-1]
        elif record.startswith("# branch.head "):
            found.refs[f"{folder}HEAD"] = record.split()[-1]
        elif record[0] == "!":
            found.ignored.append(folder + record[len(above) + 2 :])
        elif count := _FIELDS_BEFORE_PATH.get(record[0]):
            *fields, name = record.split(" ", count)
            found.paths.append(folder + name.removeprefix(above))
            if fields[2].startswith("S"):
                inner.append(f"{found.paths[-1]}/")
    return inner


def committed(
    workspace: Git, paths: Sequence[str], commit: str = "HEAD", folder: str = ""
) -> dict[str, bytes]:
    """The bytes that a commit holds for each path, in one call. A path that it lacks is left out.

    Args:
        folder: The repository of the commit and the paths, as a key of `Status.heads`.
    """
    # `cat-file` takes a name on each line.
    paths = [path for path in paths if "\n" not in path and not path.endswith("\r")]
    if not paths:
        return {}
    names = "".join(f"{commit}:./{path.removeprefix(folder)}\n" for path in paths)
    (output,) = workspace.git(
        [("-C", f"./{folder}", "cat-file", "--batch")], stdin=names.encode("utf-8", "surrogateescape")
    )
    if output is None:
        return {}
    found, position = {}, 0
    for path in paths:
        start = output.index(b"\n", position) + 1
        *_, kind, size = output[position:start].split()  # or the name and "missing"
        position = start
        if size.isdigit():
            position += int(size) + 1
            if kind == b"blob":
                found[path] = output[start : position - 1]
    return found


def committed_modes(workspace: Git, paths: Sequence[str], commit: str, folder: str = "") -> dict[str, str]:
    """The mode, such as "100755", of each path that a commit holds. Arguments as for `committed`."""
    wanted = [path.removeprefix(folder) for path in paths]
    if len(wanted) > _MOST_PATHS_IN_A_COMMAND:
        wanted = ["."]
    output = _ask(
        workspace, "--literal-pathspecs", "-C", f"./{folder}", "ls-tree", "-r", "-z", commit, "--", *wanted
    )
    modes = {folder + entry.partition("\t")[2]: entry[:6] for entry in _fields(output)}
    return {path: modes[path] for path in paths if path in modes}


class Hunk(NamedTuple):
    """Lines that differ from the last commit. `line` is where the `new` start, or where the `old` were."""

    line: int
    old: list[str]
    new: list[str]


def uncommitted_hunks(workspace: Git, folders: Sequence[str]) -> dict[str, list[Hunk] | str]:
    """Each changed file's hunks, in one round trip, or else "new file" or "deleted file".

    Args:
        folders: The root as `""`, and each repository inside it with its final slash.
    """
    # git takes a file above the threshold for binary, and then prints none of its lines.
    git = (*_READ_ONLY, "-c", "core.quotePath=false", "-c", "core.bigFileThreshold=2m", "-C")
    questions = (_PATCH, (*_LISTINGS["untracked"], "-z"))
    outputs = workspace.git([(*git, f"./{folder}", *one) for folder in folders for one in questions])
    found: dict[str, list[Hunk] | str] = {}
    for folder, patches, untracked in zip(folders, outputs[::2], outputs[1::2], strict=True):
        if patches is None:  # no repository, or no commit yet
            continue
        found |= {folder + path: "new file" for path in _fields(untracked)}
        for section in f"\n{patches.decode(errors='replace')}".split("\ndiff --git ")[1:]:
            path_twice, _, patch = section.replace("\r", "").partition("\n")
            path = folder + path_twice[: len(path_twice) // 2]
            if patch.startswith(("new file", "deleted file")):
                found[path] = patch.partition(" mode")[0]
            else:
                found[path] = list(map(_hunk, patch.split("\n@@ ")[1:]))
    return found


def _hunk(text: str) -> Hunk:
    header, *lines = text.split("\n")
    old, new = ([line[1:] for line in lines if line.startswith(mark)] for mark in "-+")
    start = int(header.split()[1].partition(",")[0])
    return Hunk(start if new else start + 1, old, new)  # git numbers a deletion by the line before it


def commit_of(workspace: Git, revision: str) -> str | None:
    """The commit that a branch, a tag or another revision names, if there is one."""
    output = _ask(workspace, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    return _text(output).strip() or None


def changed_between(workspace: Git, one: str | None, other: str | None, folder: str = "") -> list[str]:
    """The paths under the root that differ between two commits. `None` is a commit with no files."""
    if one == other:
        return []
    commits = [commit for commit in (one, other) if commit]
    command = ("diff-tree", "--relative", "--no-renames") if len(commits) == 2 else ("ls-tree",)
    output = _ask(workspace, "-C", f"./{folder}", *command, "-r", "-z", "--name-only", *commits)
    return [folder + path for path in _fields(output)]


def last_move(workspace: Git) -> str:
    """Why `HEAD` last moved, in git's words, such as "checkout: moving from main to fix"."""
    return _text(_ask(workspace, "reflog", "-1", "--no-show-signature", "--format=%gs")).strip()


def listed(workspace: Git, which: str, path: str) -> list[str] | None:
    """The "changed", "untracked" or "unversioned" files at a path, or `None` if git cannot say."""
    output = _ask(workspace, *_READ_ONLY, *_LISTINGS[which], "-z", "--", path)
    return None if output is None else _fields(output)


def _ask(workspace: Git, *arguments: str) -> bytes | None:
    return workspace.git([arguments])[0]


def _text(output: bytes | None) -> str:
    return (output or b"").decode("utf-8", "surrogateescape")


def _fields(output: bytes | None) -> list[str]:
    return _text(output).split("\0")[:-1]
