"""What one definition's code does, as plain values, and which of its statements feed which."""

from bisect import bisect_right
from typing import Literal, TypeAlias

import attrs

StepKind: TypeAlias = Literal["header", "return", "raise", "assert", "with", "branch", "expression", "other"]
Discarded: TypeAlias = Literal["", "call", "value"]

_MAX_DISTANCE = 4


@attrs.frozen
class Use:
    """A mention of a name. An operator is a call of its special method: `a == b` uses `("", "__eq__")`.

    Attributes:
        path: The dotted name. The first part is empty for an attribute of some other expression.
        arguments: For a call, the last name in each positional argument, or `""`.
        depth: How many calls have it among their arguments.
    """

    path: tuple[str, ...]
    called: bool = False
    arguments: tuple[str, ...] = ()
    depth: int = 0


@attrs.frozen
class Step:
    """A simple statement, or the header of a compound one.

    Attributes:
        offset: Lines below the definition's start.
        parent: The index of the header whose block holds it, or 0.
        conditions: How many conditions must hold for it to run.
        binds: The names that it sets or may alter, as `x` or `self.x`.
        discards: For an expression statement, whether what it throws away is a `"call"` or a `"value"`.
        is_last: Whether the function ends after it.
    """

    kind: StepKind
    offset: int
    parent: int
    conditions: int
    uses: tuple[Use, ...]
    binds: tuple[str, ...]
    discards: Discarded = ""
    is_last: bool = False


@attrs.frozen(eq=False)
class Facts:
    """One definition's code.

    Attributes:
        steps: In source order. For a function or class, the first is its decorators and header.
        locals: The names that it binds, parameters included.
        gives_value: Whether a function returns or yields a value, or is annotated to.
    """

    steps: tuple[Step, ...] = ()
    parameters: tuple[str, ...] = ()
    locals: frozenset[str] = frozenset()
    gives_value: bool = False
    is_generator: bool = False

    def step_at(self, offset: int) -> int:
        """The index of the step that holds a line."""
        return max(bisect_right(self.steps, offset, key=lambda step: step.offset) - 1, 0)


def names_read(step: Step) -> set[str]:
    """The variables that a step reads, spelled as in `Step.binds`."""
    return {name for use in step.uses for name in (use.path[0], ".".join(use.path[:2]))} - {"", "self"}


def feeders(facts: Facts, index: int) -> dict[int, int]:
    """The steps whose values or conditions decide a step, each with its distance. The step itself is at 0."""
    steps = facts.steps
    if not steps:
        return {}
    distances = {index: 0}
    if steps[index].kind == "with":  # as under pytest.raises, it is the block that misbehaved
        distances |= {inner: 0 for inner, step in enumerate(steps) if step.parent == index}
    queue = list(distances)
    for current in queue:
        step, distance = steps[current], distances[current]
        sources = []
        if step.parent:  # a `raise` and its condition are one thought
            sources.append((step.parent, distance if step.kind == "raise" else distance + 1))
        for name in sorted(names_read(step)):
            sources += [(source, distance + 1) for source in _binders(steps, name, current)]
        for source, further in sources:
            if source not in distances and further <= _MAX_DISTANCE:
                distances[source] = further
                queue.append(source)
    return distances


def _binders(steps: tuple[Step, ...], name: str, before: int) -> list[int]:
    """Earlier steps that set or alter `name`, back to one that surely replaces it."""
    found = []
    for index in range(before - 1, -1, -1):
        step = steps[index]
        if name in step.binds:
            found.append(index)
            if name not in names_read(step) and step.parent in (0, steps[before].parent):
                break
    return found
