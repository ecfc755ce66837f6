"""Cuts the results that span many files, a diff and a search, so that every file keeps its name and count."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import accumulate, groupby

import attrs

from agentsensors._runs.excerpts import grouped_by, how_many_fit, in_turns
from agentsensors._text.characters import boundary

# A removed line `-- x` alone reads like the start of a file, so it takes three lines to tell.
_BOTH_SIDES = r"--- .*\n\+\+\+ .*\n(?=@@ -)"
# A file's header, with all that git may write before the first hunk, and its hunks; or the lines up to one.
_PART = (
    r"(diff -.*\n(?:(?:index|old|new|deleted|similarity|dissimilarity|rename|copy|Binary|---|\+\+\+) .*\n)*"
    rf"|{_BOTH_SIDES})(@@.*\n(?:(?!{_BOTH_SIDES})(?:[ +@\\\r-].*)?\n)*)?|((?:(?!diff -|{_BOTH_SIDES}).*\n)+)"
)
# The later of two is the file's new name.
_NAMED = r'(?m)^(?:diff -.* "?b/|rename to "?|(?:---|\+\+\+) (?!/dev/null)"?(?:[ab]/)?)([^\t\r\n"]+)'
# Files that a tool wrote, which nobody reviews line by line: locks, bundles, snapshots and compiled schemas.
_GENERATED_PATH = (
    r"(?:[.-]lock(?:\.json|\.yaml|b|file)?|\bgo\.sum|shrinkwrap\.json|\.min\.\w+|\.map|\.snap|\.svg"
    r"|\.pb\.\w+|_pb2\w*\.pyi?|[._]gen(?:erated)?\.\w+)$|(?:^|/)(?:dist|vendor|node_modules|_*generated_*)/"
)
_GENERATED_MARK = r"@generated|DO NOT EDIT|(?i:auto-?generated)"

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


class _DiffSection:
    """One file's part of a diff or, without a header, the text between two, such as a commit's message."""

    def __init__(self, first_line: int, header: str, body: str) -> None:
        self.first_line = first_line
        self.lines = (header + body).split("\n")[:-1]
        self.ends = list(accumulate(len(line) + 1 for line in self.lines))
        self.header_length = header.count("\n")
        self.change, self.is_generated = "", False
        if header:
            path = ["?", *re.findall(_NAMED, header)][-1]
            columns = body.find(" ") - 1  # a merge has an `@` and a column for each parent
            signs = Counter(sign for line in body.split("\n") for sign in set(line[:columns]))
            self.change = f"{path}: +{signs['+']} -{signs['-']}, "
            top = "\n".join(self.lines[: self.header_length + 5])
            self.is_generated = bool(re.search(_GENERATED_PATH, path) or re.search(_GENERATED_MARK, top))

    def marker(self, shown: int) -> str:
        return f"[{self.change}lines {self.first_line + shown}-{self.first_line + len(self.lines) - 1} cut]"


class DiffCut:
    """Reads a diff once, and then renders it at any size."""

    def __init__(self, text: str) -> None:
        self._sections: list[_DiffSection] = []
        line = 1
        for header, hunks, other in re.findall(_PART, text.removesuffix("\n") + "\n"):
            self._sections.append(_DiffSection(line, header, hunks + other))
            line += len(self._sections[-1].lines)
        in_files = sum(one.ends[-1] for one in self._sections if one.change)
        self.is_recognised = "\n@@" in text and 2 * in_files > len(text)  # and not a log that quotes a diff

    def render(self, size: int) -> str:
        """About `size` characters.

        Small files stay whole and large ones share the rest. Generated files get only what is then left.
        """
        markers = [len(one.marker(0)) + 1 for one in self._sections]
        counts = dict.fromkeys(self._sections[: how_many_fit(markers, size)], 0)
        size -= sum(markers)
        for is_generated in (False, True):
            waiting = [one for one in counts if one.is_generated == is_generated]
            for turn, one in enumerate(sorted(waiting, key=lambda one: one.ends[-1])):
                count = bisect_right(one.ends, size // (len(waiting) - turn))
                # A header without a line of change says no more than the marker does.
                if count == len(one.lines) or count > one.header_length + 1:
                    counts[one] = count
                    size -= one.ends[count - 1]
            if any(counts[one] < len(one.lines) for one in waiting):
                break
        lines = []
        for one, count in counts.items():
            lines += one.lines[:count]
            if count < len(one.lines):
                lines.append(one.marker(count))
        if rest := self._sections[len(counts) :]:
            files = sum(bool(one.change) for one in rest)
            lines.append(f"[{files:,} more files cut, from line {rest[0].first_line}]")
        return "\n".join(lines)


@attrs.frozen(eq=False)
class _SearchLine:
    """One line: the file or folder that it belongs to, if any, and how it reads under that heading."""

    raw: str
    group: str
    short: str
    is_hit: bool = True
    number: int | None = None


class SearchCut:
    """A search or a listing, which can be grouped without loss or rendered at any size."""

    def __init__(self, text: str) -> None:
        self._entries: list[_SearchLine] = []
        entry = _SearchLine("", "", "")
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

    def render(self, size: int) -> str:
        """About `size` characters.

        Every group gets its name and count first. Then the groups take turns, a hit each, and the lines
        of context come last.
        """
        groups = list(grouped_by(self._entries, lambda entry: entry.group).items())
        headings = [len(group) + 12 for group, _ in groups]
        named = how_many_fit(headings, size)
        queue = in_turns(self._entries, lambda entry: (entry.group, entry.is_hit))
        queue.sort(key=lambda entry: not entry.is_hit)
        chosen = set(
            queue[: how_many_fit((len(_clipped(one.short)) + 1 for one in queue), size - sum(headings))]
        )
        lines = []
        for group, entries in groups[:named]:
            shown = [entry for entry in entries if entry in chosen]
            count, total = _hits(shown), _hits(entries)
            if group:
                lines.append(f"{group} ({count} of {total})" if 0 < count < total else f"{group} ({total})")
            lines += [_clipped(entry.short) for entry in shown]
        if rest := [_hits(entries) for _, entries in groups[named:]]:
            lines.append(f"[{sum(rest):,} more in {len(rest):,} other places]")
        return "\n".join(lines)


def _hits(entries: list[_SearchLine]) -> int:
    return sum(entry.is_hit for entry in entries)


def _read(raw: str, before: _SearchLine) -> _SearchLine:
    if _TIME.match(raw):
        return _SearchLine(raw, "", raw)
    if found := _NUMBERED.match(raw):
        path, number = found["path"], int(found["number"][:12])
        # Claude Code gives a hit a relative path, and the context around it an absolute one.
        relative, absolute = sorted((path, before.group), key=len)
        if before.number == number - 1 and absolute.startswith("/") and absolute.endswith(f"/{relative}"):
            path = before.group
        return _SearchLine(raw, path, found["rest"], found["mark"] == ":", number)
    if found := _UNNUMBERED.match(raw) or _PATH.fullmatch(raw):
        return _SearchLine(raw, found["path"], f"  {found['rest']}")
    if raw == "--" and before.number is not None:
        return _SearchLine(raw, before.group, raw, is_hit=False)
    return _SearchLine(raw, "", raw)


def _clipped(line: str) -> str:
    """A hit in a minified file may be the whole file."""
    if len(line) <= _LONGEST_HIT + 30:
        return line
    end = boundary(line, _LONGEST_HIT)
    return f"{line[:end]} [{len(line) - end:,} characters cut]"
