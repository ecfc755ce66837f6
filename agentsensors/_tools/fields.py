"""Reads the parameters of functions, the fields of records, and what their annotations mean."""

import collections.abc
import datetime
import decimal
import enum
import inspect
import operator
import re
import types
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs
from typing_extensions import is_typeddict

SCALARS: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
ARRAYS = (
    *(list, tuple, set, frozenset),
    *(collections.abc.Sequence, collections.abc.MutableSequence, collections.abc.Set),
    *(collections.abc.Collection, collections.abc.Iterable),
)
OBJECTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
UNIONS = (Union, types.UnionType)


@attrs.frozen
class TextForm:
    """How a type that JSON lacks is written as a string.

    Attributes:
        parse: Makes the value from the string, or raises.
        example: A valid string, to show a model that sent an invalid one.
        format: JSON schema's name for such strings, if it has one.
        takes_numbers: Whether a JSON number will do as well.
    """

    parse: Callable[[str], Any]
    example: str
    format: str | None = None
    takes_numbers: bool = False


_TEXT_FORMS = {
    datetime.datetime: TextForm(datetime.datetime.fromisoformat, "2030-12-31T23:59:00Z", "date-time"),
    datetime.date: TextForm(datetime.date.fromisoformat, "2030-12-31", "date"),
    datetime.time: TextForm(datetime.time.fromisoformat, "23:59:00", "time"),
    uuid.UUID: TextForm(uuid.UUID, str(uuid.UUID(int=0)), "uuid"),
    decimal.Decimal: TextForm(decimal.Decimal, "1.25", takes_numbers=True),
}


@attrs.frozen
class Field:
    """A parameter of a function, or a field of a record.

    Attributes:
        annotation: Its type.
        required: Whether the model must give it.
        description: What to tell the model of it.
        make_default: Gives the value to pass when it is left out, where Python would not supply one.
    """

    annotation: Any
    required: bool
    description: str = ""
    make_default: Callable[[], Any] | None = None


def signature_fields(function: Any) -> dict[str, Field]:
    """The named parameters of a function or class."""
    return {
        name: _parameter_field(parameter)
        for name, parameter in resolved_signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def resolved_signature(function: Any) -> inspect.Signature:
    """A signature with string annotations evaluated. One that cannot be evaluated is dropped."""
    signature = inspect.signature(function)
    source = inspect.unwrap(getattr(function, "func", function))
    namespace = getattr(source, "__globals__", None) or getattr(inspect.getmodule(source), "__dict__", {})

    def resolve(annotation: Any) -> Any:
        holder = types.SimpleNamespace(__annotations__={"it": annotation})
        try:
            return get_type_hints(holder, namespace, include_extras=True)["it"]
        except (NameError, AttributeError, SyntaxError, TypeError):  # as under `if TYPE_CHECKING`
            return signature.empty

    parameters = [one.replace(annotation=resolve(one.annotation)) for one in signature.parameters.values()]
    return signature.replace(parameters=parameters)


def record_fields(annotation: Any) -> dict[str, Field] | None:
    """The fields of a TypedDict, NamedTuple, dataclass, attrs class or pydantic model, or else `None`."""
    if is_typeddict(annotation):
        hints = get_type_hints(annotation, include_extras=True)
        return {
            name: _typed_dict_field(hint, name in annotation.__required_keys__)
            for name, hint in hints.items()
        }
    markers = ("__dataclass_fields__", "__attrs_attrs__", "model_fields", "_field_defaults")
    if not (isinstance(annotation, type) and any(hasattr(annotation, marker) for marker in markers)):
        return None
    # A pydantic model's signature has its aliases and bounds, but not its descriptions.
    described = {
        info.alias or name: info.description or ""
        for name, info in getattr(annotation, "model_fields", {}).items()
    }
    return {
        name: attrs.evolve(field, description=described.get(name, ""))
        for name, field in signature_fields(annotation).items()
    }


def is_pydantic_field(value: object) -> bool:
    """Whether `value` came from pydantic's `Field(...)`. Told by name, so that pydantic is not imported."""
    return any(base.__name__ == "FieldInfo" for base in type(value).__mro__)


def notes_of(annotation: Any) -> list[Any]:
    """What follows the type in `Annotated[...]`, with the bounds inside a pydantic `Field` unpacked."""
    notes = list(get_args(annotation)[1:]) if get_origin(annotation) is Annotated else []
    return notes + [bound for note in notes if is_pydantic_field(note) for bound in note.metadata]


def alias_of(annotation: Any) -> Any:
    """What a `NewType` or a `type` statement stands for, or `None`."""
    return getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)


def choices_of(annotation: Any) -> tuple[Any, ...] | None:
    """The JSON values of a `Literal` or an enum, or `None` for any other annotation."""
    if get_origin(annotation) is Literal:
        return tuple(one.value if isinstance(one, enum.Enum) else one for one in get_args(annotation))
    if not _is_subclass(annotation, enum.Enum):
        return None
    return tuple(member.value for member in annotation)


def positions_of(annotation: Any) -> tuple[Any, ...] | None:
    """The type at each position of a tuple of fixed length, or `None` for any other annotation."""
    members = get_args(annotation)
    if get_origin(annotation) is tuple and members and ... not in members:
        return members
    return None


def text_form_of(annotation: Any) -> TextForm | None:
    """How a path, date, time, UUID or decimal is written, or `None` for any other annotation."""
    if _is_subclass(annotation, PurePath):
        return TextForm(annotation, "src/main.py")
    if not isinstance(annotation, type):
        return None
    return _TEXT_FORMS.get(annotation)


def _parameter_field(parameter: inspect.Parameter) -> Field:
    annotation, default = parameter.annotation, parameter.default
    if is_pydantic_field(default):
        # `x: int = Field(...)` means `x: Annotated[int, Field(...)]`: the object itself is no default.
        annotation, default = Annotated[annotation, default], parameter.empty
    if default is not parameter.empty:
        return Field(annotation, required=False)
    for note in notes_of(annotation):
        if is_pydantic_field(note) and not note.is_required():
            return Field(annotation, False, make_default=partial(note.get_default, call_default_factory=True))
    return Field(annotation, required=True)


def _typed_dict_field(hint: Any, required: bool) -> Field:
    # __required_keys__ misses these markers when annotations are strings.
    marker = getattr(get_origin(hint), "_name", None)
    if marker in ("Required", "NotRequired"):
        return Field(get_args(hint)[0], marker == "Required")
    return Field(hint, required)


def _is_subclass(annotation: Any, base: type) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, base)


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
