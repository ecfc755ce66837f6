"""What one definition's code does, as plain values. No syntax node leaves the parser."""

from bisect import bisect_right
from typing import Literal, TypeAlias

import attrs

StepKind: TypeAlias = Literal["header", "return", "raise", "assert", "with", "branch", "expression", "other"]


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
        texts: Its string literals.
        discards: For an expression statement, whether what it throws away is a `"call"` or a `"value"`.
        is_last: Whether the function ends after it.
    """

    kind: StepKind
    offset: int
    parent: int
    conditions: int
    uses: tuple[Use, ...]
    binds: tuple[str, ...]
    texts: tuple[str, ...]
    discards: Literal["", "call", "value"] = ""
    is_last: bool = False


@attrs.frozen
class Import:
    """`import module as alias`, or `from module import name as alias`. Leading dots make it relative."""

    module: str
    name: str
    alias: str


@attrs.frozen(eq=False)
class Facts:
    """One definition's code.

    Attributes:
        steps: In source order. For a function or class, the first is its decorators and header.
        locals: The names that it binds, parameters included.
        bases: A class's bases, as dotted names.
        gives_value: Whether a function returns or yields a value, or is annotated to.
    """

    steps: tuple[Step, ...] = ()
    parameters: tuple[str, ...] = ()
    locals: frozenset[str] = frozenset()
    imports: tuple[Import, ...] = ()
    bases: tuple[tuple[str, ...], ...] = ()
    gives_value: bool = False
    is_generator: bool = False

    def step_at(self, offset: int) -> int:
        """The index of the step that holds a line."""
        return max(bisect_right(self.steps, offset, key=lambda step: step.offset) - 1, 0)
