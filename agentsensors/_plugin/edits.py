"""The uncommitted edits, which a trial can put back one by one, and how suspect each is for a failing test.

Git is only read: its index, stash and files stay as they are.
"""

import math
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from agentsensors._sections.experiment import Change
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
        self._hunks = {edit: list(_hunks(edit)) for edit in edits}
        self._ran: dict[str, dict[UncommittedEdit, set[int]]] = defaultdict(dict)
        self._passes: Counter[tuple[UncommittedEdit, int]] = Counter()
        places = {place for own in failed.values() for place in own}
        # The trace names a file from pytest's root, or from site-packages.
        by_file = {
            file: [edit for edit in edits if f"/{edit.path.as_posix()}".endswith(f"/{file.lstrip('/')}")]
            for file in {place[0] for place in places}
        }
        owners = {place: edit for place in places for edit in by_file[place[0]] if place[2] in edit.lines}
        for place, edit in owners.items():
            self._passes[edit, place[2]] += passed[place]
        for test, own in failed.items():
            for place in owners.keys() & own:
                self._ran[test].setdefault(owners[place], set()).add(place[2])

    def ran(self, test: str) -> frozenset[UncommittedEdit]:
        return frozenset(self._ran[test])

    def order(self, test: str, unexplained: Collection[str]) -> list[UncommittedEdit]:
        """Every edit, the most suspect for `test` first. Failures whose cause is known have no say."""

        def suspicion(edit: UncommittedEdit) -> tuple[bool, bool, float, bool]:
            scores = self._scores(test, edit, unexplained)
            score = max((scores[line] for lines, _ in self._hunks[edit] for line in lines), default=0)
            # Taking away added code mostly breaks its callers. No trace shows the use of a constant.
            return (
                edit in self.in_source,
                bool(edit.old),
                score,
                edit in self._ran[test] or edit.kind != "function",
            )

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

    def culprit(self, tests: Sequence[str], edit: UncommittedEdit, root: Path) -> Change:
        """The edit for the report, with the changed lines that tell most about `tests` first."""
        score = self._scores(tests[0], edit, tests).__getitem__
        hunks = sorted(self._hunks[edit], key=lambda hunk: -max(map(score, hunk[0])))
        line = max(hunks[0][0], key=score) if hunks else edit.line
        # Lines stay whole, since a redactor would not know the part of a secret that a clip left.
        diff = [text for _, texts in hunks for text in texts]
        if len(diff) > _DIFF_LINES:
            diff[_DIFF_LINES - 1 :] = [f"... {len(diff) - _DIFF_LINES + 1} more changed lines"]
        code = edit.new[line - edit.line].strip() if edit.new else ""
        return Change(edit.path.relative_to(root).as_posix(), line, edit.name, code, diff)

    def _scores(self, test: str, edit: UncommittedEdit, failing: Collection[str]) -> dict[int, float]:
        """Ochiai's measure for each line of `edit` that `test` ran, less the factor that all lines share."""
        scores: dict[int, float] = defaultdict(float)
        for line in self._ran[test].get(edit, ()):
            count = sum(line in self._ran[one].get(edit, ()) for one in failing)
            scores[line] = count / math.sqrt(count + self._passes[edit, line] or 1)
        return scores


def _hunks(edit: UncommittedEdit) -> Iterator[tuple[range, list[str]]]:
    """Each run of changed lines: their numbers now, or the line that follows a deletion, and their diff."""
    for tag, old_start, old_stop, start, stop in SequenceMatcher(None, edit.old, edit.new).get_opcodes():
        removed, added = _code("-", edit.old[old_start:old_stop]), _code("+", edit.new[start:stop])
        if tag != "equal" and (removed or added):
            first = edit.line + min(start, max(len(edit.new) - 1, 0))
            # A long removal must not crowd out the lines that stand there now.
            room = max(_DIFF_LINES - 1 - len(added), _DIFF_LINES // 2 - 1)
            yield range(first, first + max(stop - start, 1)), [*removed[:room], *added, *removed[room:]]


def _code(sign: str, lines: list[str]) -> list[str]:
    return [f"{sign} {line.strip()}" for line in lines if line.strip()[:1] not in ("", "#")]
