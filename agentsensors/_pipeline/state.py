"""One conversation's state: plain JSON that survives a restart and merges across parallel calls.

Format 1 is `{"format": 1, "parts": {name: {"values": {key: [revision, value]}, "counters": {key: n}}}}`.
A set of changes has the same shape. Merging adds counters and keeps each value's highest revision, so
the order in which parallel changes arrive does not matter.
"""

import json
import operator
import threading
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

FORMAT = 1

_REMEDY = "Pass what Dispatcher.state() returned, or state=None to start afresh."

# Revisions start at 1, so in a set of changes this entry can stand for a key that was discarded.
_DISCARDED = [0, None]

Saved: TypeAlias = dict[str, Any]

_EMPTY_PART: Saved = {"values": {}, "counters": {}}


class StateError(ValueError):
    """Saved state is damaged, or comes from a newer release."""


class State:
    """A middleware's part of a conversation's state. Safe to use from threads and tasks.

    Parallel calls that start from one checkpoint merge key by key, so keep a set as one key a member
    and a running total as a counter.
    """

    __slots__ = ("_counters", "_lock", "_values", "_whole")

    def __init__(self, whole: "ConversationState | None" = None) -> None:
        self._whole = whole or ConversationState()
        self._values: dict[str, tuple[int, str]] = {}
        self._counters: dict[str, int] = {}
        self._lock = threading.RLock()

    def get(self, key: str, default: Any = None) -> Any:
        """A copy of the value under `key`, or `default`."""
        entry = self._values.get(key)
        if entry is None or entry[1] == "null":
            return default
        return json.loads(entry[1])

    def set(self, key: str, value: Any) -> None:
        """Keep a copy of `value` under `key`. `None` removes the key.

        Raises:
            TypeError: The value is not JSON data, or the key is no string.
        """
        _check_key(key)
        encoded = json.dumps(value)
        with self._lock:
            revision, previous = self._values.get(key, (0, "null"))
            if encoded != previous:
                self._values[key] = (revision + 1, encoded)

    def discard(self, key: str) -> None:
        """Remove a key without a trace, so that the saved state shrinks.

        `set(key, None)` leaves a mark that wins over an older value when parallel changes merge. This
        leaves none, so use it for keys that do no harm if they come back, such as those of a cache.
        """
        with self._lock:
            self._values.pop(key, None)

    def keys(self) -> list[str]:
        """The keys that hold a value, sorted."""
        with self._lock:
            return sorted(key for key, (_, encoded) in self._values.items() if encoded != "null")

    def add(self, counter: str, amount: int = 1) -> int:
        """Add to a counter, which starts at zero, and return its new total.

        Raises:
            TypeError: The amount is not a whole number, or the counter's name is no string.
        """
        _check_key(counter)
        amount = operator.index(amount)
        with self._lock:
            total = self._counters[counter] = self._counters.get(counter, 0) + amount
        return total

    def total(self, counter: str) -> int:
        """A counter's total."""
        return self._counters.get(counter, 0)

    def atomic(self) -> AbstractContextManager[Any]:
        """Keep other calls out of this state during a `with` block. Never yield inside it."""
        return self._lock

    def shared(self, name: str) -> "State":
        """The part of this conversation's state that every middleware gets under this name."""
        return self._whole[f".shared.{name}"]


