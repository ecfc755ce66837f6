"""Clues from the call graph: what failing and passing tests reach, and what feeds the failing line."""

import math
from collections import defaultdict
from collections.abc import Iterator

from agentsensors._causes.clues.clue import PRIOR, Clue
from agentsensors._causes.scene import Scene
from agentsensors._graph.flow import feeders
from agentsensors._graph.outline import Definition

_CHANCE_PER_DOUBT = 0.6


def graph_clues(scene: Scene) -> Iterator[Clue]:
    crashes = sum(1 << index for index, symptom in enumerate(scene.symptoms) if symptom.crash)
    for function, levels in scene.failing.items():
        for doubt, mask in levels:
            yield Clue("surely_ran", function, mask, _CHANCE_PER_DOUBT**doubt)
            yield Clue("doubt", function, mask, doubt / 5)
    for function, levels in scene.value.items():
        for distance, mask in levels:
            for name, own in (("feeds_crash", mask & crashes), ("feeds_assertion", mask & ~crashes)):
                if own:
                    yield Clue(name, function, own, 1 / (1 + distance))
                    yield Clue(f"{name}_remotely", function, own, 1 - distance / 13)
    for function, levels in scene.value.items():
        if not scene.has_passed(function):
            yield from (
                Clue("feeds_and_never_passes", function, mask & ~crashes, cost / (2 + cost))
                for cost, mask in levels
                if mask & ~crashes
            )
    for name, found in (("feeds_arguments", scene.arguments), ("ran_before_crash", scene.earlier)):
        for function, levels in found.items():
            yield from (
                Clue(name, function, mask & crashes, 2 / (2 + cost))
                for cost, mask in levels
                if mask & crashes
            )
    for function in scene.failing:
        if later := crashes & ~sum(mask for _, mask in scene.earlier.get(function, ())):
            yield Clue("only_after_crash", function, later)
    yield from _focus_clues(scene)
    yield from _attribute_clues(scene)
    if not scene.trace:
        yield from _outcome_clues(scene)


def _focus_clues(scene: Scene) -> Iterator[Clue]:
    """A fault also fails the tests that are closest to it, so code far from every failure is less likely."""
    for function, levels in scene.value.items():
        yield Clue("near_some_failure", function, PRIOR, 2 / (2 + levels[0][0]))
    for function, levels in scene.failing.items():
        yield Clue("sure_in_some_failure", function, PRIOR, _CHANCE_PER_DOUBT ** levels[0][0])
    says_none = sum(
        1 << n for n, symptom in enumerate(scene.symptoms) if "None" in symptom.example.message[:300]
    )
    for function, levels in scene.value.items():
        for distance, mask in levels:
            if mask & says_none:
                yield Clue("feeds_none", function, mask & says_none, 1 / (1 + distance))


def _outcome_clues(scene: Scene) -> Iterator[Clue]:
    """Code that many passing tests run is seldom the broken code."""
    first_of_test = {symptom.test or symptom: 1 << index for index, symptom in enumerate(scene.symptoms)}
    one_per_test = sum(first_of_test.values())
    for function, levels in scene.failing.items():
        passing = scene.passing.get(function, [])
        failed = sum(_CHANCE_PER_DOUBT**doubt * (mask & one_per_test).bit_count() for doubt, mask in levels)
        passed = sum(_CHANCE_PER_DOUBT**doubt * mask.bit_count() for doubt, mask in passing)
        surely_passed = sum(mask.bit_count() for doubt, mask in passing if doubt == 0)
        near = sum(mask.bit_count() for _, mask in scene.passing_near.get(function, ()))
        failed_near = sum(
            (mask & one_per_test).bit_count() for cost, mask in scene.value.get(function, ()) if cost <= 2
        )
        branches = sum(step.kind == "branch" for step in scene.names.facts(function).steps)
        yield Clue(
            "passes_own_tests",
            function,
            scene.everyone,
            math.log((failed_near + 1) / (failed_near + near + 1)),
        )
        yield Clue("straight_and_passing", function, PRIOR, math.log1p(passed) / (1 + branches))
        if not near and not failed_near:
            yield Clue("no_own_tests", function, PRIOR)
        if passing:
            yield Clue("passes_elsewhere", function, scene.everyone, _CHANCE_PER_DOUBT ** passing[0][0])
        yield Clue("passing_tests", function, PRIOR, math.log1p(passed))
        yield Clue("surely_passing_tests", function, PRIOR, math.log1p(surely_passed))
        yield Clue(
            "failing_share", function, scene.everyone, math.log((failed + 0.5) / (failed + passed + 1))
        )


def _attribute_clues(scene: Scene) -> Iterator[Clue]:
    """A wrong value also travels through an object, from the method that sets an attribute."""
    readers: dict[str, int] = defaultdict(int)
    for index, symptom in enumerate(scene.symptoms):
        for site in symptom.stack[-1:]:
            facts = scene.names.facts(site.definition)
            for step in feeders(facts, scene.step_at(site)):
                for name in {name for use in facts.steps[step].uses for name in use.path[1:]}:
                    readers[name] |= 1 << index
    for function in scene.failing:
        mask = 0
        for name in _attributes_set(scene, function):
            mask |= readers.get(name, 0)
        if mask:
            yield Clue("sets_attribute_read", function, mask)


def _attributes_set(scene: Scene, function: Definition) -> set[str]:
    steps = scene.names.facts(function).steps
    return {name.partition(".")[2] for step in steps for name in step.binds if "." in name}
