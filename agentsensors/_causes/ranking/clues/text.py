"""Clues from words that a failure shares with a function."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from agentsensors._causes.evidence.context import FailureContext
from agentsensors._causes.evidence.symptoms import Symptom
from agentsensors._causes.evidence.wording import words
from agentsensors._causes.ranking.clues.clue import Clue
from agentsensors._project.graph.outline import Definition

_MESSAGE_LENGTH = 1_500
_MIN_LITERAL_LENGTH = 4


def text_clues(context: FailureContext, functions: Sequence[Definition]) -> Iterator[Clue]:
    def code_words(definition: Definition) -> frozenset[str]:
        return words(definition.source)

    def test_words(symptom: Symptom) -> frozenset[str]:
        return code_words(symptom.test.function) if symptom.test else frozenset()

    def test_name(symptom: Symptom) -> frozenset[str]:
        return words(symptom.example.test.partition("[")[0].split("::", 1)[-1])

    def test_file(symptom: Symptom) -> frozenset[str]:
        return words(symptom.example.test.partition("::")[0].rpartition("/")[2])

    def message(symptom: Symptom) -> frozenset[str]:
        return words(symptom.example.message[:_MESSAGE_LENGTH])

    names = {function: words(function.name) for function in functions}
    bodies = {function: code_words(function) for function in functions}
    files = {function: words(function.file.rpartition("/")[2]) for function in functions}
    yield from _shared_words("name_in_test_name", context, test_name, names)
    yield from _shared_words("name_in_test_code", context, test_words, names)
    yield from _shared_words("name_in_message", context, message, names)
    yield from _shared_words("code_in_test_name", context, test_name, bodies)
    yield from _shared_words("file_in_test_file", context, test_file, files)
    yield from _literal_clues(context, functions)


def _shared_words(
    name: str,
    context: FailureContext,
    said: Callable[[Symptom], Iterable[str]],
    own: dict[Definition, frozenset[str]],
) -> Iterator[Clue]:
    """Each shared word counts by its rarity among the functions, as a share of all the function's words."""
    masks: dict[str, int] = defaultdict(int)
    for index, symptom in enumerate(context.symptoms):
        for word in said(symptom):
            masks[word] |= 1 << index
    counts = Counter(word for found in own.values() for word in found)
    rarity = {word: math.log1p(len(own) / count) / math.log1p(len(own)) for word, count in counts.items()}
    for function, found in own.items():
        shared = sorted(found.intersection(masks))
        scale = math.sqrt(math.fsum(rarity[word] ** 2 for word in found) + 1) if shared else 1
        yield from (Clue(name, function, masks[word], rarity[word] ** 2 / scale) for word in shared)


def _literal_clues(context: FailureContext, functions: Sequence[Definition]) -> Iterator[Clue]:
    """A string in the source that turns up in the message."""
    messages: dict[str, int] = defaultdict(int)
    for index, symptom in enumerate(context.symptoms):
        messages[symptom.example.message[:_MESSAGE_LENGTH]] |= 1 << index
    everything = "\n".join(messages)
    for function in functions:
        for step in context.names.facts(function).steps:
            texts = [
                text for text in step.texts if len(text.strip()) >= _MIN_LITERAL_LENGTH and text in everything
            ]
            mask = (
                sum(mask for message, mask in messages.items() if any(text in message for text in texts))
                if texts
                else 0
            )
            if mask:
                yield Clue(
                    "literal_in_message",
                    function,
                    mask,
                    min(max(map(len, texts)), 20) / 20,
                    function.start + step.offset,
                )
