"""Where text may be cut, and how to keep it well formed."""

import re

_SURROGATE = "[\ud800-\udfff]"
_JOINER = "\u200d"
_LONGEST_CLUSTER = 16


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which UTF-8 cannot hold. Offsets stay as they were."""
    return text if text.isascii() else re.sub(_SURROGATE, "\ufffd", text)


def count_lines(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))


def boundary(text: str, position: int) -> int:
    """The nearest place at or before `position` that parts no accent, joined emoji or CRLF from its base."""
    for place in range(position, max(position - _LONGEST_CLUSTER, 0), -1):
        if place >= len(text) or not _belong_together(text[place - 1], text[place]):
            return place
    return position


def range_end(text: str, start: int, length: int) -> int:
    """Where to end a range of up to `length` characters: after a line, unless that would halve it."""
    end = start + length
    if line_end := text.rfind("\n", start + length // 2, end) + 1:
        return line_end
    return place if (place := boundary(text, end)) > start else end


def _belong_together(first: str, second: str) -> bool:
    import unicodedata  # a large table, which a pipeline that cuts nothing never needs

    is_skin_tone = "\U0001f3fb" <= second <= "\U0001f3ff"
    is_mark = unicodedata.category(second).startswith("M")
    return is_mark or is_skin_tone or _JOINER in (first, second) or first + second == "\r\n"
