"""Cuts a log down to its start, its end, and the trouble and the odd lines between."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby

import attrs

from agentsensors._budget.cutting.lines import backwards, forwards
from agentsensors._budget.cutting.outliers import find_outliers
from agentsensors._budget.cutting.trouble import WARNING, Trouble, find_trouble, first_sign, shape
from agentsensors._text.characters import boundary, count_lines

# How the room is shared while all four have more to show. The end has the verdict, so it gets more.
_START_SHARE, _END_SHARE, _OUTLIER_SHARE, _TROUBLE_SHARE = 2, 3, 3, 8
_USUAL_WIDTH = 240
_GAP_LENGTH = 24


@attrs.frozen
class _Row:
    """A line to show, which stands for `span` equal lines from `number` on."""

    number: int
    text: str
    span: int = 1
    remark: str = ""

    @cached_property
    def trouble_at(self) -> int:
        """Where the line reports trouble, or 0."""
        sign = first_sign(self.text)
        return sign[1].start() if sign else 0


class LogCut:
    """Reads a log once, and then renders it at any size up to `most` characters."""

    def __init__(self, log: str, most: int) -> None:
        self._lines = count_lines(log)
        trouble = find_trouble(log)
        floods = {key for key, one in trouble.items() if one.is_flood}
        queue = [
            *_paced(_edge_rows(backwards(log), self._lines, -1, floods), _END_SHARE, most),
            *_paced(_edge_rows(forwards(log), 1, 1, floods), _START_SHARE, most),
            *_paced(_trouble_rows(list(trouble.values())), _TROUBLE_SHARE, most),
            *_paced((_Row(number, text) for number, text in find_outliers(log)), _OUTLIER_SHARE, most),
        ]
        self._rows = [row for _, row in sorted(queue, key=lambda entry: entry[0])]

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters of the log, and how many of them are the log's own."""
        width = max(size // min(self._lines + 1, 10), min(size // 4, _USUAL_WIDTH))
        if self._lines == 1:
            width = size
        return self._joined(self._choose(size, width))

    def _choose(self, size: int, width: int) -> dict[int, tuple[_Row, str]]:
        chosen: dict[int, tuple[_Row, str]] = {}
        for row in self._rows:
            if row.number not in chosen:
                shown = _clipped(row, width)
                is_apart = row.number - 1 not in chosen and row.number + 1 not in chosen
                size -= len(shown) + len(row.remark) + 1 + _GAP_LENGTH * is_apart
                if size < 0 and chosen:
                    break
                chosen[row.number] = row, shown
        return chosen

    def _joined(self, chosen: dict[int, tuple[_Row, str]]) -> tuple[str, int]:
        lines, expected, kept = [], 1, 0
        for number, (row, shown) in sorted(chosen.items()):
            if number >= expected:
                lines += [*_gap(expected, number - 1), shown + row.remark]
                kept += len(shown) + 1
            expected = max(expected, number + row.span)
        return "\n".join([*lines, *_gap(expected, self._lines)]), kept


def _edge_rows(lines: Iterable[str], edge: int, step: int, floods: set[str]) -> Iterator[_Row]:
    """Rows from line `edge` inwards. Equal lines in a row become one, and a flood shows only at the edge."""
    number = edge
    for text, run in groupby(lines):
        count = sum(1 for _ in run)
        numbers = range(number, number + count * step, step)
        if number == edge or not (floods and shape(text) in floods):
            if count > 2:
                yield _Row(min(number, numbers[-1]), text, count, f" [{count:,} times in a row]")
            else:
                yield from (_Row(one, text) for one in numbers)
        number += count * step


def _trouble_rows(trouble: list[Trouble]) -> Iterator[_Row]:
    """One line of each kind of error, gravest and rarest first; then more of them; then warnings."""
    trouble.sort(key=lambda one: (one.rank, one.place))
    errors = [one for one in trouble if one.rank < WARNING]
    for group in (errors, trouble[len(errors) :]):
        variants = [_variants(one) for one in group]
        yield from (rows[0] for rows in variants)
        yield from (row for rows in variants for row in rows[1:])
        yield from (_Row(number, text) for one in group for number, text in one.details.items())


def _variants(trouble: Trouble) -> list[_Row]:
    if trouble.is_flood:
        number, text = next(iter(trouble.lines.items()))
        return [_Row(number, text, remark=f" [{trouble.count:,} lines like this]")]
    numbers: dict[str, list[int]] = {}
    for number, text in trouble.lines.items():
        numbers.setdefault(text, []).append(number)
    return [
        _Row(found[0], text, remark=f" [{len(found)} lines like this]" if found[1:] else "")
        for text, found in numbers.items()
    ]


def _paced(rows: Iterable[_Row], share: int, most: int) -> Iterator[tuple[float, _Row]]:
    """Each row with its turn in the queue: the room used before it, over the share."""
    used = 0
    for row in rows:
        yield used / share, row
        used += min(len(row.text), _USUAL_WIDTH) + 1
        if used > most:
            return


def _clipped(row: _Row, width: int) -> str:
    """A long line keeps both its ends, and the trouble between."""
    text = row.text
    if len(text) <= width + _GAP_LENGTH:
        return text.removesuffix("\r")
    third = width // 3
    if third < row.trouble_at < len(text) - third:
        middle = max(row.trouble_at - third // 4, third)
        spans = [(0, third), (middle, middle + third), (len(text) - third, len(text))]
    else:
        spans = [(0, width // 2), (len(text) - width // 2, len(text))]
    shown, done = "", 0
    for start, end in ((boundary(text, start), boundary(text, end)) for start, end in spans):
        shown += f" [{start - done:,} characters cut] " if start > done else ""
        shown += text[max(start, done) : end]
        done = max(end, done)
    return shown


def _gap(first: int, last: int) -> list[str]:
    if first > last:
        return []
    return [f"[line {first} cut]" if first == last else f"[lines {first}-{last} cut]"]
