"""The one form that all evidence takes."""

from typing import NamedTuple

import attrs

from agentsensors._project.graph.outline import Definition

PRIOR = 0


@attrs.frozen(eq=False)
class Suspect:
    """A function, or with a trace some of its lines, that may hold a fault.

    Attributes:
        explains: A mask of the symptoms whose tests may have run it.
        lines: Empty for the whole function.
    """

    definition: Definition
    explains: int
    lines: tuple[int, ...] = ()


class Clue(NamedTuple):
    """A reason to blame something, or with a negative weight to clear it.

    Attributes:
        name: The key of its weight.
        subject: One suspect, or a function and so all suspects in it.
        symptoms: A mask of the symptoms for which it holds, or `PRIOR` if it concerns the code alone.
        line: Narrows a function to the suspects that hold this line, which is then worth showing.
    """

    name: str
    subject: Definition | Suspect
    symptoms: int
    strength: float = 1.0
    line: int = 0
