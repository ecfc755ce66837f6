"""Weighs the features into each suspect's chance, merges groups that share a cause, and makes clusters.

Both are logistic models. A suspect's log odds for some groups are its prior plus its values for those groups'
examples. Two groups' log odds of one cause come from how far their suspects agree and how alike they look.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from itertools import combinations
from typing import Any, TypeAlias

from agentsensors._clusterer.cluster import LIKELY, MAX_LOCATIONS, Cluster, Findings, Location, qualified
from agentsensors._clusterer.edits import Edit
from agentsensors._clusterer.groups import Group, crash_frame, in_turn
from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.ranking import features
from agentsensors._clusterer.ranking.evidence import Evidence, Example, Suspect
from agentsensors._clusterer.ranking.features import PRIOR, Feature
from agentsensors._clusterer.ranking.weights import WEIGHTS
from agentsensors._runs.model import Run
from agentsensors._source.calls import Links, min_costs
from agentsensors._source.facts import feeders
from agentsensors._source.files import Files
from agentsensors._source.outline import Definition
from agentsensors._source.reach import bits, reach, reachers
from agentsensors._text.syntax import on_deep_stack

FEATURES = [one for one in vars(features).values() if isinstance(one, Feature)]

# Failures are far from independent: a second test that fails in the same way is little news. So a group
# counts as a power of its number of examples, and the sum over a cluster's groups is damped likewise.
_GROUP_POWER = 0.35
_CLUSTER_POWER = 0.5
# A cluster too many costs a reader little, and a wrong merge hides a cause. So the doubt that a merge may
# leave is least for the last two clusters, and grows with each further one.
_LEAST_DOUBT, _DOUBT_PER_CLUSTER, _MAX_DOUBT = 0.02, 0.11, 0.6
# A run of many groups is mostly a cascade, so there the least doubt is more.
_FEW_GROUPS, _DOUBT_PER_DOUBLING = 5, 0.15
# Clusters in which one suspect has at least this chance may merge with this much doubt, however few they are.
_SAME_SUSPECT, _SAME_SUSPECT_DOUBT = 0.25, 0.15
_RIVALS_COMPARED = 30
_WORTH_NAMING = 0.03
_MAX_REASONS = 2
_CALL_COST = 4

Pair: TypeAlias = tuple[int, int]
Traits: TypeAlias = Mapping[str, Set[Hashable]]
Rank: TypeAlias = Callable[[Sequence[int]], Sequence[tuple[Any, float]]]
"""Gives the functions that are suspected for some groups with their chances, the likeliest first."""


@on_deep_stack
def rank_groups(
    run: Run, groups: Sequence[Group], edits: Sequence[Edit], files: Files, paths: Paths, findings: Findings
) -> tuple[list[Cluster], list[Group]]:
    """The clusters that the source explains, and the groups that it does not. The rest goes in `findings`."""
    groups = most_telling_first(groups, paths)
    evidence = Evidence(run, groups, edits, files, paths)
    if evidence.names.was_limited:
        findings.caveats.append("The work limit was hit, so distant code went unread.")
    ranking = Ranking(evidence)
    causes = ranking.causes()
    left = _hand_out(groups, causes, paths)
    clusters, roots = [], []
    for members in causes:
        suspects = ranking.suspects(members)
        clusters.append(_cluster(ranking, members, groups, suspects))
        roots.append(suspects[0][0].function)
    findings.upstream |= {
        (clusters[first].locations[0], clusters[second].locations[0])
        for first, second in _upstream_pairs(evidence, roots)
    }
    return clusters, left


def most_telling_first(groups: Sequence[Group], paths: Paths) -> list[Group]:
    """The largest group of each sort, then the next of each. Only the first groups are examined."""
    by_sort = defaultdict(list)
    for group in groups:
        by_sort[_sort_of(group, paths)].append(group)
    return in_turn(by_sort.values())


def _sort_of(group: Group, paths: Paths) -> Hashable:
    """Each crash is a sort of its own, and so are the failed checks of one test file."""
    return crash_frame(group[0], paths) or group[0].test.partition("::")[0], group[0].exception


def _hand_out(groups: Sequence[Group], causes: list[list[int]], paths: Paths) -> list[Group]:
    """A group that was not examined joins the first of its sort. Returns those that have none."""
    placed = {index: members for members in causes for index in members}
    by_sort = {_sort_of(groups[index], paths): placed[index] for index in sorted(placed, reverse=True)}
    left = []
    for index, group in enumerate(groups[len(placed) :], len(placed)):
        if members := by_sort.get(_sort_of(group, paths)):
            members.append(index)
        else:
            left.append(group)
    return left


def _cluster(
    ranking: "Ranking", members: list[int], groups: Sequence[Group], suspects: list[tuple[Suspect, float]]
) -> Cluster:
    evidence = ranking.evidence
    examples = [one for one in evidence.examples if one.group in members]
    (root, chance), *others = suspects[:MAX_LOCATIONS]
    # A function that rejected its arguments is worth reading whichever side of the call is wrong.
    mask = sum(1 << index for index, one in enumerate(evidence.examples) if one.group in members)
    misfits = [one for one, _ in suspects if evidence.misfits.get(one.function, 0) & mask]
    named = [root, *misfits[:1], *(one for one, own in others if own >= _WORTH_NAMING)]
    locations = [place for suspect in named for place in _locations(evidence, suspect, examples)]
    # The first failure is the report's example, and one that raises in the root tells the most.
    raising = {one.group for one in examples if one.crash and one.crash.definition is root.function}
    ordered = sorted(members, key=lambda index: (index not in raising, index))
    # The chances were fitted on failures with tracebacks, and do not hold without any.
    is_likely = chance >= LIKELY and any(one.stack for one in examples)
    reasons = ranking.reasons(members, root, [one for one, _ in others])
    edit = evidence.readers.get(root.function)
    return Cluster(
        "",
        tuple(failure for index in ordered for failure in groups[index]),
        tuple(dict.fromkeys(locations))[:MAX_LOCATIONS],
        evidence="; ".join(reasons[:_MAX_REASONS]) or "no other suspect fits better",
        confidence="likely" if is_likely else "guess",
        chance=chance,
        change=edit.diff if edit else (),
    )


def _locations(evidence: Evidence, suspect: Suspect, examples: list[Example]) -> Iterator[Location]:
    """A function at its suspect line, after the edited variable that makes it suspect, if one does."""
    function = suspect.function
    if function in evidence.readers:
        yield evidence.readers[function].location
    # Of the frames that a recursive function has on a stack, the innermost counts.
    in_tracebacks = Counter(dict(example.stack).get(function) for example in examples)
    lines = [line for line, _ in in_tracebacks.most_common() if line]
    if function in evidence.edits:
        lines += sorted(evidence.edits[function].lines, key=lambda line: line not in suspect.lines)
    lines += [*suspect.lines, function.line]
    line = next(line for line in lines if function.start <= line <= function.end)
    code = evidence.names.files.text(function.file).split("\n", line)[line - 1].strip()
    symbol = qualified(function.file, function.name)
    yield Location(function.file, line, symbol, code=code)


def _upstream_pairs(evidence: Evidence, roots: Sequence[Definition]) -> set[tuple[int, int]]:
    """Pairs of indexes into `roots`: a callee before its caller, a value's producer before its consumer."""
    if len(roots) < 2:
        return set()
    starts: list[Links] = [dict.fromkeys(filter(None, [root, root.owner]), 0) for root in roots]
    feeds = []
    for definition in evidence.failing.keys() | {one.test.function for one in evidence.examples if one.test}:
        facts = evidence.names.facts(definition)
        calls: dict[tuple[int, int], int] = {}
        for index, step in enumerate(facts.steps):
            for position, use in enumerate(step.uses):
                if use.called and (links := min_costs(evidence.graph.use_links(use, definition))):
                    calls[index, position] = len(starts)
                    starts.append(links)
        for (index, position), consumer in calls.items():
            sources = feeders(facts, index)
            # Within a statement, a call is listed before the calls that feed it.
            feeding = [
                n for (step, at), n in calls.items() if step in sources and (step != index or at > position)
            ]
            feeds += [(producer, consumer) for producer in feeding]
    found = reach(evidence.graph, starts, limit=_CALL_COST)
    runs: dict[int, set[int]] = defaultdict(set)
    for number, root in enumerate(roots):
        for start in bits(reachers(found, root)):
            runs[start].add(number)
    pairs = {(callee, caller) for caller in range(len(roots)) for callee in runs[caller] - {caller}}
    return pairs | {
        (upstream, downstream)
        for producer, consumer in feeds
        for upstream in runs[producer] - runs[consumer]
        for downstream in runs[consumer] - runs[producer]
        if (downstream, upstream) not in pairs
    }


