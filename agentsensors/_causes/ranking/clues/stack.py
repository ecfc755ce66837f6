"""Clues from tracebacks."""

import re
from collections import defaultdict
from collections.abc import Iterator

from agentsensors._causes.evidence.context import FailureContext
from agentsensors._causes.evidence.symptoms import Site, Symptom
from agentsensors._causes.evidence.wording import headline
from agentsensors._causes.ranking.clues.clue import Clue
from agentsensors._project.graph.outline import Definition

_MISSING_NAME = re.compile(r"(?:has no attribute|name|variable) '(\w+)'")
_NOT_RAISED = re.compile(r"DID NOT RAISE (?:<class ')?(?:\w+\.)*(\w+)|(\w+) not raised")
_PRINT_ALIKE = re.compile(r"(?:assert|Error:) (?!.*\.\.\.)(.{3,}) [=!]= \1$")
_BAD_CALL = re.compile(
    r"\(\) (?:missing|takes|got)|arg(?:ument)? \d|isinstance|issubclass|operand type.*: ('\w+') and \1"
)
_LACKING_OBJECT = re.compile(r"'(\w+)' object has no attribute '(\w+)'")


def stack_clues(context: FailureContext) -> Iterator[Clue]:
    yield from _frame_clues(context)
    yield from _consistency_clues(context)
    yield from _expected_exception_clues(context)
    yield from _equality_clues(context)
    yield from _constructor_clues(context)


def _consistency_clues(context: FailureContext) -> Iterator[Clue]:
    """One fault tends to show in one way: a function that raises seldom also returns wrong values."""
    raised: dict[Definition, int] = defaultdict(int)
    passed_through: dict[Definition, int] = defaultdict(int)
    for index, symptom in enumerate(context.symptoms):
        for site in symptom.stack:
            passed_through[site.definition] |= 1 << index
        if symptom.crash:
            raised[symptom.crash.definition] |= 1 << index
    for function in raised:
        if others := context.everyone & ~passed_through[function]:
            yield Clue("raises_in_other_tests", function, others)


def _expected_exception_clues(context: FailureContext) -> Iterator[Clue]:
    """A test that waited in vain for an exception points at the code that raises it."""
    waiting: dict[str, int] = defaultdict(int)
    for index, symptom in enumerate(context.symptoms):
        if found := _NOT_RAISED.search(headline(symptom.example)):
            waiting[found[1] or found[2]] |= 1 << index
    for function in context.failing if waiting else ():
        raises = [step for step in context.names.facts(function).steps if step.kind == "raise"]
        for name in sorted({use.path[-1] for step in raises for use in step.uses}.intersection(waiting)):
            yield Clue("raises_what_never_came", function, waiting[name])


def _equality_clues(context: FailureContext) -> Iterator[Clue]:
    """Two values that print alike and yet differ point at the comparison itself."""
    if alike := context.where(lambda symptom: _PRINT_ALIKE.search(headline(symptom.example))):
        yield from (
            Clue("compares_lookalikes", one, alike) for one in context.failing if one.short_name == "__eq__"
        )


def _constructor_clues(context: FailureContext) -> Iterator[Clue]:
    """An object that lacks an attribute which other code also expects was built without it."""
    lacking: dict[str, int] = defaultdict(int)
    for index, symptom in enumerate(context.symptoms):
        found = _LACKING_OBJECT.search(headline(symptom.example))
        if found and not _is_misspelt(context, symptom, found[2]):
            lacking[found[1]] |= 1 << index
    for cls in context.failing if lacking else ():
        if cls.kind == "class" and cls.short_name in lacking:
            for base in context.names.lineage(cls):
                for constructor in base.members.get("__init__", ()):
                    yield Clue("builds_lacking_object", constructor, lacking[cls.short_name])


def _frame_clues(context: FailureContext) -> Iterator[Clue]:
    for index, symptom in enumerate(context.symptoms):
        mask = 1 << index
        sites = {site.definition: site for site in symptom.stack if not site.is_test}
        crash = symptom.crash
        if symptom.origin:
            yield Clue("raised_the_cause", symptom.origin.definition, mask)
        if crash is None:
            continue
        kind = _crash_kind(context, symptom, crash)
        yield Clue(kind, crash.definition, mask)
        yield Clue("crash_line", crash.definition, mask, line=crash.line)
        del sites[crash.definition]
        if sites and kind != "crash_deliberate":
            yield Clue("calls_crash", next(reversed(sites)), mask)
        for depth, site in enumerate(reversed(sites.values()), 1):
            yield Clue("near_crash", site.definition, mask, 1 / depth)
            yield Clue("stack_line", site.definition, mask, line=site.line)  # picks the line to show


def _crash_kind(context: FailureContext, symptom: Symptom, crash: Site) -> str:
    """A deliberate `raise` or a bad value often comes from elsewhere; a name that exists nowhere does not."""
    message = headline(symptom.example)
    steps = context.names.facts(crash.definition).steps
    if steps and steps[context.step_at(crash)].kind in ("raise", "assert"):
        return "crash_deliberate"
    if (missing := _MISSING_NAME.search(message)) and _is_misspelt(context, symptom, missing[1]):
        return "crash_unknown_name"
    if "NoneType" in message:
        return "crash_on_none"
    return "crash_bad_call" if _BAD_CALL.search(message) else "crash_other"


def _is_misspelt(context: FailureContext, symptom: Symptom, name: str) -> bool:
    if symptom.example.exception != "AttributeError":
        return symptom.example.exception in ("NameError", "UnboundLocalError")
    is_builtin = any(hasattr(kind, name) for kind in (str, bytes, list, dict, set, int, type))
    return not is_builtin and context.mentions(name) <= 1
