"""The latest edits of a conversation, and what the tests said after each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

import attrs

from agentsensors._pipeline.state import State
from agentsensors._progress import fingerprints
from agentsensors._progress.wording import describe_run, listed

if TYPE_CHECKING:
    from agentsensors._runs.model import Run

_REMEMBERED = 16
_LISTED = 6
# Of a large run's failures, a sample is enough to show whether a cause has gone.
_SAMPLED_FAILURES = 200


class _Edit(TypedDict):
    call: int
    words: int  # the same for an edit and its inverse
    paths: list[str]
    told: str
    tests: str | None  # set on the last edit before a run
    passed: bool


@attrs.frozen
class Attempts:
    """An attempt is some edits and the test run after them."""

    _state: State

    def add_edit(self, call: int, words: int, paths: Sequence[str], told: str) -> bool:
        """Remember an edit, and say whether its file is going back and forth.

        It is if this very edit was made before, and the file has already gone back once since then. So one
        undo is no loop, and nor is the return to a version with which the tests passed.
        """
        edits = self._edits()
        edit = _Edit(call=call, words=words, paths=list(paths[:20]), told=told, tests=None, passed=False)
        self._state.set("edits", [*edits, edit][-_REMEMBERED:])
        same_file = [one for one in edits if not set(one["paths"]).isdisjoint(paths)]
        made = [place for place, one in enumerate(same_file) if one["call"] == call]
        if not made or (len(made) == 1 and same_file[made[0]]["passed"]):
            return False
        return any(
            one["call"] != call and one["words"] in {earlier["words"] for earlier in same_file[:place]}
            for place, one in enumerate(same_file)
            if place > made[-1]
        )

    def add_run(self, run: "Run") -> int:
        """Remember a run. If it ends an attempt, return how many in a row have fixed nothing."""
        state, edits = self._state, self._edits()
        ends_attempt = bool(edits) and edits[-1]["tests"] is None
        if ends_attempt:
            edits[-1]["tests"], edits[-1]["passed"] = describe_run(run), run.verdict == "passed"
            state.set("edits", edits)
        if not run.failures and run.verdict != "passed":
            return 0  # an empty or broken run says nothing about the causes
        failing = fingerprints.of_failures(run)
        before = state.get("failing", [])
        is_stuck = bool(before) and failing.issuperset(before)
        rounds: int = state.get("rounds", 0) + ends_attempt if is_stuck else int(ends_attempt and not before)
        # While stuck, the older failures stay the measure, so that breaking more and mending it is no gain.
        state.set("failing", before if is_stuck else sorted(failing)[:_SAMPLED_FAILURES])
        state.set("rounds", rounds if failing else 0)
        return rounds if ends_attempt and failing else 0

    def lines(self) -> list[str]:
        """The latest attempts, each in a line."""
        lines, told = [], []
        for edit in self._edits():
            told.append(edit["told"])
            if edit["tests"]:
                lines.append(f"{listed(told, 3)}; then {edit['tests']}")
                told = []
        lines += [f"{one}; not tested" for one in told]
        return [f"{number}. {line}" for number, line in enumerate(lines[-_LISTED:], 1)]

    def _edits(self) -> list[_Edit]:
        edits: list[_Edit] = self._state.get("edits", [])
        return edits
