"""Counts the calls that come again with the same result, while nothing changes in between."""

import attrs

from agentsensors._pipeline.state import State

_REMEMBERED = 64
# A file that is read again after this many other calls is being looked up, not looped over.
_LONGEST_GAP = 10


@attrs.frozen
class Repeats:
    """The latest calls of a conversation, as `[call, result, streak, changes, number, turn]` each.

    Two counters say what has happened since one of them: `changes` rises when the project may have
    changed, and `news` whenever a call or its result has not been seen before.
    """

    _state: State

    def add(self, call: int, result: int, turn: str | int | None, *, writes: bool, may_write: bool) -> int:
        """Remember a call, and return how often in a row it has given this result.

        Args:
            call: The call's fingerprint.
            result: The result's fingerprint.
            turn: The calls of one turn count once, since the model has seen none of their results.
            writes: Whether the call changed files.
            may_write: Whether it may have. That counts as a change the first time only, so that two
                scripts cannot excuse each other for ever.
        """
        state = self._state
        recent = state.get("recent", [])
        number = state.add("calls")
        earlier = [entry for entry in recent if entry[0] == call]
        is_new = not any(entry[1] == result for entry in earlier)
        streak = 1
        match earlier:
            case [*_, [_, last_result, count, changes, last_number, last_turn]] if (
                last_result == result
                and changes == state.total("changes")
                and number - last_number <= _LONGEST_GAP
            ):
                streak = count if turn is not None and turn == last_turn else count + 1
        if is_new:
            state.add("news")
        if (writes and streak == 1) or (may_write and is_new):
            state.add("changes")
        kept = [entry for entry in recent if entry[:2] != [call, result]]
        state.set(
            "recent", [*kept, [call, result, streak, state.total("changes"), number, turn]][-_REMEMBERED:]
        )
        return streak

    def time_passed(self) -> None:
        """The agent has waited, so any call may now give another result."""
        self._state.add("changes")
        self._state.add("news")

    def warn(self, call: int, *, is_edit: bool) -> None:
        """Remember that the model has been told not to repeat `call`."""
        warned = self._state.get("warned", {}) | {str(call): self._moment(is_edit)}
        self._state.set("warned", dict(list(warned.items())[-_REMEMBERED:]))

    def was_warned(self, call: int) -> bool:
        """Whether the model has been told not to repeat `call`, and has learnt nothing since.

        Anything new lifts a warning. A read can be all that a refused edit was waiting for, and this way no
        agent is ever trapped.
        """
        return self._state.get("warned", {}).get(str(call)) in (self._moment(True), self._moment(False))

    def forget(self) -> None:
        self._state.set("recent", None)
        self._state.set("warned", None)

    def _moment(self, is_edit: bool) -> list[int]:
        """An edit that goes back and forth is itself a change, so only news can lift its warning."""
        return [self._state.total("news"), *([] if is_edit else [self._state.total("changes")])]