class Ranking:
    """The suspects of the groups that have examples. A cluster is a list of those groups' indexes."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        mode = "traced" if evidence.trace.tests else "log"
        self._weights, self._pair_weights = WEIGHTS[mode], WEIGHTS[f"{mode} pairs"]
        self._groups = [example.group for example in evidence.examples]
        self._values = {one: list(one.measure(evidence)) for one in FEATURES if one.name in self._weights}
        self._scores: dict[int, dict[Definition | Suspect, float]] = defaultdict(lambda: defaultdict(float))
        for feature, values in self._values.items():
            for subject, mask, value in values:
                self._scores[mask][subject] += self._weights[feature.name] * value

    def causes(self) -> list[list[int]]:
        """The groups as clusters. There are none if nothing is suspect."""
        if not self.evidence.suspects:
            return []

        def rank(cluster: Sequence[int]) -> list[tuple[Definition, float]]:
            return [(one.function, chance) for one, chance in self.suspects(cluster)]

        return merge([*features.traits(self.evidence)], rank, self._pair_weights)

    def suspects(self, cluster: Sequence[int]) -> list[tuple[Suspect, float]]:
        """The best suspect of each function with the function's chance, the likeliest first."""
        scores: dict[Definition | Suspect, float] = defaultdict(float)
        for mask, share in self._shares(cluster).items():
            for subject, score in self._scores[mask].items():
                scores[subject] += share * score
        pooled = {}
        for function, own in self.evidence.suspects.items():
            best = max(own, key=scores.__getitem__)
            pooled[best] = scores[function] + _log_sum([scores[one] for one in own])
        total = _log_sum([*pooled.values()])
        return [(one, math.exp(pooled[one] - total)) for one in sorted(pooled, key=lambda one: -pooled[one])]

    def reasons(self, cluster: Sequence[int], best: Suspect, rivals: Sequence[Suspect]) -> list[str]:
        """The reasons of the features that put a suspect ahead of its rivals, the strongest first."""
        signs: dict[Definition | Suspect, float] = {best: 1, best.function: 1}
        for rival in rivals:
            signs[rival] = signs[rival.function] = -1 / len(rivals)
        shares = self._shares(cluster)
        leads: dict[str, float] = defaultdict(float)
        for feature, values in self._values.items():
            lead = sum(
                signs[one] * shares.get(mask, 0) * value for one, mask, value in values if one in signs
            )
            leads[feature.reason] += self._weights[feature.name] * lead
        return sorted((one for one in leads if one and leads[one] > 0), key=lambda one: -leads[one])

    def _shares(self, cluster: Sequence[int]) -> dict[int, float]:
        """How much a value counts for a cluster, by its mask of examples."""
        shares = example_shares(self._groups, cluster)
        own = sum(1 << index for index in shares)
        found = {mask: sum(map(shares.__getitem__, bits(mask & own))) for mask in self._scores if mask & own}
        return found | {PRIOR: 1}


