"""Clues from the code alone: its size, recent edits, and slips that a linter would point at."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentsensors._causes.evidence.context import FailureContext
from agentsensors._causes.ranking.clues.clue import PRIOR, Clue
from agentsensors._project.graph.facts import Facts, Use
from agentsensors._project.graph.outline import Definition

# Among many edited functions, being one says less.
_FEW_EDITS = 10
_QUERIES = re.compile(
    r"__(?:call|new|get|getattr|getitem|contains|len|iter|next|bool|hash|str|repr|eq|ne|[lg][te]"
    r"|r?(?:add|sub|mul|and|or))__"
)


def code_clues(context: FailureContext, functions: Sequence[Definition]) -> Iterator[Clue]:
    signatures, results_used = _survey(context)
    for function in functions:
        facts = context.names.facts(function)
        yield Clue("size", function, PRIOR, math.log1p(sum(1 + len(step.uses) for step in facts.steps)))
        yield Clue(
            "branches", function, PRIOR, math.log1p(sum(step.kind == "branch" for step in facts.steps))
        )
        is_used = (
            function.short_name in results_used or _must_return(function) or _is_wrapper(context, function)
        )
        for name, offset in _lost_results(facts, is_used).items():
            yield Clue(name, function, PRIOR, line=function.start + offset)
            if context.mentions_none:
                yield Clue("loses_result_and_none_seen", function, context.mentions_none)
        for name, offset in _misplaced_arguments(facts, signatures).items():
            yield Clue(name, function, PRIOR, line=function.start + offset)
            if name == "arguments_swapped":
                yield Clue("passes_swapped_arguments", function, context.everyone)
            if crashes := _crashes_behind(context, function, offset):
                yield Clue("crash_behind_misplaced_arguments", function, crashes)
        if function.short_name == "__repr__":  # runs whenever a value is logged, and seldom decides a test
            yield Clue("only_describes", function, PRIOR)


def edit_clues(context: FailureContext, functions: Sequence[Definition]) -> Iterator[Clue]:
    strength = min(1, math.log(_FEW_EDITS) / math.log(len(context.edited) + 2))
    for function in functions:
        lines = context.edited.get(function, [])
        if lines or edited_variables(context, function):
            yield Clue("edited", function, PRIOR, strength)
            yield Clue("edited_and_reached", function, context.everyone, strength)
        yield from (Clue("edited_line", function, PRIOR, strength / len(lines), line) for line in lines)


def edited_variables(context: FailureContext, function: Definition) -> list[Definition]:
    """Module variables with uncommitted changes that a function reads."""
    linked = context.graph.links(function) if context.edited else ()
    return [
        one
        for one in linked
        if isinstance(one, Definition) and one.kind == "variable" and one in context.edited
    ]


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


def _lost_results(facts: Facts, result_is_used: bool) -> dict[str, int]:
    found = {}
    for step in facts.steps:
        if step.discards == "value":
            found["discards_value"] = step.offset
        elif step.discards and step.is_last and not facts.is_generator:
            if facts.gives_value:
                found["returns_on_other_paths"] = step.offset
            elif result_is_used:
                found["returns_nothing_yet_used"] = step.offset
    return found


def _misplaced_arguments(facts: Facts, signatures: dict[str, list[list[str]]]) -> dict[str, int]:
    found = {}
    for step in facts.steps:
        for use in step.uses:
            if len(use.arguments) > 1 and use.path[-1] in signatures:
                count = min(_count_misplaced(use, parameters) for parameters in signatures[use.path[-1]])
                if count:
                    found["arguments_swapped" if count > 1 else "argument_misplaced"] = step.offset
    return found


def _count_misplaced(call: Use, parameters: list[str]) -> int:
    """How many arguments bear the name of a parameter in another position."""
    arguments = [name.strip("_") for name in call.arguments]
    passed = parameters[: len(arguments)]
    return sum(name != own and name in passed for name, own in zip(arguments, passed, strict=False))
