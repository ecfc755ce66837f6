"""Carries JSON in a log, in lines that no reader of test output takes for anything else.

Format 1 is the line `@1`, then zlib-compressed JSON in base64, each line behind an `@`. A redactor cannot
see into that, so text that may hold a secret follows on lines of its own, as `@0 text`, and the JSON has
`{"@": 0}` in its place.
"""

import base64
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_HEADER = "@1"
_WIDTH = 1000
_MAX_JSON_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Readable:
    """A line of text that must stay open to redactors, such as source or a test's parameters."""

    text: str


def pack(data: object) -> list[str]:
    """The lines that carry `data`."""
    numbers: dict[Readable, int] = {}
    text = json.dumps(
        data, separators=(",", ":"), default=lambda one: {"@": numbers.setdefault(one, len(numbers))}
    )
    packed = base64.b64encode(zlib.compress(text.encode())).decode()
    rows = [packed[start : start + _WIDTH] for start in range(0, len(packed), _WIDTH)]
    rows += [f"{number} {one.text}" for one, number in numbers.items() if one.text]
    return [_HEADER, *(f"@{row}" for row in rows)]


def unpack(text: str) -> Iterator[Any]:
    """Each value that `text` carries, or `None` for one that is cut or damaged."""
    bodies: list[list[str]] = []
    for line in map(str.strip, text.split("\n")):
        if line == _HEADER:
            bodies.append([])
        elif bodies and line.startswith("@"):
            bodies[-1].append(line[1:])
    yield from map(_unpacked, bodies)


def _unpacked(rows: list[str]) -> Any:
    readable = dict(row.split(" ", 1) for row in rows if " " in row)

    def filled(fields: dict[str, Any]) -> Any:
        return readable.get(str(fields["@"]), "") if "@" in fields else fields

    try:
        packed = base64.b64decode("".join(row for row in rows if " " not in row))
        return json.loads(zlib.decompressobj().decompress(packed, _MAX_JSON_BYTES), object_hook=filled)
    except (ValueError, RecursionError, zlib.error):
        return None
