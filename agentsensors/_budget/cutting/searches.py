"""Groups a search's hits by file and a listing's files by folder, and shares the room among the groups."""

import re
from itertools import groupby

import attrs

from agentsensors._text.characters import boundary

# `path:12:hit` or `path-13-context`. A path may hold dashes and digits itself, so before a dash it must
# end in a suffix. It has a letter, which keeps out times, and no space unless it also has a suffix.
_NUMBERED = re.compile(
    r"(?=[^:]*?[A-Za-z])(?P<path>(?:[A-Za-z]:)?[^\s:][^:\t]{0,300}?\.[A-Za-z]\w{0,9}(?=-\d+-|:\d+:)|[^\s:]{1,300}(?=:\d+:))"
    r"(?P<mark>[:-])(?P<rest>(?P<number>\d+).*)"
)
_UNNUMBERED = re.compile(r"(?P<path>(?:[A-Za-z]:)?(?=[^\s:]*[./])[^\s:]{1,300}):(?P<rest>.*)")
# A path alone. Prose has slashes too, so only a path that starts at a root may hold spaces.
_PATH = re.compile(r"(?P<path>[^\s:]{1,300}/|\.?/[^:\t]{1,300}/)(?P<rest>[^\s:/][^:\t/]{0,255}/?)")
_LONGEST_HIT = 200


@attrs.frozen
class _Entry:
    """One line: the file or folder that it belongs to, if any, and how it reads under that heading."""

    raw: str
    group: str = ""
    short: str = ""
    is_hit: bool = True
    number: int | None = None


class SearchCut:
    """A search or a listing, which can be grouped without loss or rendered at any size."""

    def __init__(self, text: str) -> None:
        self._entries: list[_Entry] = []
        for raw in text.removesuffix("\n").split("\n"):
            self._entries.append(_read(raw, self._entries[-1] if self._entries else None))

    @property
    def is_recognised(self) -> bool:
        """Whether most of its lines name a file, or most of its text is hits, as in a minified file."""
        named = [entry for entry in self._entries if entry.group]
        in_hits = sum(len(entry.raw) for entry in named if entry.number is not None)
        length = sum(len(entry.raw) for entry in self._entries)
        return 2 * len(named) > len(self._entries) or 2 * in_hits > length

    def grouped(self) -> str:
        """Every line, in order, with each path written once, as `rg --heading` does."""
        lines = []
        for group, run in groupby(self._entries, lambda entry: entry.group):
            entries = list(run)
            if group and entries[1:]:
                lines += [group, *(entry.short for entry in entries), ""]
            else:
                lines += [entry.raw for entry in entries]
        return "\n".join(lines).removesuffix("\n")

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters, and how many of the text's own they stand for.

        Every group gets its name and count first. Then the groups take turns, a hit each, and the lines
        of context come last.
        """
        groups: dict[str, list[_Entry]] = {}
        for entry in self._entries:
            groups.setdefault(entry.group, []).append(entry)
        chosen: dict[str, list[int]] = {}
        for group in groups:
            if (size := size - len(group) - 12) < 0:
                break
            chosen[group] = []
        turns = sorted(turn for name in chosen for turn in _turns(name, groups[name]))
        for _, group, at in turns:
            if (size := size - len(_clipped(groups[group][at].short)) - 1) < 0:
                break
            chosen[group].append(at)
        lines, kept = [], 0
        for group, places in chosen.items():
            shown = [groups[group][at] for at in sorted(places)]
            lines += [_heading(group, groups[group], shown)] if group else []
            lines += [_clipped(entry.short) for entry in shown]
            kept += sum(min(len(entry.raw), len(group) + _LONGEST_HIT) + 1 for entry in shown)
        if unnamed := [group for group in groups if group not in chosen]:
            count = sum(entry.is_hit for group in unnamed for entry in groups[group])
            lines.append(f"[{count:,} more in {len(unnamed):,} other places]")
        return "\n".join(lines), kept


def _read(raw: str, before: _Entry | None) -> _Entry:
    if found := _NUMBERED.match(raw):
        path, number = found["path"], int(found["number"][:12])
        # Claude Code gives a hit a relative path, and the context around it an absolute one.
        if before and before.number == number - 1 and _is_same_file(path, before.group):
            path = before.group
        return _Entry(raw, path, found["rest"], found["mark"] == ":", number)
    if found := _UNNUMBERED.match(raw):
        return _Entry(raw, found["path"], f"  {found['rest']}")
    if found := _PATH.fullmatch(raw):
        return _Entry(raw, found["path"], f"  {found['rest']}")
    if raw == "--" and before and before.number is not None:
        return _Entry(raw, before.group, raw, is_hit=False)
    return _Entry(raw, short=raw)


def _is_same_file(one: str, other: str) -> bool:
    relative, absolute = sorted((one, other), key=len)
    return absolute.startswith("/") and absolute.endswith(f"/{relative}")


def _turns(group: str, entries: list[_Entry]) -> list[tuple[tuple[bool, int], str, int]]:
    """When each line of a group gets its turn: hits before context, and each kind in order."""
    hits_first = sorted(range(len(entries)), key=lambda at: not entries[at].is_hit)
    return [((not entries[at].is_hit, turn), group, at) for turn, at in enumerate(hits_first)]


def _heading(group: str, entries: list[_Entry], shown: list[_Entry]) -> str:
    count, kept = (sum(entry.is_hit for entry in some) for some in (entries, shown))
    return f"{group} ({kept} of {count})" if 0 < kept < count else f"{group} ({count})"


def _clipped(line: str) -> str:
    """A hit in a minified file may be the whole file."""
    if len(line) <= _LONGEST_HIT + 30:
        return line
    end = boundary(line, _LONGEST_HIT)
    return f"{line[:end]} [{len(line) - end:,} characters cut]"
