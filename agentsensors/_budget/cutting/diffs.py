"""Cuts a unified diff so that every file keeps its name and the size of its change."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

import attrs

_HUNK = re.compile(r"^@@+ -\d.* @@", re.MULTILINE)
_HUNK_SIZES = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
# What git may write between a file's `diff` line and its first hunk.
_HEADER = re.compile(r"(?:index|old|new|deleted|similarity|dissimilarity|rename|copy|Binary|---|\+\+\+) ")
# Files that a tool wrote, which nobody reviews line by line: locks, bundles, snapshots and compiled schemas.
_GENERATED_PATH = re.compile(
    r"(?:[.-]lock(?:\.json|\.yaml|b|file)?|\bgo\.sum|shrinkwrap\.json|\.min\.\w+|\.map|\.snap|\.svg"
    r"|\.pb\.\w+|_pb2\w*\.pyi?|[._]gen(?:erated)?\.\w+)$|(?:^|/)(?:dist|vendor|node_modules|_*generated_*)/"
)
_GENERATED_MARK = re.compile(r"@generated|DO NOT EDIT|(?i:auto-?generated)")


@attrs.define
class _Section:
    """One file's part of a diff or, without a path, the text between two, such as a commit's message."""

    first_line: int
    path: str = ""
    lines: list[str] = attrs.Factory(list)
    added: int = 0
    removed: int = 0
    header_length: int = 0

    @property
    def is_generated(self) -> bool:
        top = "\n".join(self.lines[: self.header_length + 5]) if self.path else ""
        return bool(_GENERATED_PATH.search(self.path) or _GENERATED_MARK.search(top))

    def marker(self, shown: int) -> str:
        change = f"{self.path}: +{self.added} -{self.removed}, " if self.path else ""
        return f"[{change}lines {self.first_line + shown}-{self.first_line + len(self.lines) - 1} cut]"


class DiffCut:
    """Reads a diff once, and then renders it at any size."""

    def __init__(self, text: str) -> None:
        self._sections = list(_sections(text.removesuffix("\n").split("\n"))) if _HUNK.search(text) else []
        self._ends = [list(accumulate(len(line) + 1 for line in one.lines)) for one in self._sections]
        self._generated = [one.is_generated for one in self._sections]

    @property
    def is_recognised(self) -> bool:
        """Whether it is mostly a diff, and not a log that quotes one."""
        in_files = sum(ends[-1] for one, ends in zip(self._sections, self._ends, strict=True) if one.path)
        return 2 * in_files > sum(ends[-1] for ends in self._ends)

    def render(self, size: int) -> tuple[str, int]:
        """About `size` characters, and how many of them are the diff's own.

        Small files stay whole and large ones share the rest. Generated files get only what is then left.
        """
        named = bisect_right(list(accumulate(len(one.marker(0)) + 1 for one in self._sections)), size)
        size -= sum(len(one.marker(0)) + 1 for one in self._sections)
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
            lines += section.lines[:count] + ([section.marker(count)] if count < len(section.lines) else [])
        if rest := self._sections[named:]:
            files = sum(bool(one.path) for one in rest)
            lines.append(f"[{files:,} more files cut, from line {rest[0].first_line}]")
        return "\n".join(lines), kept


def _sections(lines: list[str]) -> Iterator[_Section]:
    section = _Section(1)
    at = 0
    while at < len(lines):
        is_file = lines[at].startswith("diff -") or _names_both_sides(lines, at)
        if is_file or section.path:
            yield from [section] if section.lines else []
            section = _Section(at + 1)
        stop = _read_file(lines, at, section) if is_file else at + 1
        section.lines += lines[at:stop]
        at = stop
    yield section


def _names_both_sides(lines: list[str], at: int) -> bool:
    return [line[:4] for line in lines[at : at + 3]] == ["--- ", "+++ ", "@@ -"]


def _read_file(lines: list[str], start: int, section: _Section) -> int:
    """Fill in `section` from the file that starts at `start`, and return where it ends."""
    at = start + 1
    while at < len(lines) and _HEADER.match(lines[at]):
        at += 1
    section.path, section.header_length = _path(lines[start:at]), at - start
    while at < len(lines) and lines[at].startswith("@@"):
        # Only the hunk's own count tells a removed line `-- x` from the next file's `--- x`.
        sizes = _HUNK_SIZES.match(lines[at])
        left = int(sizes[1] or 1) + int(sizes[2] or 1) if sizes else len(lines)
        columns = len(lines[at]) - len(lines[at].lstrip("@")) - 1  # a merge has one for each parent
        at += 1
        while at < len(lines) and (lines[at][:1] == "\\" or (left > 0 and lines[at][:1] in " +-\r")):
            signs = lines[at][:columns]
            section.added += "+" in signs
            section.removed += "-" in signs
            left -= 0 if signs[:1] == "\\" else 1 if signs in ("+", "-") else 2
            at += 1
    return at


def _path(header: list[str]) -> str:
    for opening in ("rename to ", "+++ ", "--- "):
        for line in header:
            if line.startswith(opening) and "/dev/null" not in line:
                path = line.removeprefix(opening).partition("\t")[0].strip('"\r')
                return path if opening == "rename to " else re.sub(r"^[ab]/", "", path) or "?"
    return header[0].rpartition(" b/")[2].strip('"\r') or "?"
