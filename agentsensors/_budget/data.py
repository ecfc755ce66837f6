"""Cuts JSON so that it stays JSON: short fields stay whole, and long ones share the room that is left."""

import json
import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, Protocol

import attrs

from agentsensors._budget.logs import is_error
from agentsensors._runs.excerpts import fair_share, how_many_fit, with_gaps
from agentsensors._text.characters import range_end
from agentsensors._text.json_text import NumberText

_DEEPEST = 40
_LEAST_ROOM = 24
_SHORT_FIELD = 200
_MOST_FAILURES = 50


class Cut(Protocol):
    """A text that has been read once, and can be rendered at any size."""

    def render(self, size: int) -> str:
        """About `size` characters."""


@attrs.define
class DataCut:
    """Renders parsed JSON at any size.

    Attributes:
        data: What `parse_json` gave.
        cut_of: Gives the cut for a long string, or `None` to keep its start.
        keeps_order: Whether an array keeps only its first items, as the lines of a file must. Otherwise
            those that report an error come first.
    """

    _data: Any
    _cut_of: Callable[[str], Cut | None]
    _keeps_order: bool
    # By the identity of a value, since the search for the best size renders many times.
    _sizes: dict[int, int] = attrs.Factory(dict)
    _failures: dict[int, list[int]] = attrs.Factory(dict)

    def render(self, size: int) -> str:
        """About `size` characters of compact JSON."""
        return self._value(self._data, size, 0)

    def _value(self, value: Any, room: int, depth: int) -> str:
        if depth >= _DEEPEST:
            room = 0
        if isinstance(value, dict):
            return "{" + ",".join(self._fields(value, room, depth + 1)) + "}"
        if isinstance(value, list):
            return "[" + ",".join(self._items(value, room, depth + 1)) + "]"
        if isinstance(value, NumberText):
            return value
        if isinstance(value, str) and len(value) > max(room, _LEAST_ROOM):
            # In so little room, the markers of a finer cut would leave none for the text.
            if room >= _SHORT_FIELD and (cut := self._cut_of(value)):
                return _compact(cut.render(room))
            end = range_end(value, 0, max(room, 0))
            value = f"{value[:end]}[{len(value) - end:,} more characters cut]"
        return _compact(value)

    def _size(self, value: Any) -> int:
        if id(value) not in self._sizes:
            try:
                self._sizes[id(value)] = len(_compact(value))
            except RecursionError:  # the parser had more of the stack left
                return sys.maxsize
        return self._sizes[id(value)]

    def _items(self, items: list[Any], room: int, depth: int) -> list[str]:
        """Items stay whole, but for one that would take most of the room by itself."""
        half = room // 2
        failed = []
        if self._size(items) > room and not self._keeps_order:
            if id(items) not in self._failures:
                places = (at for at, item in enumerate(items) if _reports_error(item))
                self._failures[id(items)] = list(islice(places, _MOST_FAILURES))
            failed = self._failures[id(items)]
            failed = failed[: how_many_fit((min(self._size(items[at]), _SHORT_FIELD) for at in failed), half)]
        shown = {}
        for at in chain(failed, (at for at in range(len(items)) if at not in failed)):
            size, share = self._size(items[at]), room
            if size > room and (room < _LEAST_ROOM or size < half):
                break
            if size > room and len(items) > 1:
                share = room * 3 // 4
            shown[at] = self._value(items[at], share, depth)
            room -= len(shown[at]) + 1
        return with_gaps(shown, len(items), lambda gap: f'"[{len(gap):,} more items cut]"')

    def _fields(self, fields: dict[str, Any], room: int, depth: int) -> Iterator[str]:
        least = min(_SHORT_FIELD, max(room // 8, _LEAST_ROOM))
        first = list(islice(fields, max(room, 0)))
        keys = first[
            : how_many_fit((len(key) + 4 + min(self._size(fields[key]), least) for key in first), room)
        ]
        share = fair_share(
            [self._size(fields[key]) for key in keys], room - sum(len(key) + 4 for key in keys)
        )
        for key in keys:
            yield f"{_compact(key)}:{self._value(fields[key], share, depth)}"
        if cut := len(fields) - len(keys):
            yield f'"...":"[{cut:,} more keys cut]"'


def _reports_error(item: Any) -> bool:
    """Whether an item, or one of its own fields, is a text like `failed`, or it has an error field set."""
    fields = item if isinstance(item, dict) else {"": item}
    texts = (value[:_SHORT_FIELD] for value in fields.values() if type(value) is str)
    return bool(fields.get("error")) or any(map(is_error, texts))


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
