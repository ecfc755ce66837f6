"""Clues from words that a failure shares with a function.

A word counts for less the more suspects have it, and the more passing tests do. It does not matter how many
lack it, so unrelated code changes nothing.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from agentsensors._clusterer.evidence.symptoms import Symptom
from agentsensors._clusterer.evidence.wording import MESSAGE_LENGTH, difference, literal_tokens, tokens, words
from agentsensors._clusterer.ranking.clues.clue import Sign, clue
from agentsensors._clusterer.ranking.suspects import Suspects
from agentsensors._source.outline import Definition

# A word that more suspects have than this tells nothing, and would cost the most time.
_COMMON = 40
# The fit keeps the weight of a rare clue small, so one that is nearly decisive starts out stronger.
_DECISIVE = 3.0
_ORDERING = re.compile(r" [<>]=? ")
_LARGE_NUMBER = re.compile(r"\b[1-9][\d_]{2,}\b")

Words: TypeAlias = frozenset[str]


def shared_words(
    suspects: Suspects,
    said: Callable[[Symptom], Words],
    own: Mapping[Definition, Words],
    *,
    passing: Mapping[str, int] | None = None,
    spread: Mapping[str, int] | None = None,
    dilution: float = 0.5,
) -> Iterator[Sign]:
    """How much of each function's `own` words each symptom says.

    Args:
        passing: How many passing tests have each word.
        spread: How many suspects have each word, if `own` holds only some of them.
        dilution: A match is divided by the count of the function's words, to this power.
    """
    having = defaultdict(list)
    for function, found in own.items():
        for word in found:
            having[word].append(function)
    masks: dict[Words, int] = defaultdict(int)
    for index, symptom in enumerate(suspects.context.symptoms if own else ()):
        masks[said(symptom).intersection(having)] |= 1 << index
    for shared, mask in masks.items():
        totals: dict[Definition, float] = defaultdict(float)
        for word in sorted(shared):
            count = max(len(having[word]), (spread or {}).get(word, 0))
            for function in having[word] if count <= _COMMON else ():
                totals[function] += count**-0.5 * (1 + (passing or {}).get(word, 0)) ** -0.3
        for function, total in totals.items():
            yield Sign(function, mask, math.sqrt(total / len(own[function]) ** dilution))


def title(symptom: Symptom) -> Words:
    return words(symptom.example.test[:200].split("::", 1)[-1])


def _in_passing_titles(suspects: Suspects) -> Counter[str]:
    return Counter(word for test in suspects.context.passed for word in words(test.function.name))


def _name(function: Definition) -> Words:
    """A special method goes by the name of its class, and an inner function by that of the outer one too."""
    is_inner = function.parent and function.parent.kind == "function"
    return words(function.name if is_inner or function.short_name.startswith("__") else function.short_name)


@clue("the tests are named after it")
def name_in_title(suspects: Suspects) -> Iterator[Sign]:
    own = {one: _name(one) for one in suspects.within}
    return shared_words(suspects, title, own, passing=_in_passing_titles(suspects))


@clue("the tests are named after it")
def full_name_in_title(suspects: Suspects) -> Iterator[Sign]:
    return shared_words(suspects, title, {one: words(one.name) for one in suspects.within})


@clue("the failing line mentions its name")
def name_in_failing_line(suspects: Suspects) -> Iterator[Sign]:
    own = {one: _name(one) for one in suspects.within}
    return shared_words(suspects, lambda one: words(one.example.assertion[:300]), own)


@clue("its code has words of the tests' names")
def code_in_title(suspects: Suspects) -> Iterator[Sign]:
    own = {one: words(one.source) for one in suspects.within}
    return shared_words(suspects, title, own, passing=_in_passing_titles(suspects), dilution=0.25)


@clue("it spells out part of the message")
def literal_in_message(suspects: Suspects) -> Iterator[Sign]:
    own = {one: literal_tokens(one.source) for one in suspects.within}
    return shared_words(suspects, lambda one: tokens(one.example.message[:MESSAGE_LENGTH]), own)


@clue("it writes the wrong mark")
def wrong_mark(suspects: Suspects) -> Iterator[Sign]:
    """Two texts differ only in one mark for another, and it alone has such a mark as a string."""
    masks: dict[Words, int] = defaultdict(int)
    for index, symptom in enumerate(suspects.context.symptoms):
        marks = difference(symptom.example)
        if len(marks) == 2 and not any(map(str.isalnum, marks)):
            masks[frozenset(f"{quote}{mark}{quote}" for mark in marks for quote in "'\"")] |= 1 << index
    for strings, mask in masks.items():
        having = [one for one in suspects.within if any(string in one.source for string in strings)]
        if len(having) == 1:
            yield Sign(having[0], mask, _DECISIVE)


@clue("the tests sit on its limit")
def limit_in_test(suspects: Suspects) -> Iterator[Sign]:
    """Tests that fail with the very number that a `<` or `>` turns on suggest an error by one."""
    context, own = suspects.context, {}
    for one in suspects.within:
        if one in context.failing and _ORDERING.search(one.source):
            data = [link for link in context.graph.links(one) if isinstance(link, Definition)]
            parts = [one, *(link for link in data if link.kind == "variable")]
            own[one] = _large_numbers(" ".join(part.source for part in parts))
    return shared_words(suspects, lambda one: _large_numbers(one.example.test), own, dilution=0)


def _large_numbers(text: str) -> Words:
    return frozenset(number.replace("_", "") for number in _LARGE_NUMBER.findall(text))


@clue("the tests' file is named after its own")
def file_in_test_file(suspects: Suspects) -> Iterator[Sign]:
    def stem(path: str) -> Words:
        return words(path.partition("::")[0].rpartition("/")[2].removesuffix(".py"))

    tests = [stem(symptom.example.test) for symptom in suspects.context.symptoms]
    masks = {
        file: sum(1 << index for index, test in enumerate(tests) if test & stem(file))
        for file in {one.file for one in suspects.within}
    }
    return (Sign(one, masks[one.file]) for one in suspects.within)
