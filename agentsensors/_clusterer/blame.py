"""Suspects the edits that no call graph leads to: a setting, a URL, a template, a rename, another language."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

import attrs

from agentsensors._clusterer.cluster import MAX_LOCATIONS, Cluster
from agentsensors._clusterer.edits import Edit
from agentsensors._clusterer.groups import Group, all_frames, crash_frame, is_verdict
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
_ODDS_OF_ANY_EDIT = 0.5
_ODDS_PER_WORD = 3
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
                " ".join([posixpath.basename(edit.file), edit.name, *edit.removed, *edit.added.values()])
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
        """The cluster with the best of these edits among its suspects: first, if their odds are the better."""
        suspects = [edit for edit in self._outside if edit.kind != "import" or edit.lost_terms]
        if (
            not suspects
            or cluster.change
            or (cluster.failures[0].phase == "collect" and cluster.confidence == "likely")
        ):
            return cluster
        said = frozenset().union(*map(_words_of, cluster.failures[:_FAILURES_COMPARED]))
        shared = {edit: sum(1 / self._spread[word] for word in self._words[edit] & said) for edit in suspects}
        best = sorted(suspects, key=lambda edit: -shared[edit])[:_MAX_EDITS_NAMED]
        places = [edit.location for edit in best]
        odds = _ODDS_OF_ANY_EDIT * _ODDS_PER_WORD ** min(shared[best[0]], _MAX_WORDS)
        is_edited = any(edit.overlaps(root) for edit in self._edits for root in cluster.locations[:1])
        if is_edited or odds / (1 + odds) < cluster.chance:
            places = [*cluster.locations[:2], *places, *cluster.locations[2:]]
            return attrs.evolve(cluster, locations=tuple(dict.fromkeys(places))[:MAX_LOCATIONS])
        places[1:1] = cluster.locations[:1]
        return Cluster(
            "", cluster.failures, tuple(places), evidence="it has uncommitted edits", change=best[0].diff
        )

    def _pointers(self, edit: Edit, failure: Failure) -> list[str]:
        """Each way in which a failure points at an edit, as a clause."""
        message = " ".join([headline(failure), *(cause[:400] for cause in failure.causes[:2])])
        pointers = []
        for frame in all_frames(failure):
            if frame.line in edit.added and self._paths.in_project(frame.file) == edit.file:
                pointers = ["an edited line is in the traceback"] * 2
        name = posixpath.basename(edit.file).removesuffix(".py")
        if (edit.kind == "deleted file" or "." in name) and re.search(rf"\b{re.escape(name)}\b", message):
            pointers.append("the error names its file")
        if is_verdict(failure):
            said = names = set(difference(failure))
        else:
            said = set(_WORD.findall(message))
            names = {word for found in _NAMED.finditer(message) for word in _WORD.findall(found[0])}
        declared = set(_DECLARED.findall("\n".join([*edit.removed, *edit.added.values()])))
        terms = set(filter(_WORD.fullmatch, edit.terms)) - _KEYWORDS
        pointers += [f"the error names {term}" for term in sorted(terms & (names | said & declared))]
        used = terms & edit.lost_terms & declared & set(_WORD.findall(failure.assertion))
        return pointers + [f"the failing line still uses {term}" for term in sorted(used)]


def _words_of(failure: Failure) -> frozenset[str]:
    frames = [f"{'/'.join(one.file.split('/')[-3:])} {one.code}" for one in all_frames(failure)[-3:]]
    return words(" ".join([failure.test[:200], headline(failure), failure.assertion[:300], *frames]))
