"""The uncommitted edits, in any file and language, and the blame for those that no call graph leads to."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import PurePosixPath

import attrs

from agentsensors._clusterer.cluster import LIKELY, MAX_LOCATIONS, Cluster, Location, qualified
from agentsensors._clusterer.groups import Group, all_frames, crash_frame, is_verdict, library_frame
from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.words import difference, headline, words
from agentsensors._runs.model import Failure
from agentsensors._source.diff import changed_definitions
from agentsensors._source.files import Files
from agentsensors._workspace.git import Hunk, uncommitted_hunks

# Among more edited files than this, being edited says next to nothing.
_MAX_FILES = 200
_DIFF_LINES = 4
_COMMENT = re.compile(r"\s*(?:$|#|//|/?\*[\s*]|<!--)")
_TERM = re.compile(r"\w+")
_HIDDEN = re.compile(r"(?:^|/)\.|\.(?:env|pem|key)$|(?:secret|credential)s?\.(?!py$)\w+$")
_DEF = re.compile(r"\s*(?:async )?def ")
# Prose and tests themselves break no other test.
_HARMLESS = re.compile(
    r"\.(?:md|rst|adoc|lock|po)$|[._](?:test|spec)\."
    r"|(?:^|/)(?:LICEN[CS]E|CHANGE|AUTHORS|\.git|test_|tests?\.py$)"
)
_WORD = re.compile(r"[^\W\d]\w{2,}")
# What a message marks as a name: text in quotes, `snake_case` or `camelCase`.
_NAMED = re.compile(r"""(?<!\w)(['"`])[^'"`]{1,80}\1|\b\w+_\w+|\b[a-z]+[A-Z]\w*""")
_DECLARED = re.compile(r"^(?:\w+ )*[\"']?(\w+)[\"'?]? ?[=:(]", re.MULTILINE)
_KEYWORDS = frozenset({"True", "False", "None", "true", "false", "null", "undefined", "self", "this"})
# The odds for an edit that shares no word with the failures, and what each shared word multiplies them by.
_ODDS_OF_ANY_EDIT = 0.3
_ODDS_PER_WORD = 3
# A framework reads settings, routes and templates where no call graph follows.
_ODDS_IN_A_LIBRARY = 4
_MAX_WORDS = 5
_MAX_EDITS_NAMED = 2
_FAILURES_COMPARED = 20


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

    @property
    def location(self) -> Location:
        line, symbol = self.lines[0], self.name and qualified(self.file, self.name)
        if is_hidden(self.file):
            return Location(self.file, line)
        return Location(self.file, line, symbol, code=self.added.get(line, ""))

    @property
    def diff(self) -> tuple[str, ...]:
        """The first lines that went and came, each behind a `-` or a `+`."""
        if is_hidden(self.file):
            return ("(not shown, since the file may hold secrets)",)
        removed = [f"- {text}" for text in self.removed[:_DIFF_LINES]]
        added = [f"+ {text}" for text in self.added.values()][:_DIFF_LINES]
        return tuple(removed + added) or (f"({self.kind})",)

    def overlaps(self, place: Location) -> bool:
        """Whether it changed the definition at a place, or one around that."""
        is_within = self.name and f"{place.symbol}.".startswith(f"{self.location.symbol}.")
        return self.file == place.file and bool(is_within or self.kind == "new file")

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
    """Whether a file may keep secrets, as `.env` and `secrets.yaml` do. No report shows its lines."""
    return bool(_HIDDEN.search(path))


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


class Blame:
    """Weighs the edits outside Python's function bodies against a run's failures."""

    def __init__(self, edits: Sequence[Edit], paths: Paths) -> None:
        self._paths = paths
        self._edits = [edit for edit in edits if not _HARMLESS.search(edit.file)]
        self._outside = [one for one in self._edits if not one.is_inside_function and one.kind != "new file"]
        self._words = {
            edit: words(
                " ".join([PurePosixPath(edit.file).stem, edit.name, *edit.removed, *edit.added.values()])
            )
            for edit in self._outside
        }
        self._spread = Counter(word for own in self._words.values() for word in own)

    def named_by(self, group: Group) -> Cluster | None:
        """The group as the cluster of an edit that its error points at, if there is one."""
        crash = crash_frame(group[0], self._paths)
        for edit in self._edits:
            if crash and edit.is_inside_function and edit.file == crash.file and crash.line in edit.lines:
                return None
        reasons = {edit: found for edit in self._outside if (found := self._pointers(edit, group[0]))}
        if not reasons:
            return None
        edit = max(reasons, key=lambda one: len(reasons[one]))
        evidence = f"it has uncommitted edits; {reasons[edit][0]}"
        return Cluster(
            "", tuple(group), (edit.location,), evidence=evidence, confidence="likely", change=edit.diff
        )

    def with_suspects(self, cluster: Cluster) -> Cluster:
        """The cluster with the best of these edits among its suspects: first, if its chance is the better."""
        suspects = [edit for edit in self._outside if edit.kind != "import" or edit.lost_terms]
        first = cluster.failures[0]
        is_settled = cluster.confidence == "likely" and (
            first.phase == "collect" or any(edit.overlaps(cluster.locations[0]) for edit in self._edits)
        )
        if not suspects or cluster.change or is_settled:
            return cluster
        said = list(map(_words_of, cluster.failures[:_FAILURES_COMPARED]))
        shared = {
            edit: sum(1 / self._spread[word] for own in said for word in self._words[edit] & own) / len(said)
            for edit in suspects
        }
        best = sorted(suspects, key=lambda edit: -shared[edit])[:_MAX_EDITS_NAMED]
        odds = _ODDS_OF_ANY_EDIT * _ODDS_PER_WORD ** min(shared[best[0]], _MAX_WORDS)
        if library_frame(first, self._paths):
            odds *= _ODDS_IN_A_LIBRARY
        places = [edit.location for edit in best]
        if odds > cluster.chance:
            places[1:1] = cluster.locations[:1]
            return Cluster(
                "", cluster.failures, tuple(places), evidence="it has uncommitted edits", change=best[0].diff
            )
        locations = [*dict.fromkeys([*cluster.locations[:2], *places, *cluster.locations[2:]])]
        cluster = attrs.evolve(
            cluster, locations=tuple(locations[:MAX_LOCATIONS]), chance=cluster.chance / (1 + odds)
        )
        if cluster.chance < LIKELY:
            return attrs.evolve(cluster, confidence="guess")
        return cluster

    def _pointers(self, edit: Edit, failure: Failure) -> list[str]:
        """Each way in which a failure points at an edit, as a clause."""
        message = " ".join([headline(failure), *(cause[:400] for cause in failure.causes[:2])])
        pointers = []
        for frame in all_frames(failure):
            if frame.line in edit.added and self._paths.in_project(frame.file) == edit.file:
                pointers = ["an edited line is in the traceback"] * 2
        name = PurePosixPath(edit.file).name.removesuffix(".py")
        if (edit.kind == "deleted file" or "." in name) and re.search(rf"\b{re.escape(name)}\b", message):
            pointers.append("the error names its file")
        if is_verdict(failure):
            said = names = set(difference(failure))
        else:
            said = set(_WORD.findall(message))
            names = {word for found in _NAMED.finditer(message) for word in _WORD.findall(found[0])}
        declared = set(_DECLARED.findall("\n".join([*edit.removed, *edit.added.values()])))
        # A name may lose one of several mentions, as a route's does beside that of its view.
        before, after = (
            Counter(_WORD.findall(" ".join(lines))) for lines in (edit.removed, edit.added.values())
        )
        terms = {*(before - after), *filter(_WORD.fullmatch, edit.terms)} - _KEYWORDS
        pointers += [f"the error names {term}" for term in sorted(terms & (names | said & declared))]
        used = terms & edit.lost_terms & declared & set(_WORD.findall(failure.assertion))
        return pointers + [f"the failing line still uses {term}" for term in sorted(used)]


def _words_of(failure: Failure) -> frozenset[str]:
    frames = [f"{'/'.join(one.file.split('/')[-3:])} {one.code}" for one in all_frames(failure)[-3:]]
    return words(" ".join([failure.test[:200], headline(failure), failure.assertion[:300], *frames]))
