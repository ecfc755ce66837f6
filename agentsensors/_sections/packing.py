"""Carries JSON in a log, in lines that no reader of test output takes for anything else.

Format 1 is the line `@1`, then zlib-compressed JSON in base64, each line behind an `@`.
"""

import base64
import json
import zlib
from collections.abc import Iterator
from typing import Any

_HEADER = "@1"
_WIDTH = 1000
_MAX_JSON_BYTES = 64 * 2**20


def pack(data: object) -> list[str]:
    """The lines that carry `data`."""
    packed = base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode())).decode()
    return [_HEADER, *(f"@{packed[start : start + _WIDTH]}" for start in range(0, len(packed), _WIDTH))]


def unpack(text: str) -> Iterator[Any]:
    """Each value that `text` carries, or `None` for one that is cut or damaged."""
    bodies: list[list[str]] = []
    for line in map(str.strip, text.split("\n")):
        if line == _HEADER:
            bodies.append([])
        elif bodies and line.startswith("@"):
            bodies[-1].append(line[1:])
    for body in bodies:
        try:
            yield json.loads(
                zlib.decompressobj().decompress(base64.b64decode("".join(body)), _MAX_JSON_BYTES)
            )
        except (ValueError, RecursionError, zlib.error):
            yield None
