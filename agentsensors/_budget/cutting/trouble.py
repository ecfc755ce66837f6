"""Finds the lines of a log that report trouble, in one pass and in bounded memory."""

import re
from collections import Counter
from itertools import compress

import attrs

from agentsensors._budget.cutting.lines import chunks

_MOST_SHAPES = 20_000
_MOST_IN_FAMILY = 100
_MOST_VARIANTS = 12
_MARGIN = 150
_WINDOW = 4096
_NEIGHBOURS = 3

_NUMBER = re.compile(r"[0-9][0-9a-f]*")
_NEXT_WORD = re.compile(r"[^\W\d]+")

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
WARNING = len(_RANKS) - 1


@attrs.define
class Trouble:
    """Lines that report trouble and differ at most in their numbers.

    Attributes:
        rank: 0 for a plain error, 1 for a line that may be one, or `WARNING`.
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


def find_trouble(log: str) -> dict[str, Trouble]:
    """The log's trouble by `shape`, in order of first appearance."""
    found: dict[str, Trouble] = {}
    families: Counter[str] = Counter()
    first_number = 1
    for chunk in chunks(log):
        lines = chunk.split("\n")
        for at in compress(range(len(lines)), map(_HINT.search, chunk.lower().split("\n"))):
            line = lines[at]
            key = shape(line)
            if key not in found and len(found) < _MOST_SHAPES and (sign := first_sign(line)):
                rank, match = sign
                family = _family(match)
                if families[family] < _MOST_IN_FAMILY:
                    found[key] = Trouble(rank, families[family], _details(lines, at, first_number))
                    families[family] += 1
            if trouble := found.get(key):
                trouble.count += 1
                if trouble.count <= _MOST_VARIANTS:
                    trouble.lines[first_number + at] = line
        first_number += len(lines)
    return found


def first_sign(line: str) -> tuple[int, re.Match[str]] | None:
    """The rank and the place of the gravest sign of trouble in a line."""
    gravest = None
    # By windows, since one search of a huge line would hold the interpreter for seconds.
    for start in range(0, len(line), _WINDOW):
        end = start + _WINDOW + _MARGIN
        if len(line) <= _WINDOW or _HINT.search(line[start:end].lower()):
            for rank, pattern in enumerate(_RANKS[: gravest[0]] if gravest else _RANKS):
                if match := pattern.search(line, start, end):
                    gravest = rank, match
                    break
    return gravest


def is_error(text: str) -> bool:
    sign = first_sign(text) if _HINT.search(text.lower()) else None
    return sign is not None and sign[0] < WARNING


def shape(line: str) -> str:
    """What is left of a line without its numbers. Of a long line, only both ends count."""
    return _NUMBER.sub("0", line if len(line) <= 2 * _MARGIN else line[:_MARGIN] + line[-_MARGIN:])


def _family(sign: re.Match[str]) -> str:
    """The word that signals trouble and the one after it, such as `KeyError currency`."""
    line = sign.string
    prefix = line[max(sign.start() - 30, 0) : sign.start()].rpartition(" ")[2]
    following = _NEXT_WORD.search(line, sign.end(), sign.end() + 40)
    return f"{prefix if prefix.isalpha() else ''}{sign[0]} {following[0] if following else ''}"


def _details(lines: list[str], at: int, first_number: int) -> dict[int, str]:
    details = {}
    for step in (1, -1):
        for near in range(at + step, at + step * (_NEIGHBOURS + 1), step):
            if not (0 <= near < len(lines) and lines[near].startswith((" ", "\t"))):
                break
            details[first_number + near] = lines[near]
    return details
