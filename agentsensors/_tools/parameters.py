"""A function's parameters as JSON schema for the model, and the model's JSON as values for the function."""

import datetime
import decimal
import enum
import inspect
import operator
import re
import types
import uuid
from collections import abc
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from agentsensors._tools.specs import Arguments, Json

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", types.NoneType: "null"}
# Each annotation for an array, and the class of its values.
_ARRAYS: dict[Any, type] = {tuple: tuple, set: set, frozenset: frozenset, abc.Set: set}
_ARRAYS |= dict.fromkeys([list, Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list)
# The types that JSON writes as strings, each with an example and with JSON schema's name for it.
_TEXTS: dict[Any, tuple[str, str]] = {
    datetime.datetime: ("2030-12-31T23:59:00Z", "date-time"),
    datetime.date: ("2030-12-31", "date"),
    datetime.time: ("23:59:00", "time"),
    uuid.UUID: ("00000000-0000-0000-0000-000000000000", "uuid"),
    decimal.Decimal: ("1.25", ""),
}
# By the attribute of pydantic and annotated-types: the keyword in JSON schema, the wording, and the check.
_BOUNDS: Json = {
    "gt": ("exclusiveMinimum", "greater than {}", operator.gt),
    "ge": ("minimum", "at least {}", operator.ge),
    "lt": ("exclusiveMaximum", "less than {}", operator.lt),
    "le": ("maximum", "at most {}", operator.le),
    "min_length": ("minLength", "of length {} or more", lambda value, limit: len(value) >= limit),
    "max_length": ("maxLength", "of length {} or less", lambda value, limit: len(value) <= limit),
    "pattern": ("pattern", "a match for {}", lambda value, limit: re.search(limit, value)),
}
_RECORD_MARKERS = ("__dataclass_fields__", "__attrs_attrs__", "model_fields", "_field_defaults")

# A heading in the style of Google or NumPy, or the place where one of Sphinx's fields starts.
_SECTION = re.compile(
    r"^((?:Args|Arguments|Parameters|Returns|Raises|Yields):(?=[ \t]*$)"
    r"|(?:Parameters|Returns|Raises|Yields)(?=\n-{3,}$)"
    r"|(?=:(?:param|type|returns?|rtype|raises?)\b))",
    re.MULTILINE,
)
# By a section's heading, a parameter's name and description in it.
_ENTRIES = {
    **dict.fromkeys(["Args:", "Arguments:", "Parameters:"], r"(?m)^(\w+) *(?:\(.*\))?:(.*(?:\n[ \t].*)*)"),
    "Parameters": r"(?m)^(\w+)(?: *:.*)?((?:\n[ \t].*)+)",
    "": r"(?s)\A:param (?:[^:\n]* )?(\w+):(.*)",
}


class ArgumentError(ValueError):
    """An argument does not fit its parameter. The message is for the model."""


class Field(NamedTuple):
    """A parameter of a function, or a field of a record.

    Attributes:
        make_default: Gives the value to pass when it is left out, where Python would not supply one.
    """

    annotation: Any
    required: bool
    make_default: Callable[[], Any] | None = None


Fields = dict[str, Field]


class _JsonType(NamedTuple):
    """What an annotation means: its schema, and `convert(value, where)` for a value of that schema."""

    schema: Json
    convert: Callable[[Any, str], Any]


def resolved_parameters(function: Any) -> list[inspect.Parameter]:
    """The named parameters, with string annotations evaluated. One that cannot be is dropped."""
    source = inspect.unwrap(getattr(function, "func", function))
    namespace = getattr(source, "__globals__", None) or getattr(inspect.getmodule(source), "__dict__", {})
    parameters = []
    for one in inspect.signature(function).parameters.values():
        holder = types.SimpleNamespace(__annotations__={"it": one.annotation})
        try:
            annotation = get_type_hints(holder, namespace, include_extras=True)["it"]
        except (NameError, AttributeError, SyntaxError, TypeError):  # as under `if TYPE_CHECKING`
            annotation = one.empty
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            parameters.append(one.replace(annotation=annotation))
    return parameters


def signature_fields(function: Any) -> Fields:
    """The parameters of a function or class, without those that a `functools.partial` has fixed."""
    fixed = function.keywords if isinstance(function, partial) else ()
    return {one.name: _parameter_field(one) for one in resolved_parameters(function) if one.name not in fixed}


def object_schema(fields: Fields, described: Arguments, enclosing: Sequence[Any] = ()) -> Json:
    """The schema of an object with exactly these fields.

    Args:
        described: What to tell the model of each field.
        enclosing: The annotations being described further out, so that recursion can stop.
    """
    properties = {
        name: _described(_shape(field.annotation, enclosing).schema, described.get(name))
        for name, field in fields.items()
    }
    required = [name for name, field in fields.items() if field.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def convert(annotation: Any, value: Any, where: str) -> Any:
    """`value` as the annotation's type. `where` names it in an `ArgumentError`."""
    return _shape(annotation, ()).convert(value, where)


def convert_fields(fields: Fields, given: Arguments, prefix: str = "") -> Json:
    """Each of `given` as its field's type.

    Raises:
        ArgumentError: Some do not fit. It lists every problem, so that one more turn can mend them all.
    """
    problems = [f"{prefix}{name} is not expected" for name in given if name not in fields]
    converted = {}
    for name, (annotation, required, make_default) in fields.items():
        if name in given:
            try:
                converted[name] = convert(annotation, given[name], prefix + name)
            except ArgumentError as error:
                # In strict mode a model sends null for an optional argument that it leaves out.
                if given[name] is not None or required:
                    problems.append(str(error))
        elif required:
            problems.append(f"{prefix}{name} is missing")
        if name not in converted and make_default:
            converted[name] = make_default()
    if problems:
        raise ArgumentError("; ".join(problems))
    return converted


def split_docstring(docstring: str) -> tuple[str, Json]:
    """The text before the first section, and what the docstring says of each parameter."""
    summary, *sections = _SECTION.split(docstring)
    described = []
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading in _ENTRIES:
            described += re.findall(_ENTRIES[heading], inspect.cleandoc(body))
    return summary.strip(), {name: " ".join(text.split()) for name, text in described}


def _shape(annotation: Any, enclosing: Sequence[Any]) -> _JsonType:
    """An annotation that JSON cannot express allows any value."""
    origin = get_origin(annotation) or annotation
    members = get_args(annotation)
    inner = partial(_shape, enclosing=(*enclosing, annotation))
    # What a `NewType` or a `type` statement stands for.
    if meant := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
        if annotation in enclosing:
            return _JsonType({}, partial(convert, meant))
        return inner(meant)
    if origin is Annotated:
        return _bounded(inner(members[0]), _notes(annotation))
    if origin in (Union, types.UnionType):
        return _union(list(map(inner, members)))
    if origin is Literal:
        return _choice(members)
    if isinstance(origin, enum.EnumType):
        return _choice(list(origin))
    if origin is tuple and members and ... not in members:
        length = types.SimpleNamespace(min_length=len(members), max_length=len(members))
        return _bounded(_array(tuple, list(map(inner, members))), [length])
    if origin in _ARRAYS:
        return _array(_ARRAYS[origin], [inner(members[0] if members else Any)])
    if origin in (dict, abc.Mapping, abc.MutableMapping):
        keys, values = members or (Any, Any)
        return _mapping(keys, inner(values))
    if is_typeddict(annotation) or any(hasattr(annotation, marker) for marker in _RECORD_MARKERS):
        return _record(origin, enclosing)
    if origin in _TEXTS or PurePath in getattr(origin, "__mro__", ()):
        return _text(origin, *_TEXTS.get(origin, ("src/main.py", "")))
    return _scalar(origin)


def _scalar(kind: Any) -> _JsonType:
    def check(value: Any, where: str) -> Any:
        if kind is int and isinstance(value, float) and value.is_integer():
            return int(value)
        fits = isinstance(value, int | float if kind is float else kind)
        # To Python, True is an int.
        _expect(fits and isinstance(value, bool) == (kind is bool), where, f"of type {_SCALARS[kind]}", value)
        return value

    if kind in _SCALARS:
        return _JsonType({"type": _SCALARS[kind]}, check)
    return _JsonType({}, lambda value, where: value)


def _text(kind: Any, example: str, format: str) -> _JsonType:
    def parse(value: Any, where: str) -> Any:
        if isinstance(value, kind):
            return value
        with suppress(ValueError, ArithmeticError):
            if isinstance(value, str):
                return getattr(kind, "fromisoformat", kind)(value)
        return _expect(False, where, f"a string such as {example!r}", value)

    return _JsonType({"type": "string", "format": format} if format else {"type": "string"}, parse)


def _choice(options: Sequence[Any]) -> _JsonType:
    values = [getattr(one, "value", one) for one in options]  # an enum's member is sent as its value

    def choose(value: Any, where: str) -> Any:
        for option, spelt in zip(options, values, strict=True):
            if value in (option, spelt):
                return option
        return _expect(False, where, "one of " + ", ".join(map(repr, values)), value)

    kinds = set(map(type, values))
    schema = _scalar(kinds.pop()).schema if len(kinds) == 1 else {}
    return _JsonType(schema | {"enum": values}, choose)


def _union(shapes: list[_JsonType]) -> _JsonType:
    def first_fit(value: Any, where: str) -> Any:
        problems = []
        for shape in shapes:
            try:
                return shape.convert(value, where)
            except ArgumentError as error:
                problems.append(error)
        raise problems[0]

    return _JsonType({"anyOf": [shape.schema for shape in shapes]}, first_fit)


def _array(kind: type, items: list[_JsonType]) -> _JsonType:
    """`items` has one shape for all items, or one for each place of a tuple."""

    def collect(value: Any, where: str) -> Any:
        _expect(isinstance(value, list | tuple | set | frozenset), where, "an array", value)
        places = enumerate(zip(cycle(items), value))
        return kind(item.convert(one, f"{where}[{index}]") for index, (item, one) in places)

    schemas = [item.schema for item in items]
    # `items` is preferred where it says the same, because OpenAI's strict mode lacks `prefixItems`.
    if schemas.count(schemas[0]) == len(schemas):
        return _JsonType({"type": "array", "items": schemas[0]}, collect)
    return _JsonType({"type": "array", "prefixItems": schemas}, collect)


def _mapping(keys: Any, item: _JsonType) -> _JsonType:
    # JSON has only strings for keys, so those of a `dict[int, str]` arrive as digits.
    key = _text(keys, "1", "") if keys in (int, float) else _shape(keys, ())

    def collect(value: Any, where: str) -> Any:
        _expect(isinstance(value, abc.Mapping), where, "an object", value)
        return {
            key.convert(name, f"a key of {where}"): item.convert(one, f"{where}.{name}")
            for name, one in value.items()
        }

    return _JsonType({"type": "object", "additionalProperties": item.schema or True}, collect)


def _record(kind: Any, enclosing: Sequence[Any]) -> _JsonType:
    """A TypedDict, NamedTuple, dataclass, attrs class or pydantic model."""
    fields = _typed_dict_fields(kind) if is_typeddict(kind) else signature_fields(kind)

    def build(value: Any, where: str) -> Any:
        if not is_typeddict(kind) and isinstance(value, kind):
            return value
        _expect(isinstance(value, abc.Mapping), where, "an object", value)
        return kind(**convert_fields(fields, value, f"{where}."))

    if kind in enclosing:  # it holds itself
        return _JsonType({"type": "object"}, build)
    # A pydantic model's signature has its aliases and bounds, but not its descriptions.
    described = {
        one.alias or name: one.description for name, one in getattr(kind, "model_fields", {}).items()
    }
    return _JsonType(object_schema(fields, described, (*enclosing, kind)), build)


def _bounded(shape: _JsonType, notes: list[Any]) -> _JsonType:
    """`Annotated[...]`, whose notes may be descriptions and bounds."""
    bounds = [
        (*bound, getattr(limit, "pattern", limit))
        for note in notes
        for name, bound in _BOUNDS.items()
        if (limit := getattr(note, name, None)) is not None
    ]

    def check(value: Any, where: str) -> Any:
        value = shape.convert(value, where)
        for _, wording, holds, limit in bounds:
            with suppress(TypeError):  # a bound on `int | None` says nothing of None
                _expect(holds(value, limit), where, wording.format(limit), value)
        return value

    for schema in shape.schema.get("anyOf", [shape.schema]):
        for keyword, *_, limit in bounds:
            if schema.get("type") == "array":
                keyword = keyword.replace("Length", "Items")
            if schema.get("type") in ("string", "integer", "number", "array") and type(limit) in _SCALARS:
                schema[keyword] = limit
    texts = [getattr(note, "description", note) for note in notes]
    return _JsonType(_described(shape.schema, " ".join(one for one in texts if isinstance(one, str))), check)


def _parameter_field(parameter: inspect.Parameter) -> Field:
    annotation = parameter.annotation
    default = parameter.default
    if _is_pydantic_field(default):
        # `x: int = Field(...)` means `x: Annotated[int, Field(...)]`: the object itself is no default.
        annotation, default = Annotated[annotation, default], parameter.empty
    for note in filter(_is_pydantic_field, _notes(annotation)):
        if default is parameter.empty and not note.is_required():
            return Field(annotation, False, partial(note.get_default, call_default_factory=True))
    return Field(annotation, required=default is parameter.empty)


def _typed_dict_fields(kind: Any) -> Fields:
    fields = {}
    for name, hint in get_type_hints(kind, include_extras=True).items():
        fields[name] = Field(hint, name in kind.__required_keys__)
        # __required_keys__ misses these markers when annotations are strings.
        if (marker := getattr(get_origin(hint), "_name", None)) in ("Required", "NotRequired"):
            fields[name] = Field(get_args(hint)[0], marker == "Required")
    return fields


def _notes(annotation: Any) -> list[Any]:
    """What follows the type in `Annotated[...]`, with the bounds inside a pydantic `Field` unpacked."""
    notes = list(getattr(annotation, "__metadata__", ()))
    return notes + [bound for note in filter(_is_pydantic_field, notes) for bound in note.metadata]


def _is_pydantic_field(value: object) -> bool:
    """Told by name, so that pydantic is not imported."""
    return any(base.__name__ == "FieldInfo" for base in type(value).__mro__)


def _described(schema: Json, description: str | None) -> Json:
    return schema | {"description": description} if description else schema


def _expect(holds: object, where: str, wanted: str, value: object) -> None:
    if not holds:
        raise ArgumentError(f"{where} must be {wanted}, not {value!r:.60}")
