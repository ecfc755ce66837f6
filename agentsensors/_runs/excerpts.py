"""Shortens text by meaning, shares out room among its parts, and marks each cut."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import accumulate, groupby
from typing import TypeVar

from agentsensors._text.wording import clip

# A line worth keeping: a change in a diff, a word for trouble, a place in a file, a total.
_TELLING = (
    r"^\s*[-+] |(?i:error|fail|fatal|panic|exception|warn|expected|differ|falsifying)"
    r"|\.\w{1,4}[:(]\d|^TOTAL|^At index"
)
# What the tools around a runner print on their way, and nobody asked for.
_CHATTER = (
    r"> \S+@\S+ \S+.*+\n> .*+|yarn run v.*+|Done in [\d.]+m?s.*+",  # npm, yarn
    r"Scope: (?:all )?\d.*+|\S+ test\$ .*+|\S+ \S+ Done$|\S+ cache (?:hit|miss), .*+",  # pnpm, turbo
    r" Tasks: ++\d.*+\nCached: .*+\n  Time: .*+",
    r"g?make(?:\[\d+\])?: \w+ing directory.*+|\[[ \d]{3}%\] Buil.*+|(?:g?cc|clang|\w++\+\+) (?:.* )?-c .*+",
    r"Errors  Files(?:\n ++\d++  .*+)+",  # tsc --pretty
    r"\S+: (?:install_\w+|_optional_hooks|get_requires_\w+|build_\w+|freeze)>.*+|\S+: exit \d+ \(.*+",  # tox
    r"\S+: (?:OK ✔|FAIL ✖) in .*+|  congratulations :\).*+",
    r"(?:Requirement already satisfied:|Collecting|  Downloading|  Using cached|go: downloading) .*+",
    r" ++(?:Compiling|Checking|Downloading|Downloaded|Updating|Locking|Finished|Blocking|Fresh) .*+",  # cargo
    r"\S*/site-packages/\S+ \w*Warning: (?:.*+\n){1,4}?  warnings\.warn\(.*+|bringing up nodes\.\.\.",
)
_CHATTER_LINES = rf"(?m)^(?:{'|'.join(_CHATTER)})(?:\n|\Z)"
# tox ends its lines with their times, which would make the reports of two equal runs differ.
_TOX_TIME = r"(?m) \([\d.]++(?:=setup\S++)? seconds\)$"
_DEBUG = re.compile(r"DEBUG|TRACE|\b(?:debug|trace)\b")
_FEW_DEBUG_LINES = 8
_MARK_LENGTH = 16
_ROOM_PER_LAST_LINE = 300
_MAX_LINES = 20_000

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def without_chatter(text: str) -> str:
    """`text` without the banners and progress lines of npm, make, tox, pip and cargo."""
    return re.sub(_TOX_TIME, "", re.sub(_CHATTER_LINES, "", text)).strip("\n")


def without_noise(text: str, room: int) -> list[str]:
    """The lines that are not blank. If they lack `room`, floods of debug lines and of similar ones go too."""
    lines = [line for line in text.split("\n") if line.strip()]
    if len(text) <= room:
        return lines
    plain = [line for line in lines[:-1] if not _DEBUG.search(line, 0, 120)] + lines[-1:]
    if len(lines) - len(plain) >= _FEW_DEBUG_LINES:  # a few were added by someone who wants to see them
        lines = plain
    kept = []
    for _, group in groupby(lines, lambda line: re.sub(r"[\d.]+", "0", line[:200])):
        similar = list(group)
        if len(similar) > 2:
            similar[:-1] = [f"[{len(similar) - 1} similar lines]"]
        kept += similar
    return kept


def excerpt(text: str, length: int) -> str:
    """`text` in about `length` characters: its first line, lines that tell of trouble, then both its ends."""
    if len(text) <= length:
        return text
    lines = text.split("\n")
    width = max(length // min(len(lines), 3), min(length, 100))
    middle = len(lines) // 2
    from_the_ends = sorted(range(len(lines)), key=lambda index: -abs(index - middle + 0.1))[:_MAX_LINES]
    urgent = [index for index in sorted(from_the_ends) if re.search(_TELLING, lines[index][:400])]
    ending = range(len(lines) - 1, -1, -1)[: 1 + length // _ROOM_PER_LAST_LINE]
    order = (0, *urgent[:3], *urgent[-1:], *ending, *urgent, *from_the_ends)
    rows = ((index, clip(lines[index], width, tail=width // 4)) for index in order)
    chosen = first_that_fit(rows, length, _MARK_LENGTH)
    return "\n".join(with_gaps(chosen, len(lines), lambda gap: f"[{len(gap)} lines cut]"))


def first_that_fit(rows: Iterable[tuple[int, str]], room: int, mark_length: int) -> dict[int, str]:
    """At least one of the lines, by their places. A line without a neighbour needs room for a gap's mark."""
    chosen: dict[int, str] = {}
    for place, line in rows:
        if place not in chosen:
            room -= len(line) + 1
            if place - 1 not in chosen and place + 1 not in chosen:
                room -= mark_length
            if room < 0 and chosen:
                break
            chosen[place] = line
    return chosen


def with_gaps(shown: Mapping[int, str], total: int, marker: Callable[[range], str]) -> list[str]:
    """The `shown` of `total` parts, in order, with a marker for each gap between their places."""
    parts, expected = [], 0
    for place in [*sorted(shown), total]:
        if place > expected:
            parts.append(marker(range(expected, place)))
        if place in shown:
            parts.append(shown[place])
        expected = place + 1
    return parts


def how_many_fit(sizes: Iterable[int], room: int) -> int:
    """How many of the first `sizes` fit in `room` together."""
    return bisect_right(list(accumulate(sizes)), room)


def fair_share(sizes: Collection[int], room: int) -> int:
    """The cap at which `sizes` fill `room`: small ones stay whole, and large ones share the rest."""
    for place, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - place)):
            return share
        room -= size
    return max(sizes, default=0)


def grouped_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def in_turns(items: Iterable[_Item], kind: Callable[[_Item], object]) -> list[_Item]:
    """The first of each kind, then the second of each, so that a common kind cannot crowd out a rare one."""
    seen: Counter[object] = Counter()

    def turn(item: _Item) -> int:
        seen[key := kind(item)] += 1
        return seen[key]

    return sorted(items, key=turn)
