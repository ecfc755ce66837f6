"""Cuts the results that span many files, a diff and a search, so that every file keeps its name and count."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, groupby

import attrs

from agentsensors._text.characters import boundary

_HUNK = re.compile(r"^@@+ -\d.* @@", re.MULTILINE)
# What git may write between a file's `diff` line and its first hunk.
_HEADER = re.compile(r"(?:index|old|new|deleted|similarity|dissimilarity|rename|copy|Binary|---|\+\+\+) ")
# Files that a tool wrote, which nobody reviews line by line: locks, bundles, snapshots and compiled schemas.
_GENERATED_PATH = re.compile(
    r"(?:[.-]lock(?:\.json|\.yaml|b|file)?|\bgo\.sum|shrinkwrap\.json|\.min\.\w+|\.map|\.snap|\.svg"
    r"|\.pb\.\w+|_pb2\w*\.pyi?|[._]gen(?:erated)?\.\w+)$|(?:^|/)(?:dist|vendor|node_modules|_*generated_*)/"
)
_GENERATED_MARK = re.compile(r"@generated|DO NOT EDIT|(?i:auto-?generated)")

# `path:12:hit` or `path-13-context`. A path may hold dashes and digits itself, so before a dash it must
# end in a suffix. It has a letter, which keeps out times, and no space unless it also has a suffix.
_NUMBERED = re.compile(
    r"(?=[^:]*?[A-Za-z])(?P<path>(?:[A-Za-z]:)?[^\s:][^:\t]{0,300}?\.[A-Za-z]\w{0,9}(?=-\d+-|:\d+:)|[^\s:]{1,300}(?=:\d+:))"
    r"(?P<mark>[:-])(?P<rest>(?P<number>\d+).*)"
)
_UNNUMBERED = re.compile(r"(?P<path>(?:[A-Za-z]:)?(?=[^\s:]*[./])[^\s:]{1,300}):(?P<rest>.*)")
# A path alone. Prose has slashes too, so only a path that starts at a root may hold spaces.
_PATH = re.compile(r"(?P<path>[^\s:]{1,300}/|\.?/[^:\t]{1,300}/)(?P<rest>[^\s:/][^:\t/]{0,255}/?)")
# The colons of `2024-01-01T12:30:59` follow no file's name.
_TIME = re.compile(r"[^:]*(?:/\d{4}:)?(?<!\d)[0-2]\d:[0-5]\d:[0-5]\d")
_LONGEST_HIT = 200


@attrs.define
class _DiffSection:
    """One file's part of a diff or, without a path, the text between two, such as a commit's message."""

    first_line: int
    path: str = ""
    lines: list[str] = attrs.Factory(list)
    added: int = 0
    removed: int = 0
    header_length: int = 0

    @property
    def is_generated(self) -> bool:
        top = "\n".join(self.lines[: self.header_length + 5])
        return bool(self.path and (_GENERATED_PATH.search(self.path) or _GENERATED_MARK.search(top)))

    def marker(self, shown: int) -> str:
        change = self.path and f"{self.path}: +{self.added} -{self.removed}, "
        return f"[{change}lines {self.first_line + shown}-{self.first_line + len(self.lines) - 1} cut]"


class DiffCut:
    """Reads a diff once, and then renders it at any size."""

    def __init__(self, text: str) -> None:
        self._sections: list[_DiffSection] = []
        if _HUNK.search(text):
            self._sections += _sections(text.removesuffix("\n").split("\n"))
        self._ends = [list(accumulate(len(line) + 1 for line in one.lines)) for one in self._sections]
        self._generated = [one.is_generated for one in self._sections]
        in_files = sum(ends[-1] for one, ends in zip(self._sections, self._ends, strict=True) if one.path)
        self.is_recognised = 2 * in_files > len(text)  # mostly a diff, and not a log that quotes one

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters, and how many of them are the diff's own.

        Small files stay whole and large ones share the rest. Generated files get only what is then left.
        """
        markers = list(accumulate(len(one.marker(0)) + 1 for one in self._sections))
        named = bisect_right(markers, size)
        size -= markers[-1]
        counts, kept = [0] * named, 0
        waiting = sorted(range(named), key=lambda at: (self._generated[at], self._ends[at][-1]))
        written = named - sum(self._generated[:named])
        for turn, at in enumerate(waiting):
            if turn == written and any(counts[one] < len(self._ends[one]) for one in waiting[:written]):
                break
            sharers = (written if turn < written else named) - turn
            count = bisect_right(self._ends[at], (size - kept) // sharers)
            # A header without a line of change says no more than the marker does.
            if count == len(self._ends[at]) or count > self._sections[at].header_length + 1:
                counts[at] = count
                kept += self._ends[at][count - 1]
        lines = []
        for section, count in zip(self._sections, counts, strict=False):
            lines += section.lines[:count]
            if count < len(section.lines):
                lines.append(section.marker(count))
        if rest := self._sections[named:]:
            files = sum(bool(one.path) for one in rest)
            lines.append(f"[{files:,} more files cut, from line {rest[0].first_line}]")
        return "\n".join(lines), kept


def _sections(lines: list[str]) -> Iterator[_DiffSection]:
    section = _DiffSection(1)
    at = 0
    while at < len(lines):
        is_file = lines[at].startswith("diff -") or _names_both_sides(lines, at)
        if is_file or section.path:
            if section.lines:
                yield section
            section = _DiffSection(at + 1)
        stop = _read_file(lines, at, section) if is_file else at + 1
        section.lines += lines[at:stop]
        at = stop
    yield section


def _names_both_sides(lines: list[str], at: int) -> bool:
    """Whether a file starts here. A removed line `-- x` alone reads like its first line."""
    return [line[:4] for line in lines[at : at + 3]] == ["--- ", "+++ ", "@@ -"]


def _read_file(lines: list[str], start: int, section: _DiffSection) -> int:
    """Fill in `section` from the file that starts at `start`, and return where it ends."""
    at = start + 1
    while at < len(lines) and _HEADER.match(lines[at]):
        at += 1
    section.path, section.header_length = _path(lines[start:at]), at - start
    if at < len(lines) and lines[at].startswith("@@"):
        columns = len(lines[at]) - len(lines[at].lstrip("@")) - 1  # a merge has one for each parent
        while at < len(lines) and lines[at][:1] in " +-@\\\r" and not _names_both_sides(lines, at):
            if "+" in lines[at][:columns]:
                section.added += 1
            elif "-" in lines[at][:columns]:
                section.removed += 1
            at += 1
    return at


def _path(header: list[str]) -> str:
    for opening in ("rename to ", "+++ ", "--- "):
        for line in header:
            if line.startswith(opening) and "/dev/null" not in line:
                path = line.removeprefix(opening).partition("\t")[0].strip('"\r')
                if opening != "rename to ":
                    path = re.sub(r"^[ab]/", "", path)
                return path or "?"
    return header[0].rpartition(" b/")[2].strip('"\r') or "?"


@attrs.frozen
class _SearchLine:
    """One line: the file or folder that it belongs to, if any, and how it reads under that heading."""

    raw: str
    group: str = ""
    short: str = ""
    is_hit: bool = True
    number: int | None = None


class SearchCut:
    """A search or a listing, which can be grouped without loss or rendered at any size."""

    def __init__(self, text: str) -> None:
        self._entries: list[_SearchLine] = []
        entry = _SearchLine("")
        for raw in text.removesuffix("\n").split("\n"):
            entry = _read(raw, entry)
            self._entries.append(entry)
        named = [entry for entry in self._entries if entry.group]
        in_hits = sum(len(entry.raw) for entry in named if entry.number is not None)
        # Most of its lines name a file, or most of its text is hits, as in a minified file.
        self.is_recognised = 2 * len(named) > len(self._entries) or 2 * in_hits > len(text)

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
        groups: dict[str, list[_SearchLine]] = {}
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
            if group:
                lines.append(_heading(group, groups[group], shown))
            lines += [_clipped(entry.short) for entry in shown]
            kept += sum(min(len(entry.raw), len(group) + _LONGEST_HIT) + 1 for entry in shown)
        if unnamed := [group for group in groups if group not in chosen]:
            count = sum(entry.is_hit for group in unnamed for entry in groups[group])
            lines.append(f"[{count:,} more in {len(unnamed):,} other places]")
        return "\n".join(lines), kept


def _read(raw: str, before: _SearchLine) -> _SearchLine:
    if _TIME.match(raw):
        return _SearchLine(raw, short=raw)
    if found := _NUMBERED.match(raw):
        path, number = found["path"], int(found["number"][:12])
        # Claude Code gives a hit a relative path, and the context around it an absolute one.
        if before.number == number - 1 and _is_same_file(path, before.group):
            path = before.group
        return _SearchLine(raw, path, found["rest"], found["mark"] == ":", number)
    if found := _UNNUMBERED.match(raw) or _PATH.fullmatch(raw):
        return _SearchLine(raw, found["path"], f"  {found['rest']}")
    if raw == "--" and before.number is not None:
        return _SearchLine(raw, before.group, raw, is_hit=False)
    return _SearchLine(raw, short=raw)


def _is_same_file(one: str, other: str) -> bool:
    relative, absolute = sorted((one, other), key=len)
    return absolute.startswith("/") and absolute.endswith(f"/{relative}")


def _turns(group: str, entries: list[_SearchLine]) -> list[tuple[tuple[bool, int], str, int]]:
    """When each line of a group gets its turn: hits before context, and each kind in order."""
    hits_first = sorted(range(len(entries)), key=lambda at: not entries[at].is_hit)
    return [((not entries[at].is_hit, turn), group, at) for turn, at in enumerate(hits_first)]


def _heading(group: str, entries: list[_SearchLine], shown: list[_SearchLine]) -> str:
    count, kept = (sum(entry.is_hit for entry in some) for some in (entries, shown))
    if 0 < kept < count:
        return f"{group} ({kept} of {count})"
    return f"{group} ({count})"


def _clipped(line: str) -> str:
    """A hit in a minified file may be the whole file."""
    if len(line) <= _LONGEST_HIT + 30:
        return line
    end = boundary(line, _LONGEST_HIT)
    return f"{line[:end]} [{len(line) - end:,} characters cut]"
