"""Ranks groups of failures, and puts the outcome into places and words."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from agentsensors._clusterer.cluster import LIKELY, MAX_LOCATIONS, Cluster, Findings, Location, qualified
from agentsensors._clusterer.edits import Edit
from agentsensors._clusterer.groups import Group, crash_frame, in_turn
from agentsensors._clusterer.paths import Paths
from agentsensors._clusterer.ranking.evidence import Evidence, Example, Suspect
from agentsensors._clusterer.ranking.model import Ranking
from agentsensors._runs.model import Run
from agentsensors._source.calls import Links, min_costs
from agentsensors._source.facts import feeders
from agentsensors._source.files import Files
from agentsensors._source.outline import Definition
from agentsensors._source.reach import bits, reach, reachers
from agentsensors._text.syntax import on_deep_stack

_WORTH_NAMING = 0.03
_MAX_REASONS = 2
_CALL_COST = 4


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
    ranking: Ranking, members: list[int], groups: Sequence[Group], suspects: list[tuple[Suspect, float]]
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
    yield Location(function.file, line, symbol, code=code, span=(function.start, function.end))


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
    found = reach(evidence.graph, starts, hop=0, limit=_CALL_COST)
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
