"""What differs from the last commit. Only reads: git's index, stash and files stay as they are."""

import os
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

_TIMEOUT_SECONDS = 20
_MAX_FILES = 1_000
_PROSE = (".md", ".rst", ".txt")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f90", ".so", ".pyd")
# For each kind of entry in `git status --porcelain=v2`: the field with the committed blob, and the path's.
_FIELDS = {"1": (6, 8), "u": (8, 10)}


class NoExperiment(Exception):
    """The message says why no experiment can run."""


class ChangedFile(NamedTuple):
    """A Python file's two texts. `None` means that it does not exist on that side."""

    path: Path
    committed: str | None
    current: str | None


class Checkout(NamedTuple):
    """The uncommitted changes.

    Attributes:
        others: Changed files and folders that are not Python source, and so cannot be put back.
        unwatchable: Those of them that may reach a test unseen, as through a build or a library in C.
    """

    root: Path
    files: list[ChangedFile]
    others: list[Path]
    unwatchable: list[Path]


def read_checkout(folder: Path) -> Checkout:
    """The changes in the checkout that holds `folder`, staged or not, with untracked files and submodules.

    Raises:
        NoExperiment: There is no commit to compare with, or there are too many changes.
    """
    top = _git(folder, "rev-parse", "--show-toplevel")
    # An ignored folder shows no changes, so every failure in it would look like an old one.
    if not _git(folder, "rev-parse", "--quiet", "--verify", "HEAD") or _git(folder, "check-ignore", "."):
        raise NoExperiment(f"git finds no commit of {folder} to compare with")
    checkout = Checkout(Path(os.fsdecode(top.splitlines()[0])).resolve(), [], [], [])
    _add_changes(checkout, checkout.root)
    return checkout


def _add_changes(checkout: Checkout, root: Path) -> None:
    blobs: dict[Path, str] = {}
    for path, blob, is_edited_submodule in _status(root):
        if is_edited_submodule:
            _add_changes(checkout, path)
        elif path.suffix == ".py" and not path.is_symlink():
            blobs.setdefault(path, blob)  # after `git rm --cached`, a file is listed again as untracked
        elif path.suffix != ".pyc":
            checkout.others.append(path)
            if path.suffix in _COMPILED or (blob and path.suffix not in _PROSE):
                checkout.unwatchable.append(path)
    if len(blobs) > _MAX_FILES:
        raise NoExperiment(f"{len(blobs):,} Python files are uncommitted, and the limit is {_MAX_FILES:,}")
    committed = _read_blobs(root, [blob for blob in blobs.values() if blob])
    for path, blob in blobs.items():
        try:
            before = decode_source(committed[blob]) if blob else None
            after = decode_source(path.read_bytes()) if path.exists() else None
        except (OSError, SyntaxError, ValueError, KeyError):
            checkout.others.append(path)
        else:
            checkout.files.append(ChangedFile(path, before, after))


def _status(root: Path) -> Iterator[tuple[Path, str, bool]]:
    """Each changed path, its committed blob or `""`, and whether it is a submodule at its recorded commit."""
    options = ["--porcelain=v2", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"]
    output = _git(root, "status", *options)
    # A virtual environment in the checkout that nobody told git to ignore is no edit.
    environment = prefix if root in (prefix := Path(sys.prefix).resolve()).parents else None
    for entry in os.fsdecode(output).split("\0"):
        if entry[:1] in _FIELDS:
            blob, path = _FIELDS[entry[0]]
            fields = entry.split(" ", path)
            is_edited_submodule = fields[1] == ".M" and fields[2].startswith("S.")
            yield root / fields[path], fields[blob] if fields[blob].strip("0") else "", is_edited_submodule
        elif entry.startswith("? ") and environment not in (root / entry[2:]).parents:
            yield root / entry[2:], "", False


def _read_blobs(root: Path, blobs: list[str]) -> dict[str, bytes]:
    output = BytesIO(_git(root, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs)))
    contents = {}
    for header in output:
        blob, *_, size = header.decode().split()
        if size != "missing":
            contents[blob] = output.read(int(size) + 1)[:-1]
    return contents


def _git(folder: Path, *arguments: str, stdin: str = "") -> bytes:
    """What git prints. It exits with 1 to answer "no", and with more if it could not answer."""
    # Inside a git hook these point at the hook's repository. Optional locks let `status` rewrite the index.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {key: value for key, value in os.environ.items() if key not in inherited}
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            cwd=folder,
            env=env | {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"},
            input=stdin.encode(),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        raise NoExperiment("git is not installed") from None
    except subprocess.TimeoutExpired:
        raise NoExperiment(f"`git {arguments[0]}` took more than {_TIMEOUT_SECONDS} s") from None
    if done.returncode not in (0, 1):
        reason = done.stderr.decode(errors="replace").partition("\n")[0]
        raise NoExperiment(f"git failed in {folder} ({reason})")
    return done.stdout
