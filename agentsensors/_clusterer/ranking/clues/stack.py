"""Clues from tracebacks and from what an error says."""

import re
from collections import defaultdict
from collections.abc import Iterator

from agentsensors._clusterer.evidence.context import FailureContext
from agentsensors._clusterer.evidence.symptoms import Site, Symptom
from agentsensors._clusterer.evidence.wording import headline
from agentsensors._clusterer.ranking.clues.clue import Sign, clue
from agentsensors._clusterer.ranking.suspects import Suspects
from agentsensors._source.outline import Definition
from agentsensors._source.reach import reachers

_MISSING_NAME = re.compile(r"(?:has no attribute|name|variable) '(\w+)'")
_MANGLING = re.compile(r"^_[A-Z]\w*?(?=__)")
_LACKING_OBJECT = re.compile(r"'(\w+)' object has no attribute")
# Errors in which the line itself is wrong, whatever values it was given.
_BAD_CALL = re.compile(r"\(\) (?:missing|takes|got)|arg(?:ument)? \d|isinstance|issubclass")


def _crashes(suspects: Suspects) -> Iterator[tuple[int, Symptom, Site]]:
    symptoms = suspects.context.symptoms
    return ((1 << index, one, one.crash) for index, one in enumerate(symptoms) if one.crash)


def _is_misspelt(context: FailureContext, symptom: Symptom) -> bool:
    missing = _MISSING_NAME.search(headline(symptom.example))
    if not (missing and symptom.crash and symptom.example.exception == "AttributeError"):
        return symptom.example.exception in ("NameError", "UnboundLocalError")
    is_builtin = any(hasattr(kind, missing[1]) for kind in (str, bytes, list, dict, set, int, type))
    return not (is_builtin or context.is_mentioned(_MANGLING.sub("", missing[1]), symptom.crash.definition))


@clue("the error is raised here")
def raises(suspects: Suspects) -> Iterator[Sign]:
    return (Sign(crash.definition, mask, line=crash.line) for mask, _, crash in _crashes(suspects))


@clue("the error is raised here")
def raises_by_accident(suspects: Suspects) -> Iterator[Sign]:
    """A check that rejects a value is often right to, and a `None` mostly comes from elsewhere."""
    context = suspects.context
    for mask, _, crash in _crashes(suspects):
        steps = context.names.facts(crash.definition).steps
        if not steps or steps[context.step_at(crash)].kind not in ("raise", "assert"):
            yield Sign(crash.definition, mask & ~context.mentions_none)


@clue("it uses a name that is defined nowhere")
def unknown_name(suspects: Suspects) -> Iterator[Sign]:
    for mask, symptom, crash in _crashes(suspects):
        if _is_misspelt(suspects.context, symptom):
            yield Sign(crash.definition, mask)


@clue("it makes a call that does not fit")
def bad_call(suspects: Suspects) -> Iterator[Sign]:
    for mask, symptom, crash in _crashes(suspects):
        if _BAD_CALL.search(headline(symptom.example)):
            yield Sign(crash.definition, mask)


@clue("its signature does not fit the call")
def misfit_signature(suspects: Suspects) -> Iterator[Sign]:
    return (Sign(function, mask) for function, mask in suspects.context.misfits.items())


@clue("it leads to the line that raises")
def on_stack(suspects: Suspects) -> Iterator[Sign]:
    """The callers, and the place where a chained exception began."""
    for mask, symptom, crash in _crashes(suspects):
        sites = [*symptom.stack, *filter(None, [symptom.origin])]
        callers = {site.definition: site for site in sites if not site.is_test}
        del callers[crash.definition]
        for depth, site in enumerate(reversed(callers.values()), 1):
            yield Sign(site.definition, mask, 1 / depth, site.line)


@clue("it runs shortly before the error")
def runs_before_crash(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    for function, levels in context.earlier.items():
        yield from (Sign(function, mask & context.crashes, 2 / (2 + far)) for far, mask in levels)


def _off_stack(context: FailureContext, function: Definition) -> int:
    """The crashes whose traceback does not pass through a function."""
    return context.crashes & ~context.on_stack.get(function, 0)


@clue()
def runs_after_crash(suspects: Suspects) -> Iterator[Sign]:
    """No call that was made before the error leads to it. A trace knows that already."""
    context = suspects.context
    for one in () if context.trace else suspects.within:
        yield Sign(one, _off_stack(context, one) & ~reachers(context.earlier, one))


@clue()
def idle_before_crash(suspects: Suspects) -> Iterator[Sign]:
    """It feeds nothing to the line that raises. A method is spared, since it can spoil its object."""
    context = suspects.context
    for one in suspects.within:
        if not one.owner:
            yield Sign(one, _off_stack(context, one) & ~reachers(context.value, one))


@clue()
def raises_elsewhere(suspects: Suspects) -> Iterator[Sign]:
    """A fault that raises in its own function seldom makes others raise as well."""
    own: dict[Definition, int] = defaultdict(int)
    for mask, _, crash in _crashes(suspects):
        own[crash.definition] |= mask
    return (Sign(one, suspects.context.crashes & ~mask) for one, mask in own.items())


@clue("it builds the object that lacks the attribute")
def builds_lacking_object(suspects: Suspects) -> Iterator[Sign]:
    context = suspects.context
    lacking: dict[str, int] = defaultdict(int)
    for index, symptom in enumerate(context.symptoms):
        found = _LACKING_OBJECT.search(headline(symptom.example))
        if found and not _is_misspelt(context, symptom):
            lacking[found[1]] |= 1 << index
    for cls in context.failing if lacking else ():
        if cls.kind == "class" and cls.short_name in lacking:
            for base in context.names.lineage(cls):
                yield from (Sign(one, lacking[cls.short_name]) for one in base.members.get("__init__", ()))