def example_shares(groups: Sequence[int], cluster: Sequence[int]) -> dict[int, float]:
    """How much each of a cluster's examples counts, by its index in `groups`, which has each one's group."""
    sizes = Counter(group for group in groups if group in cluster)
    scale = sum(size**_GROUP_POWER for size in sizes.values()) ** _CLUSTER_POWER
    return {n: sizes[group] ** (_GROUP_POWER - 1) / scale for n, group in enumerate(groups) if group in sizes}


def merge(traits: Sequence[Traits], rank: Rank, weights: Mapping[str, float]) -> list[list[int]]:
    """Merges the two clusters whose groups leave the least mean doubt of one cause, while it is small."""
    doubts = {
        pair: 1 / (1 + math.exp(sum(weight * values[name] for name, weight in weights.items())))
        for pair, values in likenesses(traits, rank).items()
    }
    clusters = {index: [index] for index in range(len(traits))}
    least = _LEAST_DOUBT + _DOUBT_PER_DOUBLING * math.log2(max(len(traits) / _FEW_GROUPS, 1))
    while doubts:
        kept, gone = min(doubts, key=doubts.__getitem__)
        doubt = doubts.pop((kept, gone))
        if doubt > min(least + _DOUBT_PER_CLUSTER * (len(clusters) - 2), _MAX_DOUBT):
            first, second = (
                {one for one, chance in rank(clusters[n]) if chance >= _SAME_SUSPECT} for n in (kept, gone)
            )
            if doubt > _SAME_SUSPECT_DOUBT or first.isdisjoint(second):
                break
        part = len(clusters[gone]) / (len(clusters[gone]) + len(clusters[kept]))
        clusters[kept] += clusters.pop(gone)
        for other in clusters.keys() - {kept}:
            pair = (min(kept, other), max(kept, other))
            doubts[pair] += part * (doubts.pop((min(gone, other), max(gone, other))) - doubts[pair])
    return list(clusters.values())


def likenesses(traits: Sequence[Traits], rank: Rank) -> dict[Pair, dict[str, float]]:
    """For each pair of groups, the features that tell whether they have one cause."""
    ranked = [dict(rank([group])[:_RIVALS_COMPARED]) for group in range(len(traits))]
    pairs = {}
    for (first, own), (second, other) in combinations(enumerate(ranked), 2):
        values = {name: _overlap(trait, traits[second][name]) for name, trait in traits[first].items()}
        values["suspects"] = sum(math.sqrt(own[one] * other[one]) for one in own if one in other)
        is_disputed = next(iter(own)) != next(iter(other))
        values["conflict"] = min(max(own.values()), max(other.values())) if is_disputed else 0
        pairs[first, second] = values | {"bias": 1}
    return pairs


def _overlap(first: Set[Hashable], second: Set[Hashable]) -> float:
    shared = len(first & second)
    return math.sqrt(shared / (len(first) + len(second) - shared or 1))


def _log_sum(logs: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(sum(math.exp(one - top) for one in logs))
