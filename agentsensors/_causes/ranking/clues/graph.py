"""Clues from the call graph: what failing and passing tests reach, and what feeds the failing line."""

import math
from collections import defaultdict
from collections.abc import Iterator

from agentsensors._causes.evidence.context import FailureContext
from agentsensors._causes.ranking.clues.clue import PRIOR, Clue
from agentsensors._project.graph.flow import feeders
from agentsensors._project.graph.outline import Definition
from agentsensors._project.graph.reach import reachers

_CHANCE_PER_DOUBT = 0.6


def graph_clues(context: FailureContext) -> Iterator[Clue]:
    yield from _reach_clues(context)
    yield from _value_clues(context)
    yield from _crash_clues(context)
    yield from _attribute_clues(context)
    if not context.trace:
        yield from _outcome_clues(context)


def _reach_clues(context: FailureContext) -> Iterator[Clue]:
    for function, levels in context.failing.items():
        yield Clue("sure_in_some_failure", function, PRIOR, _CHANCE_PER_DOUBT ** levels[0][0])
        for doubt, mask in levels:
            yield Clue("surely_ran", function, mask, _CHANCE_PER_DOUBT**doubt)
            yield Clue("doubt", function, mask, doubt / 5)


def _value_clues(context: FailureContext) -> Iterator[Clue]:
    """What feeds the line at which a test failed."""
    for function, levels in context.value.items():
        # A fault also fails the tests that are closest to it, so code far from every failure is less likely.
        yield Clue("near_some_failure", function, PRIOR, 2 / (2 + levels[0][0]))
        for distance, mask in levels:
            wrong_values, nearness = mask & ~context.crashes, 1 / (1 + distance)
            for name, own, strength in (
                ("feeds_crash", mask & context.crashes, nearness),
                ("feeds_assertion", wrong_values, nearness),
                ("feeds_none", mask & context.mentions_none, nearness),
                (
                    "feeds_and_never_passes",
                    0 if context.has_passed(function) else wrong_values,
                    distance / (2 + distance),
                ),
            ):
                if own:
                    yield Clue(name, function, own, strength)


def _crash_clues(context: FailureContext) -> Iterator[Clue]:
    """Only what ran before a crash can have caused it."""
    for name, found in (("feeds_arguments", context.arguments), ("ran_before_crash", context.earlier)):
        for function, levels in found.items():
            for distance, mask in levels:
                if own := mask & context.crashes:
                    yield Clue(name, function, own, 2 / (2 + distance))
    for function in context.failing:
        if later := context.crashes & ~reachers(context.earlier, function):
            yield Clue("only_after_crash", function, later)


def _outcome_clues(context: FailureContext) -> Iterator[Clue]:
    """Code that many passing tests run is seldom the broken code."""
    first_of_test = {symptom.test or symptom: 1 << index for index, symptom in enumerate(context.symptoms)}
    one_per_test = sum(first_of_test.values())
    for function, levels in context.failing.items():
        passing = context.passing.get(function, [])
        failed = sum(_CHANCE_PER_DOUBT**doubt * (mask & one_per_test).bit_count() for doubt, mask in levels)
        passed = sum(_CHANCE_PER_DOUBT**doubt * mask.bit_count() for doubt, mask in passing)
        surely_passed = sum(mask.bit_count() for doubt, mask in passing if doubt == 0)
        passed_near = sum(mask.bit_count() for _, mask in context.passing_near.get(function, ()))
        failed_near = sum(
            (mask & one_per_test).bit_count() for cost, mask in context.value.get(function, ()) if cost <= 2
        )
        branches = sum(step.kind == "branch" for step in context.names.facts(function).steps)
        share = math.log((failed + 0.5) / (failed + passed + 1))
        own_share = math.log((failed_near + 1) / (failed_near + passed_near + 1))
        yield Clue("failing_share", function, context.everyone, share)
        yield Clue("failing_share_of_code", function, PRIOR, share)
        yield Clue("passes_own_tests", function, context.everyone, own_share)
        yield Clue("surely_passing_tests", function, PRIOR, math.log1p(surely_passed))
        yield Clue("straight_and_passing", function, PRIOR, math.log1p(passed) / (1 + branches))
        if passing:
            yield Clue("passes_elsewhere", function, context.everyone, _CHANCE_PER_DOUBT ** passing[0][0])


def _attribute_clues(context: FailureContext) -> Iterator[Clue]:
    """A wrong value also travels through an object, from the method that sets an attribute."""
    readers: dict[str, int] = defaultdict(int)
    for index, symptom in enumerate(context.symptoms):
        for site in symptom.stack[-1:]:
            facts = context.names.facts(site.definition)
            for step in feeders(facts, context.step_at(site)):
                for name in {name for use in facts.steps[step].uses for name in use.path[1:]}:
                    readers[name] |= 1 << index
    for function in context.failing:
        mask = 0
        for name in _attributes_set(context, function):
            mask |= readers.get(name, 0)
        if mask:
            yield Clue("sets_attribute_read", function, mask)


def _attributes_set(context: FailureContext, function: Definition) -> set[str]:
    steps = context.names.facts(function).steps
    return {name.partition(".")[2] for step in steps for name in step.binds if "." in name}
