"""The limits that `Annotated` puts on a value, as pydantic's `Field` and `annotated_types` write them."""

import operator
import re
from collections.abc import Callable
from typing import Any

import attrs

from agentsensors._tools.fields import notes_of


@attrs.frozen
class Bound:
    """One kind of limit.

    Attributes:
        keywords: Its keyword in JSON schema, by the JSON type that it limits.
        wording: What a value must be, with `{}` for the limit.
        holds: Whether a value is within a limit.
    """

    keywords: dict[str, str] = attrs.field(hash=False)
    wording: str
    holds: Callable[[Any, Any], Any]


def _on_numbers(keyword: str, wording: str, holds: Callable[[Any, Any], Any]) -> Bound:
    return Bound({"integer": keyword, "number": keyword}, wording, holds)


# By the attribute that holds the limit, which both libraries name alike.
_BOUNDS = {
    "gt": _on_numbers("exclusiveMinimum", "greater than {}", operator.gt),
    "ge": _on_numbers("minimum", "at least {}", operator.ge),
    "lt": _on_numbers("exclusiveMaximum", "less than {}", operator.lt),
    "le": _on_numbers("maximum", "at most {}", operator.le),
    "min_length": Bound(
        {"string": "minLength", "array": "minItems"},
        "of length {} or more",
        lambda value, limit: len(value) >= limit,
    ),
    "max_length": Bound(
        {"string": "maxLength", "array": "maxItems"},
        "of length {} or less",
        lambda value, limit: len(value) <= limit,
    ),
    "pattern": Bound({"string": "pattern"}, "a match for {}", lambda value, limit: re.search(limit, value)),
}


def bounds_of(annotation: Any) -> list[tuple[Bound, Any]]:
    """Each bound in an `Annotated[...]`, with its limit."""
    return [
        (bound, limit.pattern if isinstance(limit, re.Pattern) else limit)
        for note in notes_of(annotation)
        for name, bound in _BOUNDS.items()
        if (limit := getattr(note, name, None)) is not None
    ]
