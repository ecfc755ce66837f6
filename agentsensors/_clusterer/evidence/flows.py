"""Which function is upstream of which: a callee of its caller, a value's producer of its consumer."""

from collections.abc import Sequence

from agentsensors._clusterer.evidence.context import FailureContext
from agentsensors._source.calls import Links, min_costs
from agentsensors._source.flow import feeders
from agentsensors._source.outline import Definition
from agentsensors._source.reach import bits, reach, reachers

_CALL_COST = 4


def upstream_pairs(context: FailureContext, roots: Sequence[Definition]) -> set[tuple[int, int]]:
    """Pairs of indexes into `roots`, the upstream one first."""
    if len(roots) < 2:
        return set()
    own = [min_costs([(root, 0), *([(root.owner, 0)] if root.owner else ())]) for root in roots]
    callers = _runners(context, own, roots)
    calls = {
        (callee, caller) for callee, mask in enumerate(callers) for caller in bits(mask) if callee != caller
    }
    return calls | {pair for pair in _value_pairs(context, roots) if pair[::-1] not in calls}


def _value_pairs(context: FailureContext, roots: Sequence[Definition]) -> set[tuple[int, int]]:
    """Looks in every function reached for a call whose input comes from another call."""
    starts: list[Links] = []
    feeds: list[tuple[int, int]] = []
    tests = dict.fromkeys(symptom.test.function for symptom in context.symptoms if symptom.test)
    for definition in [*tests, *context.failing]:
        facts = context.names.facts(definition)
        calls: dict[tuple[int, int], int] = {}
        for index, step in enumerate(facts.steps):
            for position, use in enumerate(step.uses):
                if use.called and (links := min_costs(context.graph.use_links(use, definition))):
                    calls[index, position] = len(starts)
                    starts.append(links)
        for (index, position), consumer in calls.items():
            sources = feeders(facts, index)
            # Within a statement, a call is listed before the calls that feed it.
            feeds += [
                (n, consumer)
                for (step, at), n in calls.items()
                if step in sources and (step != index or at > position)
            ]
    runners = _runners(context, starts, roots)
    runs = [
        sum((mask >> start & 1) << root for root, mask in enumerate(runners)) for start in range(len(starts))
    ]
    return {
        (upstream, downstream)
        for producer, consumer in feeds
        for upstream in bits(runs[producer] & ~runs[consumer])
        for downstream in bits(runs[consumer] & ~runs[producer])
    }


def _runners(context: FailureContext, starts: list[Links], roots: Sequence[Definition]) -> list[int]:
    """For each root, a mask of the starts that may run it."""
    found = reach(context.graph, starts, hop=0, limit=_CALL_COST)
    return [reachers(found, root) for root in roots]
