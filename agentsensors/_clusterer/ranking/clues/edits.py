"""Clues from uncommitted edits. Most edits are harmless, so it matters what each one changed."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from agentsensors._clusterer.evidence.context import FailureContext
from agentsensors._clusterer.evidence.symptoms import Symptom
from agentsensors._clusterer.evidence.wording import MESSAGE_LENGTH, difference, tokens, words
from agentsensors._clusterer.ranking.clues.clue import PRIOR, Sign, clue
from agentsensors._clusterer.ranking.clues.text import Words, shared_words, title
from agentsensors._clusterer.ranking.suspects import Suspects
from agentsensors._source.outline import Definition

# Among many edited functions, being one says less.
_FEW_EDITS = 10
_ASSIGNED = re.compile(r"^\s*(\w+)\s*[:=]", re.MULTILINE)


def edited_data(context: FailureContext, function: Definition) -> list[Definition]:
    """The edited module variables that a function reads, and its classes if it reads an edited attribute."""
    data = [one for one in context.edits if one.kind != "function"]
    if not data or function not in context.failing:
        return []
    classes = context.names.lineage(function.owner) if function.owner else []

    def is_read(one: Definition) -> bool:
        if one.kind == "variable":
            return one in context.graph.links(function)
        assigned = _ASSIGNED.findall(context.edits[one].text) if one in classes else []
        return any(re.search(rf"\.{name}\b", function.source) for name in assigned)

    return list(filter(is_read, data))


@clue("it has uncommitted edits")
def edited(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    strength = min(1, math.log(_FEW_EDITS) / math.log(len(context.edits) + 2))
    own = (one for one in suspects.within if one in context.edits or edited_data(context, one))
    return (Sign(one, PRIOR, strength) for one in own)


@clue("its edit is large")
def edited_terms(suspects: Suspects) -> Iterator[Sign]:
    return (Sign(one, PRIOR, math.log1p(len(edit.terms))) for one, edit in suspects.context.edits.items())


@clue("these tests ran its edited lines")
def edited_line(suspects: Suspects) -> Iterator[Sign]:
    for function, edit in suspects.context.edits.items():
        changes_signature = edit.lines[0] <= function.line
        for one in suspects.within.get(function, ()):
            if one.block and (changes_signature or not one.lines or {*edit.lines} & {*one.lines}):
                yield Sign(one, PRIOR)


@clue("an edited line is in the traceback")
def edited_line_on_stack(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    for index, symptom in enumerate(context.symptoms):
        for function, line in dict.fromkeys(symptom.stack):
            if function in context.edits and line in context.edits[function].lines:
                yield Sign(function, 1 << index)


@clue("it is edited, and the error arises in it")
def edited_and_raises(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    masks = dict(context.misfits)
    for index, symptom in enumerate(context.symptoms):
        if symptom.crash:
            masks[symptom.crash.definition] = masks.get(symptom.crash.definition, 0) | 1 << index
    return (Sign(one, mask) for one, mask in masks.items() if one in context.edits)


@clue("it is edited, and feeds the failing line")
def edited_and_feeds(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    for one in context.edits:
        yield from (Sign(one, mask, 4 / (4 + far)) for far, mask in context.value.get(one, ()))


def _rare_words(
    suspects: Suspects, said: Callable[[Symptom], Words], own: dict[Definition, Words]
) -> Iterator[Sign]:
    if own:
        passing = Counter(word for test in suspects.context.passed for word in words(test.function.source))
        spread = Counter(word for one in suspects.within for word in words(one.source))
        yield from shared_words(suspects, said, own, passing=passing, spread=spread, dilution=0.25)


@clue("its edit shares rare words with the tests")
def edit_in_test(suspects: Suspects) -> Iterator[Sign]:
    own = {one: words(" ".join(sorted(edit.terms))) for one, edit in suspects.context.edits.items()}
    return _rare_words(suspects, lambda one: title(one) | words(one.source), own)


@clue("its edit shares rare words with the failures")
def edit_in_failure(suspects: Suspects) -> Iterator[Sign]:
    def said(symptom: Symptom) -> Words:
        return title(symptom) | words(symptom.source) | words(symptom.example.message[:MESSAGE_LENGTH])

    own = {one: words(edit.text) for one, edit in suspects.context.edits.items()}
    return _rare_words(suspects, said, own)


@clue("its edit spells out what differs between the values")
def edit_in_difference(suspects: Suspects) -> Iterator[Sign]:
    own = {one: tokens(" ".join(sorted(edit.terms))) for one, edit in suspects.context.edits.items()}
    return shared_words(suspects, lambda one: difference(one.example), own, dilution=0.25)
