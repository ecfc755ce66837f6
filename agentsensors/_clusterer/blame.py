"""Suspects the edits that no call graph leads to: a setting, a URL, a template, a rename, another language."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

import attrs

from agentsensors._clusterer.cluster import LIKELY, MAX_LOCATIONS, Cluster
from agentsensors._clusterer.edits import Edit
from agentsensors._clusterer.groups import Group, all_frames, crash_frame, is_verdict, library_frame
from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.words import difference, headline, words
from agentsensors._runs.model import Failure

# Prose and tests themselves break no other test.
_HARMLESS = re.compile(
    r"\.(?:md|rst|adoc|lock|po)$|(?:^|/)(?:LICEN[CS]E|CHANGE|AUTHORS|\.git|test_|tests?\.py$)|[._](?:test|spec)\."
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
            return Cluster("", cluster.failures, tuple(places), evidence="it has uncommitted edits", change=best[0].diff)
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
        terms = set(filter(_WORD.fullmatch, edit.touched_terms)) - _KEYWORDS
        pointers += [f"the error names {term}" for term in sorted(terms & (names | said & declared))]
        used = terms & edit.lost_terms & declared & set(_WORD.findall(failure.assertion))
        return pointers + [f"the failing line still uses {term}" for term in sorted(used)]


def _words_of(failure: Failure) -> frozenset[str]:
    frames = [f"{'/'.join(one.file.split('/')[-3:])} {one.code}" for one in all_frames(failure)[-3:]]
    return words(" ".join([failure.test[:200], headline(failure), failure.assertion[:300], *frames]))
