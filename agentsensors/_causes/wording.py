"""Compares messages and names by their words."""

import re
from functools import lru_cache

from agentsensors._runs import Failure

_VARIABLE = re.compile(r"""0x[0-9a-fA-F]+|-?\d+(?:\.\d+)?|(?<!\w)b?(?:'[^']*'|"[^"]*")""")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ation|ator|ings?|ed|ers?|es|e|s|ate)$")
_EMPTY_WORDS = frozenset(
    {"test", "self", "py", "the", "a", "is", "to", "of", "in", "with", "for", "and", "src"}
)


def headline(failure: Failure) -> str:
    return failure.message[:400].strip().partition("\n")[0]


def template(failure: Failure) -> str:
    """A message's first line without the values that differ from test to test."""
    return _VARIABLE.sub("_", headline(failure))[:120]


@lru_cache(maxsize=8192)
def words(text: str) -> frozenset[str]:
    """The stems in identifiers or prose: `parseDates` and `test_parsing_date` share both."""
    lowered = {word.lower() for word in _WORD.findall(text)}
    return frozenset(_ENDING.sub("", word) for word in lowered if len(word) > 1) - _EMPTY_WORDS
