"""Finds the runs of a result's lines that earlier results had too, from fingerprints alone."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from agentsensors._budget.cutting.numbering import Line, split_lines

# Code is full of short runs that match by chance, such as closing braces and `if err != nil`.
SHORTEST_RUN = 8
# As in a diff, a few lines on either side of a change say where it is.
_CONTEXT = 2
# A run that starts in many places, such as blank lines, is tried only at the latest few.
_MOST_STARTS = 4
_MOST_VERSIONS = 16
_MOST_REMEMBERED_CHARACTERS = 400_000
_MATCHES_NOTHING = -1


class Shown(NamedTuple):
    """What is remembered of a result.

    Attributes:
        label: How a marker names it.
        subject: The same for results that are versions of one thing, such as reads of one file.
        is_numbered: Whether it had line numbers.
        lines: A fingerprint of each line.
    """

    label: str
    subject: int
    is_numbered: bool
    lines: Sequence[int]


class _Run(NamedTuple):
    """Lines of the new text that stand unbroken in the earlier text `source`, from its line `start` on."""

    lines: range
    source: int
    start: int


class Repeats:
    """A text, less the runs of lines that stand unbroken in an earlier one.

    Args:
        text: The new text.
        subject: What it is a version of.
        earlier: What was `remembered` of the earlier texts, oldest first.
        is_whole: Whether `text` is all that the tool gave, so that a line's place in it means something.

    Attributes:
        text: The text with a marker for each run.
        left_out: The fingerprints of the lines that the markers stand for.
    """

    def __init__(self, text: str, subject: int, earlier: Sequence[Shown], *, is_whole: bool) -> None:
        lines = split_lines(text)
        prints = [_fingerprint(line) for line in lines]
        versions = [one for one in earlier if one.subject == subject][-_MOST_VERSIONS:]
        for at in _changed(prints, versions):
            prints[at] = _MATCHES_NOTHING
        sources = [*(one for one in earlier if one.subject != subject), *versions]
        if _is_numbered(lines):  # whoever follows `cat` with `cat -n` is after the numbers
            sources = [one for one in sources if one.is_numbered]
        self.left_out: list[int] = []
        shown: list[str] = []
        done = 0
        for run, source, _ in _runs(prints, [one.lines for one in sources]):
            # At the text's own edges there is no change to place, and one line says where the run starts.
            start = run.start + (_CONTEXT if run.start else 1)
            stop = run.stop - (_CONTEXT if run.stop < len(lines) else 1)
            marker = f"[{_extent(lines, start, stop, is_whole)} already shown by {sources[source].label}]"
            if sum(len(line.raw) + 1 for line in lines[start:stop]) > 2 * len(marker):
                shown += [*(line.raw for line in lines[done:start]), marker]
                self.left_out += prints[start:stop]
                done = stop
        self.text = "\n".join([*shown, *(line.raw for line in lines[done:])])


def remembered(label: str, subject: int, text: str, most: int) -> Shown:
    """What to keep of a text's first lines, up to `most`."""
    if len(text) > _MOST_REMEMBERED_CHARACTERS:
        text = text[:_MOST_REMEMBERED_CHARACTERS].rpartition("\n")[0]
    lines = split_lines(text)[:most]
    return Shown(label, subject, _is_numbered(lines), [_fingerprint(line) for line in lines])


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


def _changed(lines: Sequence[int], versions: Sequence[Shown]) -> set[int]:
    """The places where `lines` differ from the latest version that covers them.

    The model takes the latest version for the truth. So when an edit is undone, the lines that come back
    are news to it, although an older result had them.
    """
    changed: set[int] = set()
    settled: set[int] = set()
    for version in reversed(versions):
        if runs := list(_runs(lines, [version.lines])):
            start = runs[0].lines.start - runs[0].start
            stop = runs[-1].lines.start - runs[-1].start + len(version.lines)
            covered = set(range(max(start, 0), min(stop, len(lines))))
            # Where one run follows another at once, lines between them have gone.
            joins = {two.lines.start for one, two in pairwise(runs) if one.lines.stop == two.lines.start}
            changed |= (covered.difference(*(run.lines for run in runs)) | joins) - settled
            settled |= covered
    return changed


def _runs(lines: Sequence[int], earlier: Sequence[Sequence[int]]) -> Iterator[_Run]:
    """From the top down, each longest run of `lines` that one of `earlier` has. The latest wins a tie."""
    present = set(lines)
    starts: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for source, old in enumerate(earlier):
        for at in range(len(old) - SHORTEST_RUN + 1):
            if old[at] in present and old[at + 1] in present:
                starts.setdefault(tuple(old[at : at + SHORTEST_RUN]), []).append((source, at))
    at = 0
    while starts and at < len(lines):
        found = starts.get(tuple(lines[at : at + SHORTEST_RUN]), [])
        # Of equal lines in a row, the first start gives the longest run.
        tried = {*found[:1], *found[-_MOST_STARTS:]}
        matches = [(_common_length(lines, at, earlier[one], start), one, start) for one, start in tried]
        length, source, start = max(matches, default=(0, 0, 0))
        if length:
            yield _Run(range(at, at + length), source, start)
        at += length or 1


def _common_length(new: Sequence[int], at: int, old: Sequence[int], start: int) -> int:
    most = min(len(new) - at, len(old) - start)
    return next((step for step in range(most) if new[at + step] != old[start + step]), most)
