"""The one form that all evidence takes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from agentsensors._clusterer.ranking.suspects import Suspect, Suspects
from agentsensors._source.outline import Definition

PRIOR = -1
"""In place of a mask of symptoms: the sign bears on how likely the code is to be faulty at all."""


class Sign(NamedTuple):
    """One place where a clue was found.

    Attributes:
        subject: One suspect, or a function and so all suspects in it.
        symptoms: A mask of the symptoms for which it holds, or `PRIOR`.
        strength: What the clue's weight is multiplied by.
        line: Narrows a function to the suspects that hold this line, which is then worth showing.
    """

    subject: Definition | Suspect
    symptoms: int
    strength: float = 1.0
    line: int = 0


Finder: TypeAlias = Callable[[Suspects], Iterable[Sign]]


class Clue(NamedTuple):
    """A kind of evidence for a suspect or, if its weight is negative, against one.

    Attributes:
        reason: What the report says if this clue sets a suspect ahead of its rivals.
    """

    name: str
    find: Finder
    reason: str


def clue(reason: str = "") -> Callable[[Finder], Clue]:
    """Makes a function into the clue of its name. One that only speaks against suspects needs no reason."""
    return lambda find: Clue(find.__name__, find, reason)
