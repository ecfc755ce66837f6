"""Clues from the call graph, which guesses what each test ran when there is no trace."""

import math
from collections.abc import Collection, Iterator

from agentsensors._clusterer.evidence.context import MAX_COST
from agentsensors._clusterer.ranking.clues.clue import PRIOR, Sign, clue
from agentsensors._clusterer.ranking.suspects import Suspects
from agentsensors._source.outline import Definition
from agentsensors._source.reach import Reach, reachers

# The chance that a call is made falls by this factor with each condition or guess on the way to it.
_CHANCE_PER_COST = 0.6


def _untraced(suspects: Suspects) -> Collection[Definition]:
    return () if suspects.context.trace else suspects.within


def _expected_tests(found: Reach, function: Definition, among: int = -1) -> float:
    return sum(_CHANCE_PER_COST**cost * (mask & among).bit_count() for cost, mask in found.get(function, ()))


@clue("these tests reach it")
def reached(suspects: Suspects) -> Iterator[Sign]:
    for function in _untraced(suspects):
        yield Sign(function, reachers(suspects.context.failing, function))


@clue("these tests reach it directly")
def reached_directly(suspects: Suspects) -> Iterator[Sign]:
    for function in _untraced(suspects):
        levels = suspects.context.failing.get(function, ())
        yield from (Sign(function, mask, 1 - cost / (MAX_COST + 1)) for cost, mask in levels)


@clue("these tests reach it directly")
def surely_reached(suspects: Suspects) -> Iterator[Sign]:
    for function in _untraced(suspects):
        levels = suspects.context.failing.get(function, ())
        yield from (Sign(function, mask, _CHANCE_PER_COST**cost) for cost, mask in levels)


@clue("these tests may call it by name")
def called_by_name(suspects: Suspects) -> Iterator[Sign]:
    """Where no code mentions a function, it says nothing that the graph does not reach it."""
    context = suspects.context
    for one in _untraced(suspects):
        if one not in context.failing and not context.is_mentioned(one.short_name, one):
            yield Sign(one, context.everyone)


@clue("it feeds the line that raises")
def feeds_crash(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    for function, levels in context.value.items():
        yield from (Sign(function, mask & context.crashes, 2 / (2 + far)) for far, mask in levels)


@clue("fewer passing tests reach it")
def failing_share(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    one_per_test = sum({one.test or one: 1 << n for n, one in enumerate(context.symptoms)}.values())
    for function in _untraced(suspects):
        failed = _expected_tests(context.failing, function, one_per_test)
        passed = _expected_tests(context.passing, function)
        yield Sign(function, PRIOR, math.log((failed + 0.5) / (failed + passed + 1)))


@clue()
def passes_elsewhere(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    for function, levels in context.passing.items():
        yield Sign(function, context.everyone, _CHANCE_PER_COST ** levels[0][0])


@clue()
def passes_own_tests(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    for function, levels in context.passing_near.items():
        yield Sign(function, context.everyone, math.log1p(sum(mask.bit_count() for _, mask in levels)))


@clue()
def straight_and_passing(suspects: Suspects) -> Iterator[Sign]:
    """Code without branches does the same for every test, so one that passes all but clears it."""
    context = suspects.context
    for function in _untraced(suspects):
        if passed := _expected_tests(context.passing, function):
            branches = sum(step.kind == "branch" for step in context.names.facts(function).steps)
            yield Sign(function, PRIOR, math.log1p(passed) / (1 + branches))


@clue()
def shared_with_siblings(suspects: Suspects) -> Iterator[Sign]:
    """Generated tests differ only in their data, so those that pass reach the same code."""
    context = suspects.context
    generated = context.where(lambda one: one.test is None and one.example.test)
    for function in _untraced(suspects) if generated else ():
        levels = context.failing.get(function, ())
        yield from (Sign(function, mask & generated, 1 - cost / (MAX_COST + 1)) for cost, mask in levels)
