"""The uncommitted edits, which a trial can put back one by one, and how suspect each is for a failing test.

Git is only read: its index, stash and files stay as they are.
"""

import math
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from agentsensors._sections.experiment import Culprit
from agentsensors._sections.trace import Place
from agentsensors._source.diff import ChangedDefinition, changed_definitions, revert
from agentsensors._workspace.git import LocalGit, Status, committed, status

_MAX_FILES = 1_000
_DIFF_LINES = 8
_PROSE = (".md", ".rst", ".txt")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f90", ".so", ".pyd")


class NoExperiment(Exception):
    """The message says why no experiment can run."""


@dataclass(eq=False)
class UncommittedEdit(ChangedDefinition):
    """A changed definition, with its file."""

    path: Path = Path()


class EditedFile:
    """A Python file's edits. A text is `None` if the file does not exist on that side."""

    def __init__(self, path: Path, before: str | None, current: str | None) -> None:
        self.path = path
        self.edits = [UncommittedEdit(**vars(one), path=path) for one in changed_definitions(before, current)]
        self._committed = before
        self._current = current or ""

    def without(self, edits: Collection[UncommittedEdit]) -> str | None:
        """The text with `edits` put back, or `None` if the file then does not exist."""
        own = [edit for edit in self.edits if edit in edits]
        return self._committed if own == self.edits else revert(self._current, own)


class Uncommitted(NamedTuple):
    """How a checkout differs from its last commit.

    Attributes:
        others: Changed files and folders that are not Python source, and so cannot be put back.
        unwatchable: Changes that may reach a test unseen: through a build or a library in C, or by which
            files pytest finds on the disk.
    """

    root: Path
    files: list[EditedFile]
    others: list[Path]
    unwatchable: list[Path]


def read_checkout(folder: Path, is_test_file: Callable[[Path], bool]) -> Uncommitted:
    """The changes in the checkout that holds `folder`, staged or not, with untracked files and submodules.

    Raises:
        NoExperiment: There is no commit to compare with, or there are no changes or too many.
    """
    root, state = _status(folder)
    found, sources = Uncommitted(root, [], [], []), []
    # A virtual environment in the checkout that nobody told git to ignore is no edit.
    environment = Path(sys.prefix).resolve()
    for name in state.paths:
        path, is_new = root / name, name in state.untracked
        if path.suffix == ".pyc" or (is_new and root in environment.parents and environment in path.parents):
            continue
        if is_source := path.suffix == ".py" and not path.is_symlink():
            sources.append(name)
        else:
            found.others.append(path)
        is_watchable = is_source or path.suffix in _PROSE or (is_new and path.suffix not in _COMPILED)
        if not (is_watchable and path.exists()) or (is_new and path.name == "__init__.py"):
            found.unwatchable.append(path)
    if len(sources) > _MAX_FILES:
        raise NoExperiment(f"{len(sources):,} Python files are uncommitted, and the limit is {_MAX_FILES:,}")
    if not (sources or found.others):
        raise NoExperiment("nothing is uncommitted, so there is no edit to put back")
    old = _committed(found, state, sources)
    for name in sources:
        path = root / name
        # pytest finds its own files on the disk, so one that was added is put back as empty.
        if path.name == "conftest.py" or is_test_file(path):
            old.setdefault(name, b"")
        try:
            before = decode_source(old[name]) if name in old else None
            after = decode_source(path.read_bytes()) if path.exists() else None
        except (OSError, SyntaxError, ValueError):
            found.others.append(path)
        else:
            found.files.append(EditedFile(path, before, after))
    return found


def _committed(found: Uncommitted, state: Status, names: list[str]) -> dict[str, bytes]:
    """The files' bytes at the last commit. A submodule that stands at another commit cannot be put back."""
    git, old = LocalGit(found.root), dict[str, bytes]()
    for inner, head in sorted(state.heads.items()):
        old |= committed(git, [name for name in names if name.startswith(inner)], "HEAD", inner)
        if inner and git.git([("rev-parse", f"HEAD:{inner[:-1]}")]) != [f"{head}\n".encode()]:
            found.unwatchable.append(found.root / inner)
    return old


def _status(folder: Path) -> tuple[Path, Status]:
    top, ignored = LocalGit(folder).git([("rev-parse", "--show-toplevel"), ("check-ignore", ".")])
    if not top and any((above / ".git").exists() for above in (folder, *folder.parents)):
        raise NoExperiment(f"git is missing or will not read {folder}, as when another user owns it")
    root = Path(os.fsdecode(top or b"").removesuffix("\n")).resolve()
    # An ignored folder shows no changes, so every failure in it would look like an old one.
    if not top or ignored or not (state := status(LocalGit(root))) or not state.head:
        raise NoExperiment(f"git finds no commit of {folder} to compare with")
    return root, state


