"""Finds the runs of a result's lines that earlier results had too, from fingerprints alone."""

import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from agentsensors._outputs.cutting.numbering import Line, split_lines

# Code is full of short runs that match by chance, such as closing braces and `if err != nil`.
SHORTEST_RUN = 8
# As in a diff, a few lines on either side of a change say where it is.
_CONTEXT = 2
# A run that starts in many places, such as blank lines, is tried only at the latest few.
_MOST_STARTS = 4
_MOST_REMEMBERED_CHARACTERS = 400_000


class Shown(NamedTuple):
    """What is remembered of a result.

    Attributes:
        label: How a marker names it.
        is_numbered: Whether it had line numbers.
        lines: A fingerprint of each line.
    """

    label: str
    is_numbered: bool
    lines: Sequence[int]


class Repeats:
    """A text, less the runs of lines that stand unbroken in an earlier one.

    Args:
        text: The new text.
        earlier: What was `remembered` of the earlier texts, oldest first.
        is_whole: Whether `text` is all that the tool gave, so that a line's place in it means something.

    Attributes:
        text: The text with a marker for each run.
        left_out: The fingerprints of the lines that the markers stand for.
    """

    def __init__(self, text: str, earlier: Sequence[Shown], *, is_whole: bool) -> None:
        lines = split_lines(text)
        if _is_numbered(lines):  # whoever follows `cat` with `cat -n` is after the numbers
            earlier = [one for one in earlier if one.is_numbered]
        prints = [_fingerprint(line) for line in lines]
        self.left_out: list[int] = []
        shown: list[str] = []
        done = 0
        for run, source in _runs(prints, [one.lines for one in earlier]):
            # At the text's own edges there is no change to place, and one line says where the run starts.
            start = run.start + (_CONTEXT if run.start else 1)
            stop = run.stop - (_CONTEXT if run.stop < len(lines) else 1)
            marker = f"[{_extent(lines, start, stop, is_whole)} already shown by {earlier[source].label}]"
            if sum(len(line.raw) + 1 for line in lines[start:stop]) > 2 * len(marker):
                shown += [*(line.raw for line in lines[done:start]), marker]
                self.left_out += prints[start:stop]
                done = stop
        self.text = "\n".join([*shown, *(line.raw for line in lines[done:])])


def remembered(label: str, text: str, most: int) -> Shown:
    """What to keep of a text's first lines, up to `most`."""
    if len(text) > _MOST_REMEMBERED_CHARACTERS:
        text = text[:_MOST_REMEMBERED_CHARACTERS].rpartition("\n")[0]
    lines = split_lines(text)[:most]
    return Shown(label, _is_numbered(lines), [_fingerprint(line) for line in lines])


def pack(fingerprints: Sequence[int]) -> str:
    """Fingerprints as JSON data, in half the size of a list of numbers."""
    return b64encode(struct.pack(f"<{len(fingerprints)}I", *fingerprints)).decode()


def unpack(packed: str) -> tuple[int, ...]:
    data = b64decode(packed)
    return struct.unpack(f"<{len(data) // 4}I", data)


def _is_numbered(lines: Sequence[Line]) -> bool:
    return 2 * sum(line.number is not None for line in lines) > len(lines)


def _fingerprint(line: Line) -> int:
    """32 bits of a line. Its number is left out, since an edit moves every line below it.

    A search's hit differs from the same line as context, or a marker would hide which lines matched.
    """
    return crc32(line.text.encode("utf-8", "surrogatepass"), line.is_hit)


def _extent(lines: Sequence[Line], start: int, stop: int, is_whole: bool) -> str:
    first, last = lines[start].number, lines[stop - 1].number
    if first is not None and last is not None and first <= last:
        return f"lines {first}-{last}"
    return f"lines {start + 1}-{stop} of this output" if is_whole else f"{stop - start} lines"


def _runs(lines: Sequence[int], earlier: Sequence[Sequence[int]]) -> Iterator[tuple[range, int]]:
    """From the top down, each longest run of `lines` and which of `earlier` has it."""
    present = set(lines)
    starts: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for source, old in enumerate(earlier):
        for at in range(len(old) - SHORTEST_RUN + 1):
            if old[at] in present:
                starts.setdefault(tuple(old[at : at + SHORTEST_RUN]), []).append((source, at))
    at = 0
    while starts and at < len(lines):
        found = starts.get(tuple(lines[at : at + SHORTEST_RUN]), [])
        # Of equal lines in a row, the first start gives the longest run.
        tried = [*found[:1], *found[-_MOST_STARTS:]]
        matches = [(_common_length(lines, at, earlier[source], start), source) for source, start in tried]
        length, source = max(matches, default=(0, 0))
        if length:
            yield range(at, at + length), source
        at += length or 1


def _common_length(new: Sequence[int], at: int, old: Sequence[int], start: int) -> int:
    most = min(len(new) - at, len(old) - start)
    return next((step for step in range(most) if new[at + step] != old[start + step]), most)
