"""What the gate keeps in a conversation's state. Whatever is damaged reads as absent, so as locked."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias

import attrs

from agentsensors._gate.submission import is_no_change
from agentsensors._pipeline.state import State

logger = logging.getLogger("agentsensors")

Turn: TypeAlias = str | int | None

_PLAN = "plan"
_SHELL_MOVED = "shell moved"
# Each of these is followed by a path. With one key a file, the changes of parallel calls merge.
_READ = "read:"  # the turn in which the model was first shown it
_SEEN = "seen:"  # its checksum when the agent last read or wrote it
_HELD = "held:"  # its checksum before a call changed it without leave
_THROWAWAY = "throwaway:"
_EDIT_SCRIPT = "edit script:"  # the project's file that this throw-away script rewrites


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

    @classmethod
    def in_force(cls, state: State, turn: Turn) -> Self | None:
        """The plan, unless it unlocked the gate only in `turn`."""
        plan = cls.load(state)
        return None if plan is None or is_same_turn(plan.turn, turn) else plan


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
    """The turn in which each file was first shown."""
    return {path: read["turn"] for path, read in _by_path(state, _READ).items() if _is_read(read)}


def forget_reads(state: State) -> None:
    for path in _by_path(state, _READ):
        state.set(_READ + path, None)


def seen(state: State, name: str) -> object:
    """A file's checksum when the agent last read or wrote it, or `None` if that is not known."""
    return state.get(_SEEN + name)


def set_seen(state: State, checksums: Mapping[str, str | None]) -> None:
    for name, checksum in checksums.items():
        state.set(_SEEN + name, checksum)


def held(state: State) -> dict[str, str]:
    """The files that an audit has reported, each with the checksum that would put it back."""
    return {name: str(checksum) for name, checksum in _by_path(state, _HELD).items()}


def hold(state: State, checksums: Mapping[str, str]) -> None:
    for name, checksum in checksums.items():
        state.set(_HELD + name, checksum)


def release(state: State, names: Iterable[str]) -> None:
    for name in names:
        state.set(_HELD + name, None)


def throwaways(state: State) -> list[str]:
    """The throw-away files and folders that the agent has made, from the root or absolute."""
    return list(_by_path(state, _THROWAWAY))


def add_throwaways(state: State, paths: Iterable[str]) -> None:
    for path in paths:
        state.set(_THROWAWAY + path, True)


def edit_scripts(state: State) -> dict[str, str]:
    """The throw-away scripts that would edit the project, each with a file that it rewrites."""
    return {script: str(name) for script, name in _by_path(state, _EDIT_SCRIPT).items()}


def set_edit_scripts(state: State, scripts: Mapping[str, str | None]) -> None:
    for script, name in scripts.items():
        if name or state.get(_EDIT_SCRIPT + script):
            state.set(_EDIT_SCRIPT + script, name)


def shell_has_moved(state: State) -> bool:
    """Whether an earlier line changed its folder, which lasts on some hosts."""
    return bool(state.get(_SHELL_MOVED))


def note_shell_move(state: State) -> None:
    state.set(_SHELL_MOVED, True)


def clear(state: State) -> None:
    """Forget the task. The shell is still where it was, and the throw-away files are still the agent's."""
    with state.atomic():
        for key in state.keys():  # noqa: SIM118
            if not key.startswith((_SHELL_MOVED, _THROWAWAY)):
                state.set(key, None)


def _by_path(state: State, prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): state.get(key) for key in state.keys() if key.startswith(prefix)}  # noqa: SIM118


def _is_read(saved: object) -> bool:
    return isinstance(saved, dict) and "turn" in saved and _is_turn(saved["turn"])


def _is_turn(saved: object) -> bool:
    return saved is None or type(saved) in (str, int)
