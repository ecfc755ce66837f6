"""What a conversation has pointed to, so that an outline can keep those bodies.

A clue is kept as a fingerprint and never as text, because a call's arguments may hold a secret.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Literal, TypeAlias
from zlib import crc32

ClueKind: TypeAlias = Literal["name", "line", "place"]
Focus: TypeAlias = Mapping[int, float]
"""The fingerprints of a conversation's clues, each with a strength of at most 1."""

_MOST_OF_A_KIND = 40
_SHORTEST_LINE = 12

# In a search pattern, `\b` and `\s` would otherwise stick to the name that follows.
_NAME = re.compile(r"\\[a-zA-Z]|([^\W\d]\w{2,80})")
# `fees.py:12` from most tools, `fees.py", line 12` from Python, and `fees.ts(12,5)` from tsc.
_PLACE = re.compile(r'(?<![\w.-])([\w.-]{1,80}\.[A-Za-z]{1,6})(?::|", line |\()(\d{1,7})\b')


def clue(kind: ClueKind, text: str) -> int:
    return crc32(f"{kind} {text}".encode("utf-8", "surrogatepass"))


def names(text: str) -> list[str]:
    return [name for name in _NAME.findall(text) if name]


def name_clues(text: str) -> list[int]:
    """For the names in a search pattern or a command."""
    return _first("name", names(text))


def line_clues(text: str) -> list[int]:
    """For the lines of an edit or a patch."""
    lines = (line.lstrip("+-").strip() for line in text.split("\n"))
    return _first("line", (line for line in lines if len(line) >= _SHORTEST_LINE))


def place_clues(text: str) -> list[int]:
    """For the files and lines that a traceback, a compiler or a search names."""
    return _first("place", (f"{name}:{int(line)}" for name, line in _PLACE.findall(text)))


def _first(kind: ClueKind, texts: Iterable[str]) -> list[int]:
    return [clue(kind, text) for text in islice(dict.fromkeys(texts), _MOST_OF_A_KIND)]
