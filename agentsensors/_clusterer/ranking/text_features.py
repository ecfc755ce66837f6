"""The features that come from words which a failure shares with a function.

A word counts for less the more suspects have it, and the more passing tests do. It does not matter how many
lack it, so unrelated code changes nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from typing import TypeAlias

from agentsensors._clusterer.ranking.evidence import Evidence
from agentsensors._clusterer.ranking.examples import Example
from agentsensors._clusterer.ranking.features import Values, blocks, feature
from agentsensors._clusterer.words import (
    MESSAGE_LENGTH,
    difference,
    literal_tokens,
    phrases,
    tokens,
    words,
)
from agentsensors._source.outline import Definition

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
    if not own:
        return
    having = defaultdict(list)
    for function, found in own.items():
        for word in found:
            having[word].append(function)
    others = Counter(word for found in elsewhere for word in found)
    masks: dict[Words, int] = defaultdict(int)
    for index, example in enumerate(evidence.examples):
        masks[said(example).intersection(having)] |= 1 << index
    for shared, mask in masks.items():
        totals: dict[Definition, float] = defaultdict(float)
        for word in sorted(word for word in shared if len(having[word]) <= _COMMON):
            rarity = len(having[word]) ** -0.5 * (1 + others[word]) ** -0.3
            for function in having[word]:
                totals[function] += rarity
        for function, total in totals.items():
            yield function, mask, math.sqrt(total / len(own[function]) ** dilution)


def title(example: Example) -> Words:
    return words(example.failure.test[:200].split("::", 1)[-1])


def _message(example: Example) -> str:
    return example.failure.message[:MESSAGE_LENGTH]


def _passing_titles(evidence: Evidence) -> Iterable[Words]:
    return (words(test.function.name) for test in evidence.passed)


def _passing_code(evidence: Evidence) -> Iterable[Words]:
    return (words(test.function.source) for test in evidence.passed)


def _names(evidence: Evidence) -> dict[Definition, Words]:
    """A special method goes by the name of its class, and an inner function by that of the outer one too."""
    names = {}
    for one in evidence.suspects:
        if one.short_name.startswith("__") or (one.parent and one.parent.kind == "function"):
            names[one] = words(one.name)
        else:
            names[one] = words(one.short_name)
    return names


def _code(evidence: Evidence) -> dict[Definition, Words]:
    return {one: words(one.source) for one in evidence.suspects}


def _literals(evidence: Evidence) -> dict[Definition, Words]:
    return {one: literal_tokens(one.source) for one in evidence.suspects}


@feature("the tests are named after it")
def name_in_title(evidence: Evidence) -> Values:
    return _shared_words(evidence, title, _names(evidence), _passing_titles(evidence), 0.5)


@feature("the tests are named after it")
def full_name_in_title(evidence: Evidence) -> Values:
    return _shared_words(evidence, title, {one: words(one.name) for one in evidence.suspects}, dilution=0.5)


@feature("the failing line mentions its name")
def name_in_failing_line(evidence: Evidence) -> Values:
    return _shared_words(
        evidence, lambda one: words(one.failure.assertion[:300]), _names(evidence), dilution=0.5
    )


@feature("the tests mention its name")
def name_in_test(evidence: Evidence) -> Values:
    return _shared_words(
        evidence, lambda one: words(one.source), _names(evidence), _passing_code(evidence), 0.5
    )


@feature("the message mentions its name")
def name_in_message(evidence: Evidence) -> Values:
    return _shared_words(evidence, lambda one: words(_message(one)), _names(evidence), dilution=0.5)


@feature("its code has words of the tests' names")
def code_in_title(evidence: Evidence) -> Values:
    return _shared_words(evidence, title, _code(evidence), _passing_titles(evidence))


@feature("its code shares rare words with the tests")
def code_in_test(evidence: Evidence) -> Values:
    return _shared_words(evidence, lambda one: words(one.source), _code(evidence), _passing_code(evidence))


@feature("its code has words of the message")
def code_in_message(evidence: Evidence) -> Values:
    return _shared_words(evidence, lambda one: words(_message(one)), _code(evidence))


@feature("its code has words of what differs between the values")
def code_in_difference(evidence: Evidence) -> Values:
    return _shared_words(evidence, lambda one: words(" ".join(difference(one.failure))), _code(evidence))


@feature("it spells out part of the message")
def literal_in_message(evidence: Evidence) -> Values:
    return _shared_words(evidence, lambda one: tokens(_message(one)), _literals(evidence), dilution=0.5)


@feature("it spells out what differs between the values")
def literal_in_difference(evidence: Evidence) -> Values:
    return _shared_words(evidence, lambda one: difference(one.failure), _literals(evidence))


@feature("it spells out data of the tests")
def literal_in_test(evidence: Evidence) -> Values:
    passing = (literal_tokens(test.function.source) for test in evidence.passed)
    return _shared_words(
        evidence,
        lambda one: literal_tokens(one.source) | tokens(one.failure.test.partition("[")[2][:200]),
        _literals(evidence),
        passing,
    )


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
    def stem(path: str) -> Words:
        return words(path.partition("::")[0].rpartition("/")[2].removesuffix(".py"))

    return _by_file(evidence, stem, lambda one: stem(one.failure.test))


@feature("the tests are named after its file")
def file_in_title(evidence: Evidence) -> Values:
    def stem(path: str) -> Words:
        return words(path.partition("::")[0].rpartition("/")[2].removesuffix(".py"))

    return _by_file(evidence, stem, title)


def _by_file(evidence, stem, said) -> Values:
    tests = [said(example) for example in evidence.examples]
    masks = {
        file: sum(1 << index for index, test in enumerate(tests) if test & stem(file))
        for file in {one.file for one in evidence.suspects}
    }
    return ((one, masks[one.file], 1) for one in evidence.suspects)


def _edit_words(evidence: Evidence, said: Callable[[Example], Words], own: dict[Definition, Words]) -> Values:
    return _shared_words(evidence, said, own, [*_passing_code(evidence), *_code(evidence).values()])


@feature("its edit shares rare words with the tests")
def edit_in_test(evidence: Evidence) -> Values:
    own = {one: words(" ".join(sorted(edit.terms))) for one, edit in evidence.edits.items()}
    return _edit_words(evidence, lambda one: title(one) | words(one.source), own)


@feature("its edit shares rare words with the failures")
def edit_in_failure(evidence: Evidence) -> Values:
    own = {
        one: words(" ".join([*edit.removed, *edit.added.values()])) for one, edit in evidence.edits.items()
    }
    return _edit_words(evidence, lambda one: title(one) | words(one.source) | words(_message(one)), own)


@feature("its edit spells out what differs between the values")
def edit_in_difference(evidence: Evidence) -> Values:
    own = {one: tokens(" ".join(sorted(edit.terms))) for one, edit in evidence.edits.items()}
    return _shared_words(evidence, lambda one: difference(one.failure), own)


@feature("its edit spells out what differs between the values")
def edit_literal_in_difference(evidence: Evidence) -> Values:
    own = {
        one: literal_tokens("\n".join(edit.removed)) ^ literal_tokens("\n".join(edit.added.values()))
        for one, edit in evidence.edits.items()
    }
    return _shared_words(evidence, lambda one: difference(one.failure), own)


@feature("its edit shares rare words with the failures")
def edit_lost_in_failure(evidence: Evidence) -> Values:
    own = {one: words(" ".join(sorted(edit.lost_terms))) for one, edit in evidence.edits.items()}
    return _edit_words(evidence, lambda one: title(one) | words(_message(one)), own)


def traits(evidence: Evidence) -> Iterator[dict[str, Set[Hashable]]]:
    """For each group, sets that overlap more with those of another group if the two have one cause."""
    rare = [one for one, failed, passed in blocks(evidence) if passed <= failed]
    for index, example in enumerate(evidence.examples):
        if example.group == index:  # the group's first
            crash = [site.definition.name for site in [example.crash] if site]
            yield {
                "crashes": set(map(bool, crash)),
                "crash": set(crash),
                "failing_line": words(example.failure.assertion[:300]),
                "difference": difference(example.failure),
                "test_code": words(example.source),
                "ran_rare": {n for n, one in enumerate(rare) if one.ran >> index & 1},
            }
