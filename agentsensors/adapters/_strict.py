"""Converts JSON schemas to the subset that OpenAI's strict mode takes, and arguments back."""

from collections.abc import Mapping
from typing import Any

from agentsensors._tools.annotations import Schema

_UNSUPPORTED = frozenset(
    ("allOf", "oneOf", "not", "if", "patternProperties", "propertyNames", "dependentRequired", "prefixItems")
) | {"dependentSchemas", "uniqueItems", "contains", "minProperties", "maxProperties"}


class _Inexpressible(Exception):
    """The schema allows values that no strict schema does."""


def strict_schema(schema: Schema) -> Schema | None:
    """`schema` with every object closed and optional properties nullable, or `None` if that loses values."""
    try:
        return _strict(schema) if schema.get("type") == "object" and "anyOf" not in schema else None
    except _Inexpressible:
        return None


def without_placeholders(value: Any, schema: Schema, root: Schema | None = None) -> Any:
    """`value` without the nulls that strict mode makes a model send for what it leaves out."""
    root = root or schema
    shapes = _shapes(schema, root)
    if isinstance(value, list):
        items = next((shape["items"] for shape in shapes if isinstance(shape.get("items"), Mapping)), None)
        return [without_placeholders(item, items, root) for item in value] if items else value
    if not isinstance(value, dict):
        return value
    shape = next((shape for shape in shapes if value.keys() <= shape.get("properties", {}).keys()), None)
    if shape is None:
        return value
    return {
        name: without_placeholders(item, shape["properties"][name], root)
        for name, item in value.items()
        if item is not None or name in shape.get("required", ()) or _is_nullable(shape["properties"][name])
    }


def _strict(schema: Any) -> Schema:
    if not isinstance(schema, Mapping) or _UNSUPPORTED & schema.keys():
        raise _Inexpressible
    if not schema.keys() & {"type", "anyOf", "enum", "$ref"}:
        raise _Inexpressible
    if "$ref" in schema:  # strict mode allows nothing beside a reference
        return {"$ref": schema["$ref"]}
    strict = {key: value for key, value in schema.items() if key != "default"}
    for key in schema.keys() & {"$defs", "definitions"}:
        strict[key] = {name: _strict(one) for name, one in schema[key].items()}
    if "anyOf" in schema:
        strict["anyOf"] = [_strict(one) for one in schema["anyOf"]]
    if _has_type(schema, "array"):
        strict["items"] = _strict(schema.get("items"))
    return strict | _closed(schema) if _has_type(schema, "object") else strict


def _closed(schema: Mapping[str, Any]) -> Schema:
    if schema.get("additionalProperties", "properties" not in schema) is not False:
        raise _Inexpressible
    required = schema.get("required", ())
    properties = {
        name: _strict(one) if name in required or _is_nullable(one) else _or_null(_strict(one))
        for name, one in schema.get("properties", {}).items()
    }
    return {"properties": properties, "required": list(properties), "additionalProperties": False}


def _or_null(schema: Schema) -> Schema:
    described = {"description": schema.pop("description")} if "description" in schema else {}
    return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}], **described}


def _shapes(schema: Any, root: Schema) -> list[Schema]:
    """The alternatives of a schema, with references to the root's definitions followed."""
    shapes = []
    for shape in schema.get("anyOf", [schema]) if isinstance(schema, Mapping) else ():
        if isinstance(shape, dict) and "$ref" in shape:
            section, _, name = str(shape["$ref"]).removeprefix("#/").partition("/")
            shape = root if section == "#" else root.get(section, {}).get(name)
        if isinstance(shape, dict):
            shapes.append(shape)
    return shapes


def _is_nullable(schema: Any) -> bool:
    return not schema or schema is True or any(_has_type(one, "null") for one in _shapes(schema, {}))


def _has_type(schema: Mapping[str, Any], name: str) -> bool:
    kinds = schema.get("type")
    return kinds == name or (isinstance(kinds, list) and name in kinds)
