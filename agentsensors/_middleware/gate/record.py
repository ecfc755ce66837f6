"""What the gate keeps in a conversation's state. Whatever is damaged reads as absent, so as locked."""

import logging
from collections.abc import Iterable, Mapping
from typing import Self, TypeAlias

import attrs

from agentsensors._core.state import State
from agentsensors._middleware.gate.submission import is_no_change

logger = logging.getLogger("agentsensors")

Turn: TypeAlias = str | int | None

_PLAN = "plan"
_READ = "read:"  # one key a file, so that parallel reads merge


def is_same_turn(one: Turn, other: Turn) -> bool:
    return one is not None and one == other


@attrs.frozen
class Plan:
    """An accepted plan.

    Attributes:
        changes: What will change, by path.
        opened: The turn in which each file that will change became writable.
        turn: The turn in which the gate was unlocked. An amendment keeps it.
    """

    changes: Mapping[str, str]
    opened: Mapping[str, Turn]
    turn: Turn

    def opens(self, path: str, turn: Turn) -> bool:
        """Whether the file may be written in `turn`."""
        return path in self.opened and not is_same_turn(self.opened[path], turn)

    @classmethod
    def load(cls, state: State) -> Self | None:
        match saved := state.get(_PLAN):
            case None:
                return None
            case {"changes": dict(changes), "opened": dict(opened), "turn": turn} if (
                changes
                and all(isinstance(change, str) and change for change in changes.values())
                and opened.keys() <= changes.keys()
                and all(map(_is_turn, [turn, *opened.values()]))
            ):
                return cls(changes, opened, turn)
        logger.warning("The saved plan is damaged, so the gate is locked: %.200r", saved)
        return None


def accept(state: State, changes: Mapping[str, str], turn: Turn) -> None:
    """Make `changes` the plan. What the standing plan had opened stays open in this turn too."""
    with state.atomic():
        standing = Plan.load(state) or Plan({}, {}, turn)
        opened = {
            path: standing.opened.get(path, turn) for path in changes if not is_no_change(changes[path])
        }
        state.set(_PLAN, {"changes": dict(changes), "opened": opened, "turn": standing.turn})


def add_reads(state: State, paths: Iterable[str], turn: Turn) -> None:
    """Keep the turn in which each file was first shown. Paths are resolved only when a plan needs them."""
    for path in paths:
        if not _is_read(state.get(_READ + path)):  # parallel calls share their turn, so a race is harmless
            state.set(_READ + path, {"turn": turn})


def reads(state: State) -> dict[str, Turn]:
    saved = {key: state.get(key) for key in state.keys() if key.startswith(_READ)}  # noqa: SIM118
    return {key.removeprefix(_READ): read["turn"] for key, read in saved.items() if _is_read(read)}


def clear(state: State) -> None:
    with state.atomic():
        for key in state.keys():  # noqa: SIM118
            state.set(key, None)


def _is_read(saved: object) -> bool:
    return isinstance(saved, dict) and "turn" in saved and _is_turn(saved["turn"])


def _is_turn(saved: object) -> bool:
    return saved is None or type(saved) in (str, int)
