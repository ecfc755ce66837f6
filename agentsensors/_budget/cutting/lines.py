"""Walks a log's lines from either end, a chunk at a time and without colour."""

import re
from collections.abc import Iterator

_CHUNK = 1 << 16
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


def chunks(log: str) -> Iterator[str]:
    """Whole lines, joined by newlines."""
    start, stop = 0, len(log) - log.endswith("\n")
    while (end := log.find("\n", start + _CHUNK, stop)) >= 0:
        yield _ESCAPE.sub("", log[start:end])
        start = end + 1
    yield _ESCAPE.sub("", log[start:stop])


def forwards(log: str) -> Iterator[str]:
    for chunk in chunks(log):
        yield from chunk.split("\n")


def backwards(log: str) -> Iterator[str]:
    stop = len(log) - log.endswith("\n")
    while stop >= 0:
        start = log.rfind("\n", 0, max(stop - _CHUNK, 0)) + 1
        yield from reversed(_ESCAPE.sub("", log[start:stop]).split("\n"))
        stop = start - 1
