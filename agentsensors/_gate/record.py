"""What the gate keeps in a conversation's state. Whatever is damaged reads as absent, so as locked."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs

from agentsensors._pipeline.state import State
from agentsensors._protocol import logger

Turn: TypeAlias = str | int | None

_PLAN = "plan"
UNACCEPTED = "unaccepted"  # the turn of a plan that is still being judged, or was rejected
SHELL_MOVED = "shell moved"  # whether an earlier line changed its folder, which lasts on some hosts
# Each of these is followed by a path. With one key a file, the changes of parallel calls merge.
READ = "read:"  # the turn in which the model was first shown it
SEEN = "seen:"  # its checksum when the agent last read or wrote it
HELD = "held:"  # its fingerprint before an unplanned change, which stops scripts until it is settled
COMMITTED = "committed:"  # whether git holds a held file as it was before that change
REPORTED = "reported:"  # the model has been told of an unplanned change to it that stops nothing
THROWAWAY = "throwaway:"  # the agent made this file or folder to try something out
EDIT_SCRIPT = "edit script:"  # the project's file that this throw-away script rewrites

# A description that is one of the usual phrases for "no change", with at most a reason after it.
_NO_CHANGE = re.compile(
    r"\W*(?:no[ _-](?:code )?(?:changes?|edits?|modifications?)|(?:stays |remains |left )?unchanged"
    r"|(?:leave|keep)(?: it)? (?:as is|unchanged)|(?:does|will) not change"
    r"|none(?=\W*\Z| needed| required)|n/a)"
    r"(?: (?:is|are|here|needed|required|necessary|expected|planned|(?:to|in|for) this (?:file|module)))*"
    r"\s*(?:\Z|(?!-[\w>])[^\w\s]|(?:because|since|as)\b)",
    re.IGNORECASE,
)
# What turns "no change" into a change after all: an exception to it, or a clause that orders an edit.
_EXCEPTION = re.compile(
    r"\b(?:but|except|besides|apart from|other than|beyond)\b|[^\w\s]\s+(?:(?:only|just|then|also) )?"
    r"(?:add|fix|rename|remove|delete|update|replace|move|rewrite|refactor|extract|reformat) ",
    re.IGNORECASE,
)


def is_no_change(change: str) -> bool:
    return bool(_NO_CHANGE.match(change)) and not _EXCEPTION.search(change)


def is_same_turn(one: Turn, other: Turn) -> bool:
    return one is not None and one == other


@attrs.frozen
class Plan:
    """An accepted plan, or the empty and false one of a locked gate.

    A turn of `None` means that it held at once.

    Attributes:
        changes: What will change, by path.
        opened: For each file that will change, the turn after which it is writable.
        turn: The turn after which the gate is unlocked. An amendment keeps it.
    """

    changes: Mapping[str, str]
    opened: Mapping[str, Turn]
    turn: Turn

    def __bool__(self) -> bool:
        return bool(self.changes)

    @staticmethod
    def load(state: State) -> "Plan":
        match saved := state.get(_PLAN):
            case None:
                return NO_PLAN
            case {"changes": dict(changes), "opened": dict(opened), "turn": turn} if (
                changes
                and all(isinstance(change, str) and change for change in changes.values())
                and opened.keys() <= changes.keys()
                and all(map(_is_turn, [turn, *opened.values()]))
            ):
                return Plan(changes, opened, turn)
        logger.warning("The saved plan is damaged, so the gate is locked: %.200r", saved)
        return NO_PLAN


NO_PLAN = Plan({}, {}, None)


def accept(state: State, changes: Mapping[str, str], turn: Turn, *, strict: bool) -> None:
    """Add `changes` to the plan, at once. If `strict`, they replace it, and open new files after `turn`."""
    if not strict:
        turn = None
    with state.atomic():
        standing = Plan.load(state) or Plan({}, {}, turn)
        if not strict:
            changes = {**standing.changes, **changes}
        opened = {
            path: standing.opened.get(path, turn) for path in changes if not is_no_change(changes[path])
        }
        state.set(_PLAN, {"changes": changes, "opened": opened, "turn": standing.turn})
        state.set(UNACCEPTED, None)


def was_seen(read: object, turn: Turn) -> bool:
    """Whether a saved read came before `turn`, so that the model had its result. Any came before `None`."""
    match read:
        case {"turn": earlier}:
            return _is_turn(earlier) and not is_same_turn(earlier, turn)
    return False


def get(state: State, prefix: str) -> dict[str, Any]:
    """The values under one of the prefixes above, by path."""
    return {key.removeprefix(prefix): state.get(key) for key in state.keys() if key.startswith(prefix)}  # noqa: SIM118


def put(state: State, prefix: str, values: Mapping[str, object]) -> None:
    """Keep values under a prefix, by path. `None` removes one."""
    for path, value in values.items():
        state.set(prefix + path, value)


def forget(state: State, prefix: str) -> None:
    put(state, prefix, dict.fromkeys(get(state, prefix)))


def clear(state: State) -> None:
    """Forget the task. The shell is still where it was, and the throw-away files are still the agent's."""
    with state.atomic():
        for key in state.keys():  # noqa: SIM118
            if not key.startswith((SHELL_MOVED, THROWAWAY)):
                state.set(key, None)


def _is_turn(saved: object) -> bool:
    return saved is None or type(saved) in (str, int)
