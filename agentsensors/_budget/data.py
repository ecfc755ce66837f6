"""Cuts JSON so that it stays JSON: short fields stay whole, and long ones share the room that is left."""

import json
from collections.abc import Callable, Container, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, Protocol

from agentsensors._budget.logs import is_error
from agentsensors._text.characters import range_end
from agentsensors._text.json_text import NumberText

_DEEPEST = 40
_LEAST_ROOM = 24
_SHORT_FIELD = 200
_MOST_FAILURES = 50


class Cut(Protocol):
    """A text that has been read once, and can be rendered at any size."""

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters, and how many of the text's own they keep."""


class DataCut:
    """Renders parsed JSON at any size.

    Args:
        data: What `parse_json` gave.
        most: The largest size that will be asked for.
        cut_of: Gives the cut for a long string, or `None` to keep its start.
        keeps_order: Whether an array keeps only its first items, as the lines of a file must. Otherwise
            those that report an error come first.
    """

    def __init__(self, data: Any, most: int, cut_of: Callable[[str], Cut | None], keeps_order: bool) -> None:
        self._data = data
        self._most = most
        self._cut_of = cache(cut_of)
        self._keeps_order = keeps_order
        # By the identity of a value, since the search for the best size renders many times.
        self._sizes: dict[int, int] = {}
        self._failures: dict[int, list[int]] = {}

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters of compact JSON, and their exact number."""
        text = self._value(self._data, size, 0)
        return text, len(text)

    def _value(self, value: Any, room: int, depth: int) -> str:
        if self._size(value) <= room:
            room *= 2  # sizes are rough, and what fits must stay whole
        if depth >= _DEEPEST:
            room = 0
        if isinstance(value, dict):
            return "{" + ",".join(self._fields(value, room, depth + 1)) + "}"
        if isinstance(value, list):
            return "[" + ",".join(self._items(value, room, depth + 1)) + "]"
        if isinstance(value, NumberText):
            return value
        if isinstance(value, str) and len(value) > max(room, _LEAST_ROOM):
            return _quoted(self._string(value, room))
        return _quoted(value)

    def _size(self, value: Any) -> int:
        if id(value) not in self._sizes:
            self._sizes[id(value)] = _compact_length(value, self._most)
        return self._sizes[id(value)]

    def _string(self, text: str, room: int) -> str:
        # In so little room, the markers of a finer cut would leave none for the text.
        if room >= _SHORT_FIELD and (cut := self._cut_of(text)):
            return cut.render(room)[0]
        end = range_end(text, 0, max(room, 0))
        return f"{text[:end]}[{len(text) - end:,} more characters cut]"

    def _items(self, items: list[Any], room: int, depth: int) -> Iterator[str]:
        shown = {}
        if self._size(items) > room and not self._keeps_order:
            shown = self._failed_items(items, room // 2, depth)
        room -= sum(len(text) + _LEAST_ROOM for text in shown.values())
        shown = self._first_items(items, room, depth, shown) | shown
        expected = 0
        for place in [*sorted(shown), len(items)]:
            if place > expected:
                yield _quoted(f"[{place - expected:,} more items cut]")
            if place in shown:
                yield shown[place]
            expected = place + 1

    def _failed_items(self, items: list[Any], room: int, depth: int) -> dict[int, str]:
        """The items that report an error, by place."""
        if id(items) not in self._failures:
            places = (place for place, item in enumerate(items) if _reports_error(item))
            self._failures[id(items)] = list(islice(places, _MOST_FAILURES))
        shown = {}
        for place in self._failures[id(items)]:
            if room < min(self._size(items[place]), _SHORT_FIELD):
                break
            shown[place] = self._value(items[place], room, depth)
            room -= len(shown[place]) + _LEAST_ROOM
        return shown

    def _first_items(
        self, items: list[Any], room: int, depth: int, skipped: Container[int]
    ) -> dict[int, str]:
        """The first items, whole, by place. One that would take most of the room by itself is cut."""
        shown, whole_room = {}, room
        for place in (place for place in range(len(items)) if place not in skipped):
            size = self._size(items[place])
            if size > room and (room < _LEAST_ROOM or size < whole_room // 2):
                break
            share = room
            if size > room and place + 1 < len(items):
                share = room * 3 // 4
            shown[place] = self._value(items[place], share, depth)
            room -= min(size, len(shown[place])) + 1
        return shown

    def _fields(self, fields: dict[str, Any], room: int, depth: int) -> Iterator[str]:
        sizes: dict[str, int] = {}
        unclaimed = room
        for key, value in fields.items():
            size = self._size(value)
            unclaimed -= len(key) + 4 + min(size, _SHORT_FIELD, max(room // 8, _LEAST_ROOM))
            if unclaimed < 0:
                break
            sizes[key] = size
        share = _fair_share(sorted(sizes.values()), room - sum(len(key) + 4 for key in sizes))
        for key in sizes:
            yield f"{_quoted(key)}:{self._value(fields[key], share, depth)}"
        if len(sizes) < len(fields):
            yield f'"...":"[{len(fields) - len(sizes):,} more keys cut]"'


def _reports_error(item: Any) -> bool:
    """Whether an item, or one of its own fields, is a text like `failed`, or it has an error field set."""
    if not isinstance(item, dict):
        return type(item) is str and is_error(item[:_SHORT_FIELD])
    texts = (value[:_SHORT_FIELD] for value in item.values() if type(value) is str)
    return bool(item.get("error")) or any(map(is_error, texts))


def _fair_share(sizes: list[int], room: int) -> int:
    """The cap on ascending `sizes` at which they fill `room`."""
    for place, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - place)):
            return share
        room -= size
    return max(sizes, default=0)


def _compact_length(value: Any, enough: int) -> int:
    """Roughly the length of `value` as compact JSON. Counting stops once it is past `enough`."""
    size, waiting = 0, [value]
    while waiting and size <= enough:
        value = waiting.pop()
        if isinstance(value, dict):
            size += 2 + len(value)
            waiting += islice(chain(value, value.values()), 2 * enough)
        elif isinstance(value, list):
            size += 2 + len(value)
            waiting += value[:enough]
        elif isinstance(value, str):
            size += 2 + len(value)
        else:
            size += 5
    return size


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
