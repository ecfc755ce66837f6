"""Orders the edits for a failing test by what the trace shows, and picks the lines to report.

The order only saves trials. An edit that no test seems to run can still be the cause, through a cache, a
signature or a default, so no edit is ever ruled out here.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from agentsensors._plugin.edits import Edit
from agentsensors._sections.experiment import Change
from agentsensors._sections.trace import Place

_DIFF_LINES = 8


class _Hunk(NamedTuple):
    """Changed lines. `lines` are their numbers now, or the line that follows a deletion."""

    lines: range
    diff: list[str]


class Suspects:
    """The edits, and what the session's tests ran of them.

    Args:
        failed: The lines that each failing test ran.
        passed: How many passing tests ran each line.
        is_test_file: Whether a file holds tests.
    """

    def __init__(
        self,
        edits: Sequence[Edit],
        failed: Mapping[str, Sequence[Place]],
        passed: Counter[Place],
        is_test_file: Callable[[Path], bool],
    ) -> None:
        self.in_tests = frozenset(edit for edit in edits if is_test_file(edit.path))
        self.edits = edits
        self._hunks = {edit: _hunks(edit) for edit in edits}
        self._ran: dict[str, dict[Edit, set[int]]] = defaultdict(dict)
        self._passes: Counter[tuple[Edit, int]] = Counter()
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

    def ran(self, test: str) -> frozenset[Edit]:
        return frozenset(self._ran[test])

    def order(self, test: str, unexplained: Collection[str]) -> list[Edit]:
        """Every edit, the most suspect for `test` first. Failures whose cause is known have no say."""

        def suspicion(edit: Edit) -> tuple[bool, bool, float, bool]:
            scores = self._scores(test, edit, unexplained)
            score = max((scores.get(line, 0) for hunk in self._hunks[edit] for line in hunk.lines), default=0)
            # Taking away added code mostly breaks its callers. No trace shows the use of a constant.
            return edit not in self.in_tests, bool(edit.old), score, bool(scores) or not edit.is_function

        return sorted(self.edits, key=suspicion, reverse=True)

    def is_a_test(self, edit: Edit) -> bool:
        """Whether the edit is to a test itself, and not to a fixture or a helper beside it."""
        is_named_so = edit.name.rpartition(".")[2].lower().startswith("test")
        return edit in self.in_tests and (edit.is_whole_file or is_named_so)

    def added_for(self, test: str, edits: Sequence[Edit]) -> list[Edit]:
        """Added code that `edits` name. No trial can tell it from its caller, which cannot run alone."""
        words = {word for edit in edits for word in re.findall(r"\w+", "\n".join(edit.new))}
        return [
            edit
            for edit in self.edits
            if not edit.old and edit not in edits
            if edit in self._ran[test] or not (edit.is_function or edit.is_whole_file)
            if edit.is_whole_file or edit.name.rpartition(".")[2] in words
        ]

    def change(self, tests: Sequence[str], edit: Edit, root: Path) -> Change:
        """The edit for the report, with the changed lines that tell most about `tests` first."""
        scores = self._scores(tests[0], edit, tests)
        hunks = sorted(self._hunks[edit], key=lambda hunk: -max(scores.get(line, 0) for line in hunk.lines))
        line = max(hunks[0].lines, key=lambda line: scores.get(line, 0)) if hunks else edit.line
        # Lines stay whole, since a redactor would not know the part of a secret that a clip left.
        diff = [text for hunk in hunks for text in hunk.diff]
        if len(diff) > _DIFF_LINES:
            diff[_DIFF_LINES - 1 :] = [f"... {len(diff) - _DIFF_LINES + 1} more changed lines"]
        code = edit.new[line - edit.line].strip() if edit.new else ""
        return Change(edit.path.relative_to(root).as_posix(), line, edit.name, code, diff)

    def _scores(self, test: str, edit: Edit, failing: Collection[str]) -> dict[int, float]:
        """Ochiai's measure for each line of `edit` that `test` ran, less the factor that all lines share."""
        lines = self._ran[test].get(edit, ())
        counts = (
            Counter(line for one in failing for line in self._ran[one].get(edit, ())) if lines else Counter()
        )
        return {
            line: counts[line] / math.sqrt(counts[line] + self._passes[edit, line] or 1) for line in lines
        }


def _hunks(edit: Edit) -> list[_Hunk]:
    hunks = []
    for tag, old_start, old_stop, start, stop in SequenceMatcher(None, edit.old, edit.new).get_opcodes():
        removed, added = _code("-", edit.old[old_start:old_stop]), _code("+", edit.new[start:stop])
        if tag != "equal" and (removed or added):
            first = edit.line + min(start, max(len(edit.new) - 1, 0))
            # A long removal must not crowd out the lines that stand there now.
            room = max(_DIFF_LINES - 1 - len(added), _DIFF_LINES // 2 - 1)
            diff = [*removed[:room], *added, *removed[room:]]
            hunks.append(_Hunk(range(first, first + max(stop - start, 1)), diff))
    return hunks


def _code(sign: str, lines: list[str]) -> list[str]:
    return [f"{sign} {line.strip()}" for line in lines if line.strip()[:1] not in ("", "#")]
