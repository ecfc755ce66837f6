"""Cuts a log down to its start, its end, and the lines between that report trouble.

A log is read in one pass and in bounded memory, a chunk at a time and without colour.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import compress, groupby, takewhile

import attrs

from agentsensors._runs.cleaning import ESCAPE, chunks
from agentsensors._runs.excerpts import first_that_fit, with_gaps
from agentsensors._text.characters import boundary, count_lines

# How the room is shared while all three have more to show. The end has the verdict, so it gets more.
_START_SHARE, _END_SHARE, _TROUBLE_SHARE = 2, 3, 8
_USUAL_WIDTH = 240
_GAP_LENGTH = 24
_CHUNK = 1 << 16

_MOST_SHAPES = 20_000
_MOST_IN_FAMILY = 100
_MOST_VARIANTS = 12
_MARGIN = 150
_WINDOW = 4096
_NEIGHBOURS = 3

_NUMBER = re.compile(r"[0-9][0-9a-f]*")
_WORD = re.compile(r"[^\W\d]+")
_LAST_LETTERS = re.compile(r"(?<!\S)[^\W\d_]+$")

# A quick sieve for lower-cased lines. It lets through all that `_RANKS` can match.
_HINT = re.compile(
    r"err|exception|fa(?:il|tal|ult)|panic|traceback|critical|severe|assert|abort|kill|crash|denied|refused"
    r"|c(?:an|ould) ?not|un(?:able|defined)|no(?:t found|t ok| such| space)|time(?:d |)out|out of memory"
    r"|warn|deprecat|e   |[✗✕✖❌]"
)
_RANKS = (
    # The forms in which tools report errors: exception names, levels in capitals, and a compiler's `error:`.
    re.compile(
        r"(?:Error|Exception)\b|^E   |^\s*not ok |[✗✕✖❌]|\bERR!"
        r"|\b(?:ERROR|FAIL(?:ED|URE)?|FATAL|CRITICAL|SEVERE|PANIC|Traceback|Killed|Aborted)\b"
        r"|\b(?i:(?:error|fatal|panic)(?=[:\[\"]| [A-Z]+\d)|panicked|segmentation fault|out of memory)"
    ),
    # The same words in prose. They say nothing inside a path or a name, as in `test_errors.py`, or beside a
    # count of none, as in `0 errors` and `failures=0`.
    re.compile(
        r"(?i)(?<![\w/.-])(?<!\b0 )(?<!\bno )(?:err(?:ors?)?|exception|fail(?:s|ed|ures?|ing)?|fatal|critical"
        r"|assert(?:ion)?|aborted|killed|crash(?:ed)?|segfault|denied|refused|c(?:an|ould) ?not|unable to"
        r"|undefined|not found|no such|no space|timed out|timeout)(?![\w/-]|\.\w|[=:] ?0\b)"
    ),
    re.compile(r"(?i)(?<!\b0 )\bwarn(?:ings?)?\b|Warning\b|\bdeprecated\b"),
)
_WARNING = len(_RANKS) - 1


@attrs.frozen
class _Row:
    """A line to show, by its place in the log."""

    at: int
    text: str
    remark: str = ""

    @cached_property
    def trouble_at(self) -> int:
        """Where the line reports trouble, or 0."""
        if sign := _first_sign(self.text):
            return sign[1].start()
        return 0


@attrs.define
class _Trouble:
    """Lines that report trouble and differ at most in their numbers.

    Attributes:
        rank: 0 for a plain error, 1 for a line that may be one, or `_WARNING`.
        turn: How many others that start with the same words came before.
        first: The first of the lines.
        details: The indented lines around the first, such as a stack.
        variants: The first few that differ, by their text.
        count: How many there are in all.
    """

    rank: int
    turn: int
    first: _Row
    details: list[_Row]
    variants: dict[str, _Row] = attrs.Factory(dict)
    count: int = 0


class LogCut:
    """Reads a log once, and then renders it at any size up to `most` characters."""

    def __init__(self, log: str, most: int) -> None:
        self._total = count_lines(log)
        pieces = list(chunks(log, _CHUNK))
        trouble = _find_trouble(_lines(log[piece]) for piece in pieces)
        floods = {shape for shape, one in trouble.items() if one.count > _MOST_VARIANTS}
        forwards = (line for piece in pieces for line in _lines(log[piece]))
        backwards = (line for piece in reversed(pieces) for line in reversed(_lines(log[piece])))
        queue = [
            *_paced(_edge_rows(backwards, self._total - 1, -1, floods), _END_SHARE, most),
            *_paced(_edge_rows(forwards, 0, 1, floods), _START_SHARE, most),
            *_paced(_trouble_rows(trouble.values()), _TROUBLE_SHARE, most),
        ]
        self._rows = [row for _, row in sorted(queue, key=lambda entry: entry[0])]

    def render(self, size: int) -> str:
        """About `size` characters of the log."""
        width = max(size // min(2 * self._total - 1, 10), min(size // 4, _USUAL_WIDTH))
        rows = ((row.at, _clipped(row, width) + row.remark) for row in self._rows)
        shown = first_that_fit(rows, size, _GAP_LENGTH)
        return "\n".join(with_gaps(shown, self._total, _gap))


def _lines(text: str) -> list[str]:
    return re.sub(ESCAPE, "", text).removesuffix("\n").split("\n")


def _edge_rows(lines: Iterable[str], edge: int, step: int, floods: set[str]) -> Iterator[_Row]:
    """Rows from the `edge` inwards. Equal lines in a row become one, and a flood shows only at the edge."""
    at = edge
    for text, run in groupby(lines):
        count = sum(1 for _ in run)
        places = range(at, at + count * step, step)
        if at == edge or not (floods and _shape(text) in floods):
            if count > 2:
                yield _Row(min(at, places[-1]), text, f" [{count:,} times in a row]")
            else:
                yield from (_Row(place, text) for place in places)
        at = places.stop


def _trouble_rows(trouble: Iterable[_Trouble]) -> Iterator[_Row]:
    """One line of each kind of error, gravest and rarest first; then more of them; then warnings."""
    ranked = sorted(trouble, key=lambda one: (one.rank, one.turn))
    for _, group in groupby(ranked, lambda one: one.rank == _WARNING):
        kinds = list(group)
        for one in kinds:
            if one.count > len(one.variants):
                yield attrs.evolve(one.first, remark=f" [{one.count:,} lines like this]")
            else:
                yield one.first
        yield from (row for one in kinds if one.count <= _MOST_VARIANTS for row in one.variants.values())
        yield from (row for one in kinds for row in one.details)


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
    starts = [0, len(text) - width // 2]
    if third < row.trouble_at < len(text) - third:
        starts = [0, max(row.trouble_at - third // 4, third), len(text) - third]
    shown, done = "", 0
    for place in starts:
        start, end = max(boundary(text, place), done), boundary(text, place + width // len(starts))
        if start > done:
            shown += f" [{start - done:,} characters cut] "
        shown, done = shown + text[start:end], end
    return shown


def _gap(places: range) -> str:
    if len(places) == 1:
        return f"[line {places.stop} cut]"
    return f"[lines {places.start + 1}-{places.stop} cut]"


def _find_trouble(pieces: Iterable[list[str]]) -> dict[str, _Trouble]:
    """The log's trouble by `_shape`, in order of first appearance."""
    found: dict[str, _Trouble] = {}
    families: Counter[str] = Counter()
    offset = 0
    for lines in pieces:
        for at in compress(range(len(lines)), map(_HINT.search, map(str.lower, lines))):
            line = lines[at]
            shape, row = _shape(line), _Row(offset + at, line)
            if shape not in found and len(found) < _MOST_SHAPES and (sign := _first_sign(line)):
                rank, word = sign
                # The word that signals trouble and the one after it, such as `KeyError currency`.
                before = _LAST_LETTERS.findall(line, max(word.start() - 30, 0), word.start())
                family = " ".join([*before, word[0], *_WORD.findall(line, word.end(), word.end() + 40)[:1]])
                if families[family] < _MOST_IN_FAMILY:
                    found[shape] = _Trouble(rank, families[family], row, list(_details(lines, at, offset)))
                    families[family] += 1
            if trouble := found.get(shape):
                trouble.count += 1
                if trouble.count <= _MOST_VARIANTS:
                    trouble.variants.setdefault(line, row)
        offset += len(lines)
    return found


def _first_sign(line: str) -> tuple[int, re.Match[str]] | None:
    """The rank and the place of the gravest sign of trouble in a line."""
    # By windows, since one search of a huge line would hold the interpreter for seconds.
    windows = [(start, start + _WINDOW + _MARGIN) for start in range(0, len(line), _WINDOW)]
    hinted = [(start, end) for start, end in windows if _HINT.search(line[start:end].lower())]
    for rank, pattern in enumerate(_RANKS):
        for start, end in hinted:
            if match := pattern.search(line, start, end):
                return rank, match
    return None


def is_error(text: str) -> bool:
    sign = _first_sign(text)
    return sign is not None and sign[0] < _WARNING


def _shape(line: str) -> str:
    """What is left of a line without its numbers. Of a long line, only both ends count."""
    return _NUMBER.sub("0", line[:_MARGIN] + line[_MARGIN:][-_MARGIN:])


def _details(lines: list[str], at: int, offset: int) -> Iterator[_Row]:
    for side in (range(at + 1, len(lines)), range(at - 1, -1, -1)):
        for near in takewhile(lambda near: lines[near].startswith((" ", "\t")), side[:_NEIGHBOURS]):
            yield _Row(offset + near, lines[near])
