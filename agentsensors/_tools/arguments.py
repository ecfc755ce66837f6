"""Checks a model's JSON arguments against annotations, and makes Python values of them."""

import collections.abc
import enum
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args, get_origin

from typing_extensions import is_typeddict

from agentsensors._tools.fields import (
    ARRAYS,
    OBJECTS,
    SCALARS,
    UNIONS,
    Field,
    TextForm,
    alias_of,
    bounds_of,
    choices_of,
    positions_of,
    record_fields,
    text_form_of,
)

_COLLECTIONS = {tuple: tuple, set: set, frozenset: frozenset, collections.abc.Set: set}


class ArgumentError(ValueError):
    """An argument does not fit its parameter. The message is for the model."""


def convert_fields(fields: dict[str, Field], given: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each of `given` as its field's type.

    Raises:
        ArgumentError: Some do not fit. It lists every problem, so that one more turn can mend them all.
    """
    problems = [f"{prefix}{name} is not expected" for name in given if name not in fields]
    converted = {}
    for name, field in fields.items():
        if name in given:
            try:
                converted[name] = convert(field.annotation, given[name], prefix + name)
            except ArgumentError as error:
                # In strict mode a model sends null for an optional argument that it leaves out.
                if given[name] is not None or field.required:
                    problems.append(str(error))
        elif field.required:
            problems.append(f"{prefix}{name} is missing")
        if name not in converted and field.make_default:
            converted[name] = field.make_default()
    if problems:
        raise ArgumentError("; ".join(problems))
    return converted


def convert(annotation: Any, value: Any, where: str) -> Any:
    """`value` as the annotation's type. `where` names it in an `ArgumentError`."""
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if (meant := alias_of(annotation)) is not None:
        return convert(meant, value, where)
    if origin is Annotated:
        return _within_bounds(annotation, convert(members[0], value, where), where)
    if origin in UNIONS:
        return _union(members, value, where)
    if (choices := choices_of(annotation)) is not None:
        chosen = value.value if isinstance(value, enum.Enum) else value
        _expect(chosen in choices, where, "one of " + ", ".join(map(repr, choices)), value)
        if origin is Literal:
            return members[choices.index(chosen)]
        return annotation(chosen)
    if origin in ARRAYS:
        return _array(annotation, value, where)
    if origin in OBJECTS:
        _expect(isinstance(value, Mapping), where, "an object", value)
        keys, values = members or (Any, Any)
        return {_key(keys, key, where): convert(values, value[key], f"{where}.{key}") for key in value}
    if (fields := record_fields(annotation)) is not None:
        return _record(annotation, fields, value, where)
    if form := text_form_of(annotation):
        if isinstance(value, annotation):
            return value
        return _from_text(form, value, where)
    return _scalar(annotation, value, where)


def _within_bounds(annotation: Any, value: Any, where: str) -> Any:
    for bound, limit in bounds_of(annotation):
        with suppress(TypeError):  # a bound on `int | None` says nothing of None
            _expect(bound.holds(value, limit), where, bound.wording.format(limit), value)
    return value


def _union(members: tuple[Any, ...], value: Any, where: str) -> Any:
    problems = []
    for member in members:
        try:
            return convert(member, value, where)
        except ArgumentError as error:
            problems.append(error)
    raise problems[0]


def _array(annotation: Any, value: Any, where: str) -> Any:
    _expect(isinstance(value, list | tuple | set | frozenset), where, "an array", value)
    types = positions_of(annotation) or (get_args(annotation)[:1] or (Any,)) * len(value)
    _expect(len(value) == len(types), where, f"an array of length {len(types)}", value)
    items = [convert(types[index], item, f"{where}[{index}]") for index, item in enumerate(value)]
    return _COLLECTIONS.get(get_origin(annotation) or annotation, list)(items)


def _key(annotation: Any, key: Any, where: str) -> Any:
    # JSON has only strings for keys, so those of a `dict[int, str]` arrive as digits.
    if annotation in (int, float) and isinstance(key, str):
        return _from_text(TextForm(annotation, "1"), key, f"a key of {where}")
    return convert(annotation, key, f"a key of {where}")


def _record(annotation: Any, fields: dict[str, Field], value: Any, where: str) -> Any:
    if not is_typeddict(annotation) and isinstance(value, annotation):
        return value
    if issubclass(annotation, tuple) and isinstance(value, list | tuple) and len(value) <= len(fields):
        value = dict(zip(fields, value, strict=False))  # JSON writes a NamedTuple as an array
    _expect(isinstance(value, Mapping), where, "an object", value)
    return annotation(**convert_fields(fields, value, f"{where}."))


def _from_text(form: TextForm, value: Any, where: str) -> Any:
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, str) or (form.takes_numbers and type(value) in (int, float)):
            return form.parse(str(value))
    raise _misfit(where, f"a string such as {form.example!r}", value)


def _scalar(annotation: Any, value: Any, where: str) -> Any:
    if annotation is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if annotation in SCALARS:
        fits = isinstance(value, int | float if annotation is float else annotation)
        fits = fits and (annotation is bool or not isinstance(value, bool))  # to Python, True is an int
        _expect(fits, where, f"of type {SCALARS[annotation]}", value)
    return value


def _expect(holds: object, where: str, wanted: str, value: object) -> None:
    if not holds:
        raise _misfit(where, wanted, value)


def _misfit(where: str, wanted: str, value: object) -> ArgumentError:
    return ArgumentError(f"{where} must be {wanted}, not {value!r:.60}")
