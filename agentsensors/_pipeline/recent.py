"""A bounded list in a middleware's state, to which parallel calls can add without losing each other's."""

import json
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

import attrs

from agentsensors._pipeline.state import State


@attrs.frozen
class Recent:
    """The latest values that were added under `name`, up to a total size of `capacity`.

    A value's key holds its number, size and checksum. So keys sort by age, trimming reads no value, and
    two calls that start from one checkpoint and draw the same number still get different keys.
    """

    _state: State
    _name: str
    _capacity: int

    def add(self, value: Any, size: int = 1) -> list[Any]:
        """Keep `value`, which is JSON data. Returns the oldest values, which are dropped to make room."""
        checksum = crc32(json.dumps(value).encode())
        dropped = []
        with self._state.atomic():
            self._state.set(f"{self._name}/{self._state.add(self._name):09}/{checksum:08x}/{size}", value)
            room = self._capacity
            for key in reversed(self._keys()):
                if (room := room - int(key.rpartition("/")[2])) < 0:
                    dropped.append(self._state.get(key))
                    self._state.discard(key)
        return dropped

    def add_or_renew(self, value: Any) -> list[Any]:
        """As `add`, but a value that is already there only becomes the latest."""
        with self._state.atomic():
            for key, known in self.items():
                if known == value:
                    self._state.discard(key)
            return self.add(value)

    def items(self) -> Iterator[tuple[str, Any]]:
        """Each key and value, oldest first."""
        for key in self._keys():
            if (value := self._state.get(key)) is not None:  # a thread may have dropped it
                yield key, value

    def clear(self) -> None:
        for key in self._keys():
            self._state.discard(key)

    def _keys(self) -> list[str]:
        prefix, keys = f"{self._name}/", self._state.keys()
        return [key for key in keys if key.startswith(prefix)]


def pack(fingerprints: Sequence[int]) -> str:
    """Numbers of 32 bits as JSON data, in half the size of a list."""
    return b64encode(struct.pack(f"<{len(fingerprints)}I", *fingerprints)).decode()


def unpack(packed: str) -> tuple[int, ...]:
    data = b64decode(packed)
    return struct.unpack(f"<{len(data) // 4}I", data)
