"""What one definition's code does, as plain values, and which of its statements feed which."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal, TypeAlias

import attrs

from agentsensors._source.outline import Dotted

StepKind: TypeAlias = Literal["raise", "with", "branch", "expression", "other"]

_MAX_DISTANCE = 4


@attrs.frozen
class NameUse:
    """A mention of a name. An operator is a call of its special method: `a == b` uses `("", "__eq__")`.

    Attributes:
        path: The dotted name. The first part is empty for an attribute of some other expression.
        depth: How many calls have it among their arguments.
        arguments: For a call, the last name in each positional argument, or `""`.
    """

    path: Dotted
    depth: int = 0
    called: bool = False
    arguments: tuple[str, ...] = ()


@attrs.define
class CodeStep:
    """A simple statement, or the header of a compound one.

    Attributes:
        offset: Lines below the definition's start.
        parent: The index of the header whose block holds it, or 0.
        conditions: How many conditions must hold for it to run.
        is_last: Whether the function ends after it.
        binds: The names that it sets or may alter, as `x` or `self.x`.
        discards: For an expression statement, whether what it throws away is a `"call"` or a `"value"`.
    """

    kind: StepKind
    offset: int
    parent: int
    conditions: int
    is_last: bool
    uses: list[NameUse] = attrs.Factory(list)
    binds: set[str] = attrs.Factory(set)
    discards: Literal["", "call", "value"] = ""


@attrs.define
class Facts:
    """One definition's code.

    Attributes:
        steps: In source order. For a function or class, the first is its decorators and header.
        locals: The names that it binds, parameters included.
        gives_value: Whether a function returns a value, or is annotated to.
    """

    steps: list[CodeStep] = attrs.Factory(list)
    parameters: tuple[str, ...] = ()
    locals: set[str] = attrs.Factory(set)
    gives_value: bool = False
    is_generator: bool = False

    def step_at(self, offset: int) -> int:
        """The index of the step that holds a line."""
        return max(bisect_right(self.steps, offset, key=lambda step: step.offset) - 1, 0)


def variables(path: Dotted) -> set[str]:
    """The variables that a dotted name goes through, as `x` and `x.y`, or `self.x`."""
    return {path[0], ".".join(path[:2])} - {"", "self"}


def names_read(step: CodeStep) -> set[str]:
    """The variables that a step reads, spelled as in `CodeStep.binds`."""
    return {name for use in step.uses for name in variables(use.path)}


def feeders(facts: Facts, index: int) -> dict[int, int]:
    """The steps whose values or conditions decide a step, each with its distance. The step itself is at 0."""
    steps = facts.steps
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


def _binders(steps: list[CodeStep], name: str, before: int) -> Iterator[int]:
    """Earlier steps that set or alter `name`, back to one that surely replaces it."""
    for index in reversed(range(before)):
        step = steps[index]
        if name in step.binds:
            yield index
            if name not in names_read(step) and step.parent in (0, steps[before].parent):
                return
