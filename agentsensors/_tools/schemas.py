"""Describes a function's parameters to the model: annotations as JSON schema, and its docstring's words."""

import inspect
import re
from typing import Annotated, Any, get_args, get_origin

from agentsensors._tools.fields import (
    ARRAYS,
    OBJECTS,
    SCALARS,
    UNIONS,
    Field,
    alias_of,
    bounds_of,
    choices_of,
    is_pydantic_field,
    notes_of,
    positions_of,
    record_fields,
    text_form_of,
)

Schema = dict[str, Any]
_SECTION = re.compile(
    r"^(?:(?P<google>Args|Arguments|Parameters|Returns|Raises|Yields):[ \t]*$"
    r"|(?P<numpy>Parameters|Returns|Raises|Yields)\n-{3,}$"
    r"|(?=:(?:param|type|returns?|rtype|raises?)\b))",
    re.MULTILINE,
)
_SPHINX = re.compile(r":param (?:[^:\n]* )?(\w+):(.*)", re.DOTALL)
_GOOGLE = re.compile(r"^(\w+) *(?:\(.*\))?:(.*(?:\n[ \t].*)*)", re.MULTILINE)
_NUMPY = re.compile(r"^(\w+)(?: *:.*)?((?:\n[ \t].*)+)", re.MULTILINE)


def object_schema(fields: dict[str, Field], enclosing: tuple[Any, ...] = ()) -> Schema:
    """The schema of an object with exactly these fields.

    Args:
        fields: The fields, by name.
        enclosing: The records and aliases being described further out, so that recursion can stop.
    """
    properties = {
        name: _schema(field.annotation, enclosing) | _described(field.description)
        for name, field in fields.items()
    }
    required = [name for name, field in fields.items() if field.required]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _schema(annotation: Any, enclosing: tuple[Any, ...]) -> Schema:
    """An annotation that JSON cannot express allows any value."""
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if (meant := alias_of(annotation)) is not None:
        if annotation in enclosing:
            return {}
        return _schema(meant, (*enclosing, annotation))
    if origin is Annotated:
        return _annotated(_schema(members[0], enclosing), annotation)
    if origin in UNIONS:
        return {"anyOf": [_schema(member, enclosing) for member in members]}
    if (choices := choices_of(annotation)) is not None:
        kinds = {SCALARS.get(type(choice)) for choice in choices}
        shared = kinds.pop() if len(kinds) == 1 else None
        return ({"type": shared} if shared else {}) | {"enum": list(choices)}
    if (positions := positions_of(annotation)) is not None:
        return _tuple([_schema(member, enclosing) for member in positions])
    if origin in ARRAYS:
        return {"type": "array", "items": _schema(members[0], enclosing) if members else {}}
    if origin in OBJECTS:
        values = _schema(members[1], enclosing) if members else {}
        return {"type": "object", "additionalProperties": values or True}
    if (fields := record_fields(annotation)) is not None:
        return _record(annotation, fields, enclosing)
    if form := text_form_of(annotation):
        return {"type": "string"} | ({"format": form.format} if form.format else {})
    if annotation in SCALARS:
        return {"type": SCALARS[annotation]}
    return {}


def _record(annotation: Any, fields: dict[str, Field], enclosing: tuple[Any, ...]) -> Schema:
    if annotation in enclosing:  # it holds itself
        return {"type": "object"}
    return object_schema(fields, (*enclosing, annotation))


def _tuple(positions: list[Schema]) -> Schema:
    # `items` is preferred where it says the same, because OpenAI's strict mode lacks `prefixItems`.
    is_uniform = all(one == positions[0] for one in positions)
    items = {"items": positions[0]} if is_uniform else {"prefixItems": positions}
    return {"type": "array", **items, "minItems": len(positions), "maxItems": len(positions)}


def _annotated(schema: Schema, annotation: Any) -> Schema:
    # The bounds of `int | None` belong to the number.
    for shape in schema.get("anyOf", [schema]):
        for bound, limit in bounds_of(annotation):
            keyword = bound.keywords.get(shape.get("type"))
            if keyword and type(limit) in SCALARS:
                shape[keyword] = limit
    texts = [note.description if is_pydantic_field(note) else note for note in notes_of(annotation)]
    return schema | _described(" ".join(text for text in texts if isinstance(text, str)))


def _described(description: str) -> Schema:
    if description:
        return {"description": description}
    return {}


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The text before the first section, and what the docstring says of each parameter."""
    sections = list(_SECTION.finditer(docstring))
    starts = [*(section.start() for section in sections), len(docstring)]
    described: list[tuple[str, str]] = []
    for section, end in zip(sections, starts[1:], strict=True):
        body = docstring[section.end() : end]
        if section["google"] in ("Args", "Arguments", "Parameters"):
            described += _GOOGLE.findall(inspect.cleandoc(body))
        elif section["numpy"] == "Parameters":
            described += _NUMPY.findall(body)
        elif found := _SPHINX.match(body):
            described.append((found[1], found[2]))
    return docstring[: starts[0]].strip(), {name: " ".join(text.split()) for name, text in described}
