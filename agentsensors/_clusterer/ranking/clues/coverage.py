"""Clues from a trace: which tests ran each block of lines."""

import math
from collections.abc import Iterator

from agentsensors._clusterer.ranking.clues.clue import PRIOR, Sign, clue
from agentsensors._clusterer.ranking.suspects import Suspects


@clue("these tests ran it")
def ran(suspects: Suspects) -> Iterator[Sign]:
    return (Sign(one, one.ran) for one in suspects.all)


@clue("fewer passing tests ran this line")
def failing_share_of_block(suspects: Suspects) -> Iterator[Sign]:
    for one in suspects.all:
        if one.block:
            failed = one.block.failed.bit_count()
            yield Sign(one, one.ran, (failed + 0.5) / (failed + one.block.passed + 1))


@clue("fewer passing tests ran this line")
def passing_tests_of_block(suspects: Suspects) -> Iterator[Sign]:
    return (Sign(one, PRIOR, -math.log1p(one.block.passed)) for one in suspects.all if one.block)


@clue()
def only_on_import(suspects: Suspects) -> Iterator[Sign]:
    everyone = suspects.context.everyone
    return (Sign(one, everyone & ~one.ran) for one in suspects.all if one.block and one.block.on_import)


@clue("it ran just before the failure")
def ran_last(suspects: Suspects) -> Iterator[Sign]:
    trace = suspects.context.trace
    by_block = {one.block: one for one in suspects.all}
    for index, bit in enumerate(suspects.test_bits):
        for age, number in enumerate(trace.latest[bit] if trace and bit is not None else ()):
            if trace and (suspect := by_block.get(trace.blocks[number])):
                yield Sign(suspect, 1 << index, 3 / (3 + age))
