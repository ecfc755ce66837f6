"""The uncommitted edits, in any file and language."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

import attrs

from agentsensors._clusterer.cluster import Location, qualified
from agentsensors._source.diff import changed_definitions
from agentsensors._source.files import Files
from agentsensors._workspace.git import Hunk, uncommitted_hunks

# Among more edited files than this, being edited says next to nothing.
_MAX_FILES = 200
_DIFF_LINES = 4
_COMMENT = re.compile(r"\s*(?:$|#|//|/?\*[\s*]|<!--)")
_TERM = re.compile(r"\w+")
_DEF = re.compile(r"\s*(?:async )?def ")


@attrs.frozen(eq=False)
class Edit:
    """A changed definition in a Python file, a hunk of any other file, or a file that came or went.

    Attributes:
        kind: As in `ChangedDefinition`, or "hunk", "new file" or "deleted file".
        line: Where `new` starts, or where `old` was. 0 for a whole file.
        name: Such as `Batch.total`, or `""`.
    """

    file: str
    kind: str
    line: int = 0
    old: Sequence[str] = ()
    new: Sequence[str] = ()
    name: str = ""

    @cached_property
    def added(self) -> dict[int, str]:
        """The lines of code that `old` lacks, by number."""
        known = set(map(str.strip, self.old))
        numbered = enumerate(map(str.strip, self.new), self.line)
        return {number: text for number, text in numbered if text not in known and not _COMMENT.match(text)}

    @cached_property
    def removed(self) -> list[str]:
        kept = set(map(str.strip, self.new))
        return [text for text in map(str.strip, self.old) if text not in kept and not _COMMENT.match(text)]

    @cached_property
    def lines(self) -> list[int]:
        """The changed lines. If none was added, the first at which the two texts part."""
        pairs = enumerate(zip(self.old, self.new, strict=False))
        parting = next((offset for offset, (old, new) in pairs if old != new), max(len(self.new) - 1, 0))
        return list(self.added) or [self.line + parting]

    @cached_property
    def lost_terms(self) -> set[str]:
        """The names and numbers that only `old` has."""
        return _terms(self.removed) - _terms(self.new)

    @cached_property
    def terms(self) -> set[str]:
        """The names and numbers that only one of the two texts has."""
        return self.lost_terms | (_terms([*self.added.values()]) - _terms(self.old))

    @cached_property
    def touched_terms(self) -> set[str]:
        """The `terms`, and those that lost one of several mentions, as a route's name beside its view's."""
        before, after = (Counter(_TERM.findall(" ".join(lines))) for lines in (self.old, self.new))
        return self.terms | set(before - after) & _terms(self.removed)

    @property
    def location(self) -> Location:
        line, symbol = self.lines[0], self.name and qualified(self.file, self.name)
        span = (self.line, self.line + max(len(self.new) - 1, 0))
        if is_hidden(self.file):
            return Location(self.file, line)
        return Location(self.file, line, symbol, code=self.added.get(line, ""), span=span)

    @property
    def diff(self) -> tuple[str, ...]:
        """The first lines that went and came, each behind a `-` or a `+`."""
        if is_hidden(self.file):
            return ("(a hidden file, whose lines are not shown)",)
        removed = [f"- {text}" for text in self.removed[:_DIFF_LINES]]
        added = [f"+ {text}" for text in self.added.values()][:_DIFF_LINES]
        return tuple(removed + added) or (f"({self.kind})",)

    def overlaps(self, place: Location) -> bool:
        """Whether it changed the function at a place or, if that is unknown, the line."""
        first, last = place.span if any(place.span) else (place.line, place.line)
        is_within = any(first <= line <= last for line in self.lines)
        return self.file == place.file and (is_within or self.kind == "new file")

    @property
    def is_inside_function(self) -> bool:
        """False if a function was deleted, renamed or decorated otherwise, which can keep it from running."""
        own_name = self.name.rpartition(".")[2]
        keeps_name = any(f"def {own_name}" in text for text in self.old) and own_name not in self.terms
        keeps_header = keeps_name and _decorators(self.old) == _decorators(self.new)
        return self.kind == "function" and (keeps_header or not self.old)


def find_edits(files: Files) -> list[Edit]:
    """What differs from the last commit. In Python, layout, comments and annotations do not count."""
    changes = uncommitted_hunks(files.workspace, ["", *files.repositories])
    # A new file of data, such as a log, is mostly the tests' own output.
    changes = {path: own for path, own in changes.items() if own != "new file" or path in files.paths}
    # If all of the source is new, that tells nothing about any of it.
    if len(changes) > _MAX_FILES or {changes.get(path) == "new file" for path in files.paths} == {True}:
        return []
    return [edit for path, hunks in changes.items() for edit in _in_file(path, hunks, files)]


def is_hidden(path: str) -> bool:
    """Whether a file is one such as `.env`, where secrets are kept. No report shows its lines."""
    return "/." in f"/{path}"


def _in_file(path: str, hunks: list[Hunk] | str, files: Files) -> list[Edit]:
    if isinstance(hunks, str):
        return [Edit(path, hunks)]
    if not files.text(path):
        return [edit for hunk in hunks if (edit := Edit(path, "hunk", *hunk)).added or edit.removed]
    old = files.text(path).split("\n")
    for hunk in reversed(hunks):
        old[hunk.line - 1 : hunk.line - 1 + len(hunk.new)] = hunk.old
    edits: list[Edit] = []
    for change in changed_definitions("\n".join(old), files.text(path)):
        edit = Edit(path, change.kind, change.line, change.old, change.new, change.name)
        is_rename = edits and not edits[-1].new and not edit.old and edits[-1].kind == edit.kind
        if is_rename and edit.line - edits[-1].line <= 3:
            edits[-1] = attrs.evolve(edit, old=edits[-1].old)
        elif not change.is_cosmetic:
            edits.append(edit)
    return edits


def _terms(lines: Sequence[str]) -> set[str]:
    return set(_TERM.findall(" ".join(lines)))


def _decorators(lines: Sequence[str]) -> list[str]:
    return list(takewhile(lambda text: not _DEF.match(text), lines))