class ConversationState:
    """All of a conversation's state, by middleware name. Parts that no middleware claims are kept."""

    def __init__(self, saved: Mapping[str, Any] | None = None) -> None:
        self._parts: dict[str, State] = {}
        for name, part in ({} if saved is None else _checked(saved)["parts"]).items():
            state = self[name]
            state._counters.update(part["counters"])
            for key, (revision, value) in part["values"].items():
                try:
                    state._values[key] = (revision, json.dumps(value))
                except (TypeError, ValueError, RecursionError) as error:
                    raise _damaged(name) from error

    def __getitem__(self, name: str) -> State:
        return self._parts.get(name) or self._parts.setdefault(name, State(self))

    def copy(self) -> "ConversationState":
        """The state as it is now, which later changes leave alone."""
        copy = ConversationState()
        for name, state in self._parts.copy().items():
            with state._lock:
                copy[name]._values.update(state._values)
                copy[name]._counters.update(state._counters)
        return copy

    def join(self, live: "ConversationState") -> None:
        """Drop what this holds, and make it and every `State` that it has given out a view of `live`."""
        for name, state in self._parts.items():
            other = live[name]
            state._values, state._counters, state._lock = other._values, other._counters, other._lock
        self._parts = live._parts

    def add_all(self, name: str, amounts: Iterable[tuple[str, int]]) -> None:
        """Add to several of a part's counters at once."""
        state = self[name]
        counters = state._counters
        with state._lock:
            for counter, amount in amounts:
                counters[counter] = counters.get(counter, 0) + amount

    def counters(self, name: str) -> dict[str, int]:
        state = self[name]
        with state._lock:
            return dict(sorted(state._counters.items()))

    def save(self) -> Saved:
        parts = {}
        for name, state in sorted(self._parts.copy().items()):
            with state._lock:
                entries, counters = sorted(state._values.items()), self.counters(name)
            if entries or counters:
                values = {key: [revision, json.loads(encoded)] for key, (revision, encoded) in entries}
                parts[name] = {"values": values, "counters": counters}
        return {"format": FORMAT, "parts": parts}


def state_changes(before: Saved | None, after: Saved) -> Saved:
    """What `merge_state` must add to the saved state `before` to give `after`."""
    parts = {}
    old_parts = before["parts"] if before else {}
    for name in {**after["parts"], **old_parts}:
        old, new = old_parts.get(name, _EMPTY_PART), after["parts"].get(name, _EMPTY_PART)
        values = {key: entry for key, entry in new["values"].items() if old["values"].get(key) != entry}
        values |= {key: list(_DISCARDED) for key in old["values"] if key not in new["values"]}
        counters = {
            key: total - old["counters"].get(key, 0)
            for key, total in new["counters"].items()
            if total != old["counters"].get(key)
        }
        if values or counters:
            parts[name] = {"values": values, "counters": counters}
    return {"format": FORMAT, "parts": parts}


def merge_state(saved: Saved | None, update: Saved | None) -> Saved:
    """Apply a set of changes to saved state, altering neither. Either may be empty.

    Raises:
        StateError: One of them is damaged or comes from a newer release.
    """
    parts = dict(_checked(saved)["parts"]) if saved else {}
    for name, new in (_checked(update)["parts"] if update else {}).items():
        old = parts.get(name, _EMPTY_PART)
        values, counters = dict(old["values"]), dict(old["counters"])
        for key, entry in new["values"].items():
            if list(entry) == _DISCARDED:
                values.pop(key, None)
            else:
                values[key] = max(values.get(key, entry), entry, key=_precedence)
        for key, amount in new["counters"].items():
            counters[key] = counters.get(key, 0) + amount
        parts[name] = {"values": values, "counters": counters}
    return {"format": FORMAT, "parts": parts}


def _precedence(entry: list[Any]) -> tuple[int, str]:
    """Parallel calls can write one revision twice. Their JSON then decides, so that their order cannot."""
    revision, value = entry
    return revision, json.dumps(value)


def _check_key(key: object) -> None:
    if not isinstance(key, str):
        raise TypeError(f"A key of the state must be a string, not {key!r:.60}.")


def _checked(saved: object) -> Mapping[str, Any]:
    if not isinstance(saved, Mapping) or type(saved.get("format")) is not int or saved["format"] < 1:
        raise StateError(f"The saved state is not a mapping with a 'format' number. {_REMEDY}")
    if saved["format"] > FORMAT:
        raise StateError(
            f"The saved state has format {saved['format']}, and this release reads up to {FORMAT}. "
            "Upgrade agentsensors."
        )
    if not isinstance(saved.get("parts"), Mapping):
        raise StateError(f"The saved state is damaged: it has no 'parts'. {_REMEDY}")
    for name, part in saved["parts"].items():
        if not _is_part(part):
            raise _damaged(name)
    return saved


def _damaged(name: str) -> StateError:
    return StateError(f"The saved state of {name} is damaged. {_REMEDY}")


def _is_part(part: object) -> bool:
    match part:
        case {"values": {**values}, "counters": {**counters}}:
            return all(type(total) is int for total in counters.values()) and all(
                isinstance(entry, list | tuple) and len(entry) == 2 and type(entry[0]) is int
                for entry in values.values()
            )
    return False
