"""The measures of a suspect, and of how alike two groups of failures look.

A feature is a function from the evidence to its values. Each has one fitted weight.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from functools import reduce
from operator import or_
from typing import NamedTuple, TypeAlias

from agentsensors._clusterer.ranking.evidence import MAX_COST, Evidence, Example, Site, Suspect
from agentsensors._clusterer.words import (
    MESSAGE_LENGTH,
    difference,
    headline,
    phrases,
    words,
)
from agentsensors._source.facts import NameUse
from agentsensors._source.outline import Definition
from agentsensors._source.reach import Reach

PRIOR = -1
"""In place of a mask of examples: the value bears on how likely the code is to be faulty at all."""

Value: TypeAlias = tuple[Definition | Suspect, int, float]
"""A suspect or a whole function, a mask of the examples for which the value holds, and the value."""

Values: TypeAlias = Iterable[Value]

# The chance that a call is made falls by this factor with each condition or guess on the way to it.
_CHANCE_PER_COST = 0.6
_MISSING_NAME = re.compile(r"(?:has no attribute|name|variable) '(\w+)'")
_MANGLING = re.compile(r"^_[A-Z]\w*?(?=__)")
_LACKING_OBJECT = re.compile(r"'(\w+)' object has no attribute")
# Special methods whose result Python itself uses.
_QUERIES = re.compile(
    r"__(?:call|new|get|getattr|getitem|contains|len|iter|next|bool|hash|str|repr|eq|ne|[lg][te]"
    r"|r?(?:add|sub|mul|and|or))__"
)


class Feature(NamedTuple):
    """A measure of suspects.

    Attributes:
        reason: What a report says if it sets a suspect ahead. Without one, it may speak against a suspect.
    """

    name: str
    measure: Callable[[Evidence], Values]
    reason: str


def feature(reason: str = "") -> Callable[[Callable[[Evidence], Values]], Feature]:
    return lambda measure: Feature(measure.__name__, measure, reason)


# Tracebacks


def _crashes(evidence: Evidence) -> Iterator[tuple[int, Example, Site]]:
    return ((1 << index, one, one.crash) for index, one in enumerate(evidence.examples) if one.crash)


def _mentions_none(example: Example) -> bool:
    return "None" in example.failure.message[:300]


def _is_misspelt(evidence: Evidence, example: Example) -> bool:
    missing = _MISSING_NAME.search(headline(example.failure))
    if not (missing and example.crash and example.failure.exception == "AttributeError"):
        return example.failure.exception in ("NameError", "UnboundLocalError")
    is_builtin = any(hasattr(kind, missing[1]) for kind in (str, bytes, list, dict, set, int, type))
    return not (is_builtin or evidence.is_mentioned(_MANGLING.sub("", missing[1]), example.crash.definition))


@feature("the traceback ends here")
def raises(evidence: Evidence) -> Values:
    return ((crash.definition, mask, 1) for mask, _, crash in _crashes(evidence))


@feature("the traceback ends here")
def raises_by_accident(evidence: Evidence) -> Values:
    """A check that rejects a value is often right to, and a `None` mostly comes from elsewhere."""
    for mask, example, crash in _crashes(evidence):
        if not example.failure.assertion.startswith(("raise ", "assert ")) and not _mentions_none(example):
            yield crash.definition, mask, 1


@feature("it uses a name that is defined nowhere")
def unknown_name(evidence: Evidence) -> Values:
    return (
        (crash.definition, mask, 1) for mask, one, crash in _crashes(evidence) if _is_misspelt(evidence, one)
    )


@feature("its signature does not fit the call")
def misfit_signature(evidence: Evidence) -> Values:
    return ((function, mask, 1) for function, mask in evidence.misfits.items())


@feature("it builds the object that lacks the attribute")
def builds_lacking_object(evidence: Evidence) -> Values:
    for index, example in enumerate(evidence.examples):
        found = _LACKING_OBJECT.search(headline(example.failure))
        if found and not _is_misspelt(evidence, example):
            for cls in evidence.failing:
                if cls.kind == "class" and cls.short_name == found[1]:
                    for base in evidence.names.lineage(cls):
                        yield from ((one, 1 << index, 1) for one in base.members.get("__init__", ()))


# The call graph


def _expected_tests(found: Reach, function: Definition) -> float:
    return sum(_CHANCE_PER_COST**cost * mask.bit_count() for cost, mask in found.get(function, ()))


@feature("these tests reach it directly")
def reached_directly(evidence: Evidence) -> Values:
    for one, levels in evidence.failing.items():
        yield from ((one, mask, 1 - cost / (MAX_COST + 1)) for cost, mask in levels)


@feature("these tests may call it by name")
def called_by_name(evidence: Evidence) -> Values:
    """Where no code mentions a function, it says nothing that the graph does not reach it."""
    for one in evidence.suspects:
        if one not in evidence.failing and not evidence.is_mentioned(one.short_name, one):
            yield one, evidence.everyone, 1


@feature("fewer passing tests reach it")
def failing_share(evidence: Evidence) -> Values:
    for one in evidence.suspects:
        failed, passed = _expected_tests(evidence.failing, one), _expected_tests(evidence.passing, one)
        yield one, PRIOR, math.log((failed + 0.5) / (failed + passed + 1))


@feature()
def passes_elsewhere(evidence: Evidence) -> Values:
    return (
        (one, evidence.everyone, _CHANCE_PER_COST ** levels[0][0]) for one, levels in evidence.passing.items()
    )


@feature()
def straight_and_passing(evidence: Evidence) -> Values:
    """Code without branches does the same for every test, so one that passes all but clears it."""
    for one in evidence.suspects:
        if passed := _expected_tests(evidence.passing, one):
            branches = sum(step.kind == "branch" for step in evidence.names.facts(one).steps)
            yield one, PRIOR, math.log1p(passed) / (1 + branches)


@feature()
def shared_with_siblings(evidence: Evidence) -> Values:
    """Generated tests differ only in their data, so those that pass reach the same code."""
    generated = evidence.where(lambda one: one.test is None and one.failure.test)
    for one, levels in evidence.failing.items():
        yield from ((one, mask & generated, 1 - cost / (MAX_COST + 1)) for cost, mask in levels)


@feature()
def size(evidence: Evidence) -> Values:
    return ((one, PRIOR, math.log(len(one.source.split()))) for one in evidence.suspects)


# The trace


def _blocks(evidence: Evidence) -> Iterator[tuple[Suspect, int, int]]:
    """Each traced suspect, with the counts of the failing and the passing tests that ran it."""
    for suspects in evidence.suspects.values():
        yield from ((one, one.block.failed.bit_count(), one.block.passed) for one in suspects if one.block)


@feature("fewer passing tests ran this line")
def ochiai(evidence: Evidence) -> Values:
    for one, failed, passed in _blocks(evidence):
        yield one, PRIOR, failed / math.sqrt(len(evidence.trace.tests) * (failed + passed) or 1)


@feature()
def not_run(evidence: Evidence) -> Values:
    for function, own in evidence.suspects.items():
        if evidence.trace.tests:
            yield function, evidence.everyone & ~reduce(or_, (one.ran for one in own)), 1


@feature()
def unseen(evidence: Evidence) -> Values:
    """The trace misses a function that rejects its arguments, and any that a subprocess runs."""
    return (
        (one, PRIOR, 1) for one, *_ in evidence.suspects.values() if evidence.trace.tests and not one.block
    )


@feature("fewer passing tests ran this line")
def passing_tests_of_block(evidence: Evidence) -> Values:
    return ((one, PRIOR, -math.log1p(passed)) for one, _, passed in _blocks(evidence))


@feature()
def block_count(evidence: Evidence) -> Values:
    return ((function, PRIOR, math.log(len(own))) for function, own in evidence.suspects.items())


@feature("these tests' rarest lines are here")
def rarest(evidence: Evidence) -> Values:
    """By each test, in the order of how few passing tests ran them."""
    ordered = sorted(_blocks(evidence), key=lambda row: row[2] / (row[1] + 0.01))
    for index in range(len(evidence.examples)):
        own = [row for row in ordered if row[0].ran >> index & 1][:20]
        first: dict[float, int] = {}
        for rank, (one, failed, passed) in enumerate(own):
            yield one, 1 << index, 3 / (3 + first.setdefault(passed / failed, rank))


# Uncommitted edits. Most are harmless, so it matters what each one changed.

_FEW_EDITS = 10


@feature("it has uncommitted edits")
def edited(evidence: Evidence) -> Values:
    strength = min(1, math.log(_FEW_EDITS) / math.log(len(evidence.edits) + 2))
    return ((one, PRIOR, strength) for one in [*evidence.edits, *evidence.readers])


@feature("its edit removed names or numbers")
def edited_lost(evidence: Evidence) -> Values:
    return ((one, PRIOR, math.log1p(len(edit.lost_terms))) for one, edit in evidence.edits.items())


@feature("these tests ran its edited lines")
def edited_line(evidence: Evidence) -> Values:
    for function, edit in evidence.edits.items():
        for one in evidence.suspects.get(function, ()):
            if edit.lines[0] <= function.line or not one.lines or {*edit.lines} & {*one.lines}:
                yield one, one.ran, 1


@feature("an edited line is in the traceback")
def edited_line_on_stack(evidence: Evidence) -> Values:
    for index, example in enumerate(evidence.examples):
        for function, line in dict.fromkeys(example.stack):
            if function in evidence.edits and line in evidence.edits[function].lines:
                yield function, 1 << index, 1


# Slips that a linter would point at


def _reached(evidence: Evidence) -> Iterator[Definition]:
    """The suspects that are parsed already."""
    return filter(evidence.failing.__contains__, evidence.suspects)


@feature("it has a variable that it never reads")
def unused_name(evidence: Evidence) -> Values:
    for function in _reached(evidence):
        names = re.findall(r"\w+", function.source)
        own = evidence.names.facts(function).locals - {"self", "cls", "args", "kwargs"}
        if not function.members and any(names.count(name) == 1 and name[0] != "_" for name in own):
            yield function, PRIOR, 1


@feature("it computes a value and drops it")
def drops_value(evidence: Evidence) -> Values:
    for function in _reached(evidence):
        if any(step.discards == "value" for step in evidence.names.facts(function).steps):
            yield function, PRIOR, 1


@feature("it ends without returning a result")
def source_of_none(evidence: Evidence) -> Values:
    """The failures show the `None`, unless Python itself took it for an answer."""
    steps = [step for one in evidence.failing for step in evidence.names.facts(one).steps]
    used = {use.path[-1] for step in steps if step.kind != "expression" for use in step.uses if use.called}
    showing = evidence.where(_mentions_none)
    for function in _reached(evidence):
        facts = evidence.names.facts(function)
        if any(step.discards and step.is_last for step in facts.steps) and not facts.is_generator:
            is_inner = function.parent and function.parent.kind == "function"
            if _QUERIES.fullmatch(function.short_name):
                yield function, evidence.everyone, 1
            elif (
                facts.gives_value
                or is_inner
                or function.short_name in used
                or "property" in function.decorators
            ):
                yield function, showing, 1


@feature("it passes an argument in another's place")
def misplaces_argument(evidence: Evidence) -> Values:
    signatures = defaultdict(list)
    for one in _reached(evidence):
        name = one.name.removesuffix(".__init__").rpartition(".")[2]
        parameters = evidence.names.facts(one).parameters
        signatures[name].append([own.strip("_") for own in parameters if own not in ("self", "cls")])
    for function in _reached(evidence):
        calls = [use for step in evidence.names.facts(function).steps for use in step.uses if use.arguments]
        for call in calls:
            if (own := signatures.get(call.path[-1])) and all(_misplaces(call, one) for one in own):
                yield function, PRIOR, 1
                yield function, evidence.on_stack.get(function, 0), 1
                break


def _misplaces(call: NameUse, parameters: list[str]) -> bool:
    """Whether an argument bears the name of a parameter in another position."""
    arguments = [name.strip("_") for name in call.arguments]
    passed = parameters[: len(arguments)]
    return any(name != own and name in passed for name, own in zip(arguments, passed, strict=False))


# Words that a failure shares with a function. One counts for less the more suspects have it.

# A word that more suspects have than this tells nothing, and would cost the most time.
_COMMON = 40

Words: TypeAlias = frozenset[str]


def _shared_words(
    evidence: Evidence,
    said: Callable[[Example], Words],
    own: Mapping[Definition, Words],
    elsewhere: Iterable[Words] = (),
    dilution: float = 0.25,
) -> Values:
    """How much of each function's `own` words each example says.

    Args:
        elsewhere: The words of each passing test, or of other code, in which a word is no news.
        dilution: A match is divided by the count of the function's words, to this power.
    """
    having = defaultdict(list)
    for function, found in own.items():
        for word in found:
            having[word].append(function)
    others = Counter(word for found in elsewhere for word in found)
    for index, example in enumerate(evidence.examples):
        totals: dict[Definition, float] = defaultdict(float)
        for word in sorted(word for word in said(example) if 0 < len(having[word]) <= _COMMON):
            rarity = len(having[word]) ** -0.5 * (1 + others[word]) ** -0.3
            for function in having[word]:
                totals[function] += rarity
        for function, total in totals.items():
            yield function, 1 << index, math.sqrt(total / len(own[function]) ** dilution)


def _title(example: Example) -> Words:
    return words(example.failure.test[:200].split("::", 1)[-1])


def _message(example: Example) -> str:
    return example.failure.message[:MESSAGE_LENGTH]


def _names(evidence: Evidence) -> dict[Definition, Words]:
    """A special method goes by the name of its class, and an inner function by that of the outer one too."""
    names = {}
    for one in evidence.suspects:
        if one.short_name.startswith("__") or (one.parent and one.parent.kind == "function"):
            names[one] = words(one.name)
        else:
            names[one] = words(one.short_name)
    return names


@feature("the tests are named after it")
def full_name_in_title(evidence: Evidence) -> Values:
    return _shared_words(evidence, _title, {one: words(one.name) for one in evidence.suspects}, dilution=0.5)


@feature("the failing line mentions its name")
def name_in_failing_line(evidence: Evidence) -> Values:
    return _shared_words(
        evidence, lambda one: words(one.failure.assertion[:300]), _names(evidence), dilution=0.5
    )


@feature("the message mentions its name")
def name_in_message(evidence: Evidence) -> Values:
    return _shared_words(evidence, lambda one: words(_message(one)), _names(evidence), dilution=0.5)


@feature("its code has words of what differs between the values")
def code_in_difference(evidence: Evidence) -> Values:
    own = {one: words(one.source) for one in evidence.suspects}
    return _shared_words(evidence, lambda one: words(" ".join(difference(one.failure))), own)


@feature("it spells out part of the message")
def phrase_in_message(evidence: Evidence) -> Values:
    own = {one: phrases(one.source) for one in evidence.suspects}
    every = frozenset().union(*own.values())

    def said(example: Example) -> Words:
        message = _message(example)
        return frozenset(phrase for phrase in every if phrase in message)

    return _shared_words(evidence, said, own)


@feature("the tests' file is named after its own")
def file_in_test_file(evidence: Evidence) -> Values:
    for index, example in enumerate(evidence.examples):
        said = _file_words(example.failure.test.partition("::")[0])
        yield from ((one, 1 << index, 1) for one in evidence.suspects if said & _file_words(one.file))


def _file_words(path: str) -> Words:
    return words(path.rpartition("/")[2].removesuffix(".py"))


@feature("its edit shares rare words with the failures")
def edit_lost_in_failure(evidence: Evidence) -> Values:
    own = {one: words(" ".join(sorted(edit.lost_terms))) for one, edit in evidence.edits.items()}
    others = [*evidence.suspects, *(test.function for test in evidence.passed)]
    elsewhere = (words(one.source) for one in others if own)
    return _shared_words(evidence, lambda one: _title(one) | words(_message(one)), own, elsewhere)


# Pairs of groups


def traits(evidence: Evidence) -> Iterator[dict[str, Set[Hashable]]]:
    """For each group, sets that overlap more with those of another group if the two have one cause."""
    rare = [one for one, failed, passed in _blocks(evidence) if passed <= failed]
    culprits = [*source_of_none.measure(evidence), *builds_lacking_object.measure(evidence)]
    culprits += misfit_signature.measure(evidence)
    for index, example in enumerate(evidence.examples):
        if example.group == index:  # the group's first
            crash = [site.definition.name for site in [example.crash] if site]
            yield {
                "crashes": set(map(bool, crash)),
                "crash": set(crash),
                "failing_line": words(example.failure.assertion[:300]),
                "difference": difference(example.failure),
                "test_code": words(example.source),
                "culprits": {id(one) for one, mask, _ in culprits if mask >> index & 1},
                "ran_rare": {n for n, one in enumerate(rare) if one.ran >> index & 1},
            }