class EditRanking:
    """Orders the edits by what the session's tests ran of them.

    The order only saves trials. An edit that no test seems to run can still be the cause, through a cache, a
    signature or a default, so no edit is ever ruled out here.

    Args:
        failed: The lines that each failing test ran.
        passed: How many passing tests ran each line.
    """

    def __init__(
        self,
        edits: Sequence[UncommittedEdit],
        failed: Mapping[str, Sequence[Place]],
        passed: Counter[Place],
        is_test_file: Callable[[Path], bool],
    ) -> None:
        self.edits = edits
        self.in_source = [edit for edit in edits if not is_test_file(edit.path)]
        self._ran: dict[str, set[UncommittedEdit]] = defaultdict(set)
        self._passes: dict[UncommittedEdit, int] = {}
        places = {place for own in failed.values() for place in own}
        # The trace names a file from pytest's root, or from site-packages.
        by_file = {
            file: [edit for edit in edits if f"/{edit.path.as_posix()}".endswith(f"/{file.lstrip('/')}")]
            for file in {place[0] for place in places}
        }
        owners = {place: edit for place in places for edit in by_file[place[0]] if place[2] in edit.lines}
        for place, edit in owners.items():  # an edit is as suspect as its most suspect line
            self._passes[edit] = min(passed[place], self._passes.get(edit, passed[place]))
        for test, own in failed.items():
            self._ran[test] = {owners[place] for place in owners.keys() & own}

    def ran(self, test: str) -> frozenset[UncommittedEdit]:
        return frozenset(self._ran[test])

    def order(self, test: str, unexplained: Collection[str]) -> list[UncommittedEdit]:
        """Every edit, the most suspect for `test` first. Failures whose cause is known have no say."""
        fails = Counter(edit for one in unexplained for edit in self._ran[one] & self._ran[test])

        def suspicion(edit: UncommittedEdit) -> tuple[bool, bool, float, bool]:
            ochiai = fails[edit] / math.sqrt(fails[edit] + self._passes.get(edit, 0) or 1)
            # Taking away added code mostly breaks its callers. No trace shows the use of a constant.
            return edit in self.in_source, bool(edit.old), ochiai, edit.kind != "function"

        return sorted(self.edits, key=suspicion, reverse=True)

    def is_a_test(self, edit: UncommittedEdit) -> bool:
        """Whether the edit is to a test itself, and not to a fixture or a helper beside it."""
        is_named_so = edit.name.rpartition(".")[2].lower().startswith("test")
        return edit not in self.in_source and (edit.kind == "file" or is_named_so)

    def added_for(self, test: str, edits: Sequence[UncommittedEdit]) -> list[UncommittedEdit]:
        """Added code that `edits` name. No trial can tell it from its caller, which cannot run alone."""
        words = {word for edit in edits for word in re.findall(r"\w+", "\n".join(edit.new))}
        return [
            edit
            for edit in self.edits
            if not edit.old and edit not in edits
            if edit in self._ran[test] or edit.kind not in ("function", "file")
            if edit.kind == "file" or edit.name.rpartition(".")[2] in words
        ]


def as_culprit(edit: UncommittedEdit, root: Path) -> Culprit:
    """The edit for the report, at its first changed line."""
    diff: list[str] = []
    offset = 0
    for tag, old_start, old_stop, start, stop in SequenceMatcher(None, edit.old, edit.new).get_opcodes():
        removed, added = _code("-", edit.old[old_start:old_stop]), _code("+", edit.new[start:stop])
        if tag != "equal" and (removed or added):
            if not diff:
                offset = min(start, max(len(edit.new) - 1, 0))
            # A long removal must not crowd out the lines that stand there now.
            diff += [*removed[: _DIFF_LINES // 2], *added, *removed[_DIFF_LINES // 2 :]]
    if len(diff) > _DIFF_LINES:
        diff[_DIFF_LINES - 1 :] = [f"... {len(diff) - _DIFF_LINES + 1} more changed lines"]
    code = "".join(edit.new[offset : offset + 1]).strip()
    return Culprit(edit.path.relative_to(root).as_posix(), edit.line + offset, edit.name, code, diff)


def _code(sign: str, lines: list[str]) -> list[str]:
    """Lines stay whole, since a redactor would not know the part of a secret that a clip left."""
    return [f"{sign} {line.strip()}" for line in lines if line.strip()[:1] not in ("", "#")]
