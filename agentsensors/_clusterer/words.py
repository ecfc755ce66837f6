"""Compares messages and names by their words."""

import re
from functools import lru_cache

from agentsensors._runs.model import Failure

MESSAGE_LENGTH = 1_500
MISFIT_CALL = re.compile(r"([\w.<>]+)\(\) (?:missing|takes|got) ")
"""Finds the function in an error about the arguments of a call."""

_VARIABLE = re.compile(r"""0x[0-9a-fA-F]+|-?\d+(?:\.\d+)?|(?<!\w)b?(?:'[^']*'|"[^"]*")""")
_IDENTIFIER = re.compile(r"\w+")
_TOKEN = re.compile(r"\\[nt]|[^\W_]+|[^\w\s]")
# A string on one line, or a number that is no part of a name. Single digits are in every message.
_LITERAL = re.compile(r"""(["'])((?:\\.|[^\\\n])*?)\1|\b(\d\d+)\b""")
_PLACEHOLDER = re.compile(r"\{[^}]*\}|%[-\w()]*[sdr]|\\.")
_COMPARISON = re.compile(r" (?:[=!]=|(?:not )?in|is(?: not)?) ")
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


@lru_cache(maxsize=16_384)
def words(text: str) -> frozenset[str]:
    """The stems in identifiers or prose: `parseDates` and `test_parsing_date` share both.

    An identifier of several words also counts whole, since sharing that is much rarer.
    """
    return frozenset().union(*map(_stems, set(_IDENTIFIER.findall(text))))


@lru_cache(maxsize=65_536)
def _stems(identifier: str) -> frozenset[str]:
    parts = [word.lower() for word in _WORD.findall(identifier)]
    stems = [_ENDING.sub("", word) for word in parts if len(word) > 1 and word not in _EMPTY_WORDS]
    return frozenset([*stems, "".join(stems)] if stems else ())


def tokens(text: str) -> frozenset[str]:
    """Words, numbers and marks as they stand, for comparing data rather than names."""
    return frozenset(_TOKEN.findall(text))


def difference(failure: Failure) -> frozenset[str]:
    """The tokens that stand on only one side of a failed comparison."""
    lines = [line.strip() for line in failure.message[:MESSAGE_LENGTH].split("\n")]
    sides = [" ".join(line[2:] for line in lines if line.startswith(mark)) for mark in ("- ", "+ ")]
    if not sides[0]:
        sides = _COMPARISON.split(lines[0].partition("assert ")[2] or lines[0].partition(": ")[2], 1)
    return tokens(sides[0]) ^ tokens(sides[1]) if len(sides) == 2 else frozenset()


@lru_cache(maxsize=16_384)
def phrases(source: str) -> frozenset[str]:
    """The stretches of some code's strings that would stand in a message as they are."""
    pieces = (piece for found in _LITERAL.finditer(source) for piece in _PLACEHOLDER.split(found[2] or ""))
    return frozenset(piece for piece in pieces if len(piece) >= 4)
