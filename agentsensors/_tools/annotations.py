"""From a parameter's annotation: its JSON schema, and the Python value for a JSON argument."""

import collections.abc
import enum
import inspect
import types
from pathlib import PurePath
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs
from typing_extensions import is_typeddict

Schema = dict[str, Any]

_SCALARS: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
_ARRAYS = (list, tuple, set, frozenset, collections.abc.Sequence, collections.abc.Iterable)
_OBJECTS = (dict, collections.abc.Mapping)
_UNIONS = (Union, types.UnionType)


class ArgumentError(ValueError):
    """An argument does not fit its parameter. The message is for the model."""


@attrs.frozen
class Field:
    """A parameter of a function, or a field of a record."""

    annotation: Any
    required: bool
    description: str = ""


def schema_of(annotation: Any, enclosing: tuple[Any, ...] = ()) -> Schema:
    """The JSON schema for an annotation. One that JSON cannot express allows any value."""
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if (meant := _alias_of(annotation)) is not None:
        return {} if annotation in enclosing else schema_of(meant, (*enclosing, annotation))
    if origin is Annotated:
        notes = [note for note in members[1:] if isinstance(note, str)]
        return schema_of(members[0], enclosing) | ({"description": " ".join(notes)} if notes else {})
    if origin in _UNIONS:
        return {"anyOf": [schema_of(member, enclosing) for member in members]}
    if (choices := _choices(annotation)) is not None:
        kinds = {_SCALARS.get(type(choice)) for choice in choices}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": list(choices)}
    if origin in _ARRAYS:
        return {"type": "array", "items": schema_of(_item_type(origin, members), enclosing)}
    if origin in _OBJECTS:
        values = schema_of(members[1], enclosing) if members else {}
        return {"type": "object", "additionalProperties": values or True}
    if (fields := _record_fields(annotation)) is not None:
        is_recursive = annotation in enclosing
        return {"type": "object"} if is_recursive else object_schema(fields, (*enclosing, annotation))
    if _is_subclass(annotation, PurePath):
        return {"type": "string"}
    return {"type": _SCALARS[annotation]} if annotation in _SCALARS else {}


def object_schema(fields: dict[str, Field], enclosing: tuple[Any, ...] = ()) -> Schema:
    """The schema of an object with exactly these fields."""
    properties = {
        name: schema_of(field.annotation, enclosing)
        | ({"description": field.description} if field.description else {})
        for name, field in fields.items()
    }
    required = [name for name, field in fields.items() if field.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def convert(annotation: Any, value: Any, where: str) -> Any:
    """`value` as the annotation's type.

    Raises:
        ArgumentError: It does not fit; `where` names it in the message.
    """
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if (meant := _alias_of(annotation)) is not None:
        return convert(meant, value, where)
    if origin is Annotated:
        return convert(members[0], value, where)
    if origin in _UNIONS:
        return _convert_union(members, value, where)
    if (choices := _choices(annotation)) is not None:
        chosen = value.value if isinstance(value, enum.Enum) else value
        _expect(chosen in choices, where, "one of " + ", ".join(map(repr, choices)), value)
        return chosen if origin is Literal else annotation(chosen)
    if origin in _ARRAYS:
        _expect(isinstance(value, list | tuple | set | frozenset), where, "an array", value)
        item_type = _item_type(origin, members)
        items = [convert(item_type, item, f"{where}[{index}]") for index, item in enumerate(value)]
        return origin(items) if origin in (tuple, set, frozenset) else items
    if origin in _OBJECTS:
        _expect(isinstance(value, collections.abc.Mapping), where, "an object", value)
        return {key: convert(members[1] if members else Any, value[key], f"{where}.{key}") for key in value}
    if (fields := _record_fields(annotation)) is not None:
        if not is_typeddict(annotation) and isinstance(value, annotation):
            return value
        _expect(isinstance(value, collections.abc.Mapping), where, "an object", value)
        return annotation(**convert_fields(fields, value, f"{where}."))
    return _convert_scalar(annotation, value, where)


def convert_fields(
    fields: dict[str, Field], given: collections.abc.Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """Convert each of `given`, and raise one `ArgumentError` that lists every problem."""
    problems = [f"{prefix}{name} is not expected" for name in given if name not in fields]
    converted = {}
    for name, field in fields.items():
        if name not in given:
            problems += [f"{prefix}{name} is missing"] * field.required
            continue
        try:
            converted[name] = convert(field.annotation, given[name], prefix + name)
        except ArgumentError as error:
            # In strict mode a model sends null for an optional argument that it leaves out.
            if given[name] is not None or field.required:
                problems.append(str(error))
    if problems:
        raise ArgumentError("; ".join(problems))
    return converted


def signature_fields(function: Any) -> dict[str, Field]:
    """The named parameters of a function or class."""
    return {
        name: Field(parameter.annotation, parameter.default is parameter.empty)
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


def _convert_union(members: tuple[Any, ...], value: Any, where: str) -> Any:
    problems = []
    for member in members:
        try:
            return convert(member, value, where)
        except ArgumentError as error:
            problems.append(error)
    raise problems[0]


def _convert_scalar(annotation: Any, value: Any, where: str) -> Any:
    if _is_subclass(annotation, PurePath):
        _expect(isinstance(value, str | PurePath), where, "a string", value)
        return annotation(value)
    if annotation is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if annotation in _SCALARS:
        fits = isinstance(value, int | float if annotation is float else annotation)
        fits = fits and (annotation is bool or not isinstance(value, bool))
        _expect(fits, where, f"of type {_SCALARS[annotation]}", value)
    return value


def _expect(holds: bool, where: str, wanted: str, value: object) -> None:
    if not holds:
        raise ArgumentError(f"{where} must be {wanted}, not {value!r:.60}")


def _alias_of(annotation: Any) -> Any:
    """What a `NewType` or a `type` statement stands for, or `None`."""
    return getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)


def _choices(annotation: Any) -> tuple[Any, ...] | None:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(member.value for member in annotation) if _is_subclass(annotation, enum.Enum) else None


def _item_type(origin: Any, members: tuple[Any, ...]) -> Any:
    is_mixed = origin is tuple and len(set(members) - {...}) > 1
    return members[0] if members and not is_mixed else Any


def _record_fields(annotation: Any) -> dict[str, Field] | None:
    """The fields of a TypedDict, or of a dataclass, attrs class or pydantic model."""
    if is_typeddict(annotation):
        hints = get_type_hints(annotation, include_extras=True)
        return {
            name: _typed_dict_field(hint, name in annotation.__required_keys__)
            for name, hint in hints.items()
        }
    markers = ("__dataclass_fields__", "__attrs_attrs__", "model_fields")
    is_record = isinstance(annotation, type) and any(hasattr(annotation, marker) for marker in markers)
    return signature_fields(annotation) if is_record else None


def _typed_dict_field(hint: Any, required: bool) -> Field:
    # __required_keys__ misses these markers when annotations are strings.
    marker = getattr(get_origin(hint), "_name", None)
    if marker in ("Required", "NotRequired"):
        return Field(get_args(hint)[0], marker == "Required")
    return Field(hint, required)


def _is_subclass(annotation: Any, base: type) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, base)
