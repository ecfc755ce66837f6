"""Clues from the code alone: slips that a linter would point at."""

import re
from collections import defaultdict
from collections.abc import Iterator

from agentsensors._clusterer.evidence.context import FailureContext
from agentsensors._clusterer.ranking.clues.clue import PRIOR, Sign, clue
from agentsensors._clusterer.ranking.suspects import Suspects
from agentsensors._source.facts import Step, Use
from agentsensors._source.outline import Definition

# Special methods whose result Python itself uses.
_QUERIES = re.compile(
    r"__(?:call|new|get|getattr|getitem|contains|len|iter|next|bool|hash|str|repr|eq|ne|[lg][te]"
    r"|r?(?:add|sub|mul|and|or))__"
)


@clue()
def cause(suspects: Suspects) -> Iterator[Sign]:
    """What one more cause costs."""
    return (Sign(function, PRIOR) for function in suspects.within)


@clue()
def link(suspects: Suspects) -> Iterator[Sign]:
    """What it is worth to explain a symptom at all."""
    return (Sign(function, suspects.context.everyone) for function in suspects.within)


def _lost(suspects: Suspects) -> Iterator[tuple[Definition, Step]]:
    """The steps that compute a value for nothing, or that end a function without the result that it owes."""
    context = suspects.context
    _, results_used = _survey(context)
    for function in filter(context.failing.__contains__, suspects.within):
        facts = context.names.facts(function)
        is_used = function.short_name in results_used or _must_return(function)
        owes_result = facts.gives_value or is_used or _is_wrapper(context, function)
        for step in reversed(facts.steps):
            ends_empty = step.discards and step.is_last and not facts.is_generator
            if step.discards == "value" or (ends_empty and owes_result):
                yield function, step
                break


@clue("it computes a value and drops it")
def drops_value(suspects: Suspects) -> Iterator[Sign]:
    lost = _lost(suspects)
    return (Sign(one, PRIOR, line=one.start + step.offset) for one, step in lost if step.discards == "value")


@clue("it ends without returning a result")
def source_of_none(suspects: Suspects) -> Iterator[Sign]:
    """The failures show the `None`, unless Python itself took it for an answer."""
    context = suspects.context
    for one, step in _lost(suspects):
        showing = context.everyone if _QUERIES.fullmatch(one.short_name) else context.mentions_none
        yield Sign(one, showing, line=one.start + step.offset)


def _misplaced(suspects: Suspects) -> Iterator[tuple[Definition, int]]:
    context = suspects.context
    signatures, _ = _survey(context)
    for function in filter(context.failing.__contains__, suspects.within):
        offsets = [
            step.offset
            for step in context.names.facts(function).steps
            for use in step.uses
            if use.path[-1] in signatures and all(_misplaces(use, one) for one in signatures[use.path[-1]])
        ]
        yield from ((function, offset) for offset in offsets[-1:])


@clue("it passes an argument in another's place")
def misplaces_argument(suspects: Suspects) -> Iterator[Sign]:
    return (Sign(one, PRIOR, line=one.start + offset) for one, offset in _misplaced(suspects))


@clue("it passes an argument in another's place")
def crash_behind_misplaced(suspects: Suspects) -> Iterator[Sign]:
    return (Sign(one, _crashes_behind(suspects.context, one, offset)) for one, offset in _misplaced(suspects))


def _survey(context: FailureContext) -> tuple[dict[str, list[list[str]]], set[str]]:
    """By name: the parameters of the functions reached, and the functions whose result some caller uses."""
    signatures = defaultdict(list)
    results_used: set[str] = set()
    for definition in context.failing:
        facts = context.names.facts(definition)
        if definition.kind == "function":
            is_constructor = definition.short_name == "__init__" and definition.parent
            name = (
                definition.parent.short_name
                if definition.parent and is_constructor
                else definition.short_name
            )
            signatures[name].append(
                [one.strip("_") for one in facts.parameters if one not in ("self", "cls")]
            )
        used = [step for step in facts.steps if step.kind != "expression"]
        results_used.update(use.path[-1] for step in used for use in step.uses if use.called)
    return signatures, results_used


def _crashes_behind(context: FailureContext, function: Definition, offset: int) -> int:
    """The symptoms whose stack goes through the step at `offset`."""
    step = context.names.facts(function).step_at(offset)
    return context.where(
        lambda symptom: any(
            site.definition is function and context.step_at(site) == step for site in symptom.stack
        )
    )


def _must_return(function: Definition) -> bool:
    """Whether Python itself uses the function's result."""
    return bool(_QUERIES.fullmatch(function.short_name)) or "property" in function.decorators


def _is_wrapper(context: FailureContext, function: Definition) -> bool:
    """Whether a nested function ends by calling a function that an enclosing one was given."""
    called = {
        use.path
        for step in context.names.facts(function).steps
        if step.is_last
        for use in step.uses
        if use.called
    }
    return function.parent is not None and any(
        (name,) in called for name in context.names.facts(function.parent).parameters
    )


def _misplaces(call: Use, parameters: list[str]) -> bool:
    """Whether an argument bears the name of a parameter in another position."""
    arguments = [name.strip("_") for name in call.arguments]
    passed = parameters[: len(arguments)]
    return any(name != own and name in passed for name, own in zip(arguments, passed, strict=False))
