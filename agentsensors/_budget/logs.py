"""Cuts a log down to its start, its end, and the lines between that report trouble.

A log is read in one pass and in bounded memory, a chunk at a time and without colour.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, compress, groupby

import attrs

from agentsensors._runs.diagnostics import CheckerRun
from agentsensors._text.characters import boundary, count_lines
from agentsensors._text.wording import clip

# How the room is shared while all three have more to show. The end has the verdict, so it gets more.
_START_SHARE, _END_SHARE, _TROUBLE_SHARE = 2, 3, 8
_USUAL_WIDTH = 240
_GAP_LENGTH = 24
_CHUNK = 1 << 16
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")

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
        r"(?<![\w/.-])(?<!\b0 )(?<!\bno )(?:err(?:ors?)?|exception|fail(?:s|ed|ures?|ing)?|fatal|critical"
        r"|assert(?:ion)?|aborted|killed|crash(?:ed)?|segfault|denied|refused|c(?:an|ould) ?not|unable to"
        r"|undefined|not found|no such|no space|timed out|timeout)(?![\w/-]|\.\w|[=:] ?0\b)",
        re.IGNORECASE,
    ),
    re.compile(r"(?<!\b0 )\bwarn(?:ings?)?\b|Warning\b|\bdeprecated\b", re.IGNORECASE),
)
_WARNING = len(_RANKS) - 1


@attrs.define
class _Trouble:
    """Lines that report trouble and differ at most in their numbers.

    Attributes:
        rank: 0 for a plain error, 1 for a line that may be one, or `_WARNING`.
        place: How many others that start with the same words came before.
        details: The indented lines around the first, such as a stack, by line number.
        lines: The first few, by line number.
        count: How many there are in all.
    """

    rank: int
    place: int
    details: dict[int, str]
    lines: dict[int, str] = attrs.Factory(dict)
    count: int = 0

    @property
    def is_flood(self) -> bool:
        return self.count > len(self.lines)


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
        if sign := _first_sign(self.text):
            return sign[1].start()
        return 0


class LogCut:
    """Reads a log once, and then renders it at any size up to `most` characters."""

    def __init__(self, log: str, most: int) -> None:
        self._lines = count_lines(log)
        trouble = _find_trouble(log)
        floods = {key for key, one in trouble.items() if one.is_flood}
        forwards = (line for chunk in _chunks(log) for line in chunk.split("\n"))
        queue = [
            *_paced(_edge_rows(_backwards(log), self._lines, -1, floods), _END_SHARE, most),
            *_paced(_edge_rows(forwards, 1, 1, floods), _START_SHARE, most),
            *_paced(_trouble_rows(list(trouble.values())), _TROUBLE_SHARE, most),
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
                size -= len(shown) + len(row.remark) + 1
                if row.number - 1 not in chosen and row.number + 1 not in chosen:
                    size -= _GAP_LENGTH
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


class DiagnosticsCut:
    """A checker's findings, each whole or not at all. Every code has one shown before any has two."""

    def __init__(self, run: CheckerRun) -> None:
        self._texts = [one.text for one in run.diagnostics]
        self._rest = run.other_output.strip()
        seen: Counter[str] = Counter()
        turns = []
        for at, one in enumerate(run.diagnostics):
            turns.append((one.severity != "error", seen[one.code], at))
            seen[one.code] += 1
        self._order = [at for *_, at in sorted(turns)]

    def render(self, size: int) -> tuple[str, int]:
        rest = clip(self._rest, size // 4, tail=size // 5)
        ends = list(accumulate(len(self._texts[at]) + 1 for at in self._order))
        count = bisect_right(ends, size - len(rest))
        shown = "\n".join(self._texts[at] for at in sorted(self._order[:count]))
        return f"{shown}\n[{len(ends) - count:,} more findings cut]\n{rest}", len(shown) + len(rest)


def _edge_rows(lines: Iterable[str], edge: int, step: int, floods: set[str]) -> Iterator[_Row]:
    """Rows from line `edge` inwards. Equal lines in a row become one, and a flood shows only at the edge."""
    number = edge
    for text, run in groupby(lines):
        count = sum(1 for _ in run)
        numbers = range(number, number + count * step, step)
        if number == edge or not (floods and _shape(text) in floods):
            if count > 2:
                yield _Row(min(number, numbers[-1]), text, count, f" [{count:,} times in a row]")
            else:
                yield from (_Row(one, text) for one in numbers)
        number += count * step


def _trouble_rows(trouble: list[_Trouble]) -> Iterator[_Row]:
    """One line of each kind of error, gravest and rarest first; then more of them; then warnings."""
    trouble.sort(key=lambda one: (one.rank, one.place))
    errors = [one for one in trouble if one.rank < _WARNING]
    for group in (errors, trouble[len(errors) :]):
        variants = [_variants(one) for one in group]
        yield from (rows[0] for rows in variants)
        yield from (row for rows in variants for row in rows[1:])
        yield from (_Row(number, text) for one in group for number, text in one.details.items())


def _variants(trouble: _Trouble) -> list[_Row]:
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
        if start > done:
            shown += f" [{start - done:,} characters cut] "
        shown += text[max(start, done) : end]
        done = max(end, done)
    return shown


def _gap(first: int, last: int) -> list[str]:
    if first > last:
        return []
    if first == last:
        return [f"[line {first} cut]"]
    return [f"[lines {first}-{last} cut]"]


def _find_trouble(log: str) -> dict[str, _Trouble]:
    """The log's trouble by `_shape`, in order of first appearance."""
    found: dict[str, _Trouble] = {}
    families: Counter[str] = Counter()
    first_number = 1
    for chunk in _chunks(log):
        lines = chunk.split("\n")
        for at in compress(range(len(lines)), map(_HINT.search, chunk.lower().split("\n"))):
            line = lines[at]
            key = _shape(line)
            if key not in found and len(found) < _MOST_SHAPES and (sign := _first_sign(line)):
                rank, match = sign
                family = _family(match)
                if families[family] < _MOST_IN_FAMILY:
                    found[key] = _Trouble(rank, families[family], _details(lines, at, first_number))
                    families[family] += 1
            if trouble := found.get(key):
                trouble.count += 1
                if trouble.count <= _MOST_VARIANTS:
                    trouble.lines[first_number + at] = line
        first_number += len(lines)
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


def _family(sign: re.Match[str]) -> str:
    """The word that signals trouble and the one after it, such as `KeyError currency`."""
    before = sign.string[max(sign.start() - 30, 0) : sign.start()]
    after = sign.string[sign.end() : sign.end() + 40]
    return " ".join([*_LAST_LETTERS.findall(before), sign[0], *_WORD.findall(after)[:1]])


def _details(lines: list[str], at: int, first_number: int) -> dict[int, str]:
    details = {}
    for step in (1, -1):
        for near in range(at + step, at + step * (_NEIGHBOURS + 1), step):
            if not (0 <= near < len(lines) and lines[near].startswith((" ", "\t"))):
                break
            details[first_number + near] = lines[near]
    return details


def _chunks(log: str) -> Iterator[str]:
    """Whole lines, joined by newlines."""
    start, stop = 0, _end_of(log)
    while (end := log.find("\n", start + _CHUNK, stop)) >= 0:
        yield _ESCAPE.sub("", log[start:end])
        start = end + 1
    yield _ESCAPE.sub("", log[start:stop])


def _end_of(log: str) -> int:
    if log.endswith("\n"):
        return len(log) - 1
    return len(log)


def _backwards(log: str) -> Iterator[str]:
    stop = _end_of(log)
    while stop >= 0:
        start = log.rfind("\n", 0, max(stop - _CHUNK, 0)) + 1
        yield from reversed(_ESCAPE.sub("", log[start:stop]).split("\n"))
        stop = start - 1
