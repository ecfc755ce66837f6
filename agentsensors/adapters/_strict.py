"""Converts JSON schemas to the subset that OpenAI's strict mode takes, and arguments back.

The API refuses a whole request if one tool claims strict mode wrongly, while a tool that does not claim it
merely goes unenforced. So only what is known to be taken counts as strict.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

Schema = dict[str, Any]

# The keywords and limits that OpenAI documents for structured outputs.
_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs", "definitions"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems", "pattern", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
# These limit no value, so they can be left out.
_REMARKS = {"default", "examples", "deprecated", "readOnly", "writeOnly", "$schema", "$comment"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
# The root, or one of its definitions. Strict mode follows no other pointer.
_REFERENCE = re.compile(r"#(?:/(?:\$defs|definitions)/[^/]+)?")

_MAX_DEPTH = 10
# The lowest of OpenAI's limits on size, which are those on enums, stand for them all.
_MAX_VALUES = 1000
_MAX_CHARACTERS = 15_000


class _Inexpressible(Exception):
    """The schema allows other values than any strict schema does."""


def strict_schema(schema: Schema) -> Schema | None:
    """`schema` with every object closed and optional properties nullable, or `None` if none is strict."""
    if schema.get("type") != "object" or "anyOf" in schema:
        return None
    try:
        strict = _strict(schema, depth=0)
    except _Inexpressible:
        return None
    text = json.dumps(strict)  # in which commas part the properties and the values of an enum
    return strict if len(text) <= _MAX_CHARACTERS and text.count(",") < _MAX_VALUES else None


def without_placeholders(value: Any, schema: Schema, root: Schema | None = None) -> Any:
    """`value` without the nulls that strict mode makes a model send for what it leaves out."""
    root = root or schema
    shapes = _shapes(schema, root)
    if isinstance(value, list):
        items: Any = next((shape["items"] for shape in shapes if shape.get("items")), {})
        return [without_placeholders(item, items, root) for item in value]
    for shape in shapes:
        properties = shape.get("properties", {})
        if isinstance(value, dict) and value.keys() <= properties.keys():
            return {
                name: without_placeholders(item, properties[name], root)
                for name, item in value.items()
                if item is not None or name in shape.get("required", ()) or _is_nullable(properties[name])
            }
    return value


def _strict(schema: Any, depth: int) -> Schema:
    """`depth` is the number of objects around `schema`."""
    if not _is_supported(schema):
        raise _Inexpressible
    strict = {key: value for key, value in schema.items() if key not in _REMARKS}
    if "$ref" in strict:
        # Nothing may stand beside a reference, but a description may stand beside a choice of one.
        reference = {"$ref": strict["$ref"]}
        description = strict.get("description")
        return {"anyOf": [reference], "description": description} if description else reference
    for key in schema.keys() & {"$defs", "definitions"}:
        strict[key] = {name: _strict(one, depth=0) for name, one in schema[key].items()}
    if "anyOf" in schema:
        strict["anyOf"] = [_strict(one, depth) for one in schema["anyOf"]]
    if "array" in schema_types(schema):
        strict["items"] = _strict(schema.get("items"), depth)
    if "object" in schema_types(schema):
        strict |= _closed(schema, depth + 1)
    return strict


def _is_supported(schema: Any) -> bool:
    """Whether strict mode takes a schema's own keywords, whatever is nested in them."""
    return (
        isinstance(schema, Mapping)
        and schema.keys() <= _KEYWORDS | _REMARKS
        and bool(schema.keys() & {"type", "anyOf", "enum", "$ref"})
        and ("format" not in schema or schema["format"] in _FORMATS)
        and not _LOOKAROUND.search(str(schema.get("pattern", "")))
        and bool(_REFERENCE.fullmatch(str(schema.get("$ref", "#"))))
    )


def _closed(schema: Schema, depth: int) -> Schema:
    given = schema.get("properties", {})
    required = schema.get("required", ())
    is_open = schema.get("additionalProperties", "properties" not in schema) is not False
    if is_open or depth > _MAX_DEPTH or any(name not in given for name in required):
        raise _Inexpressible
    properties = {}
    for name, one in given.items():
        properties[name] = strict = _strict(one, depth)
        if name not in required and not _is_nullable(one):
            properties[name] = {"anyOf": [*strict.get("anyOf", [strict]), {"type": "null"}]}
            if description := strict.pop("description", None):
                properties[name]["description"] = description
    return {"properties": properties, "required": list(properties), "additionalProperties": False}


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
    return not schema or schema is True or any("null" in schema_types(one) for one in _shapes(schema, {}))


def schema_types(schema: Schema) -> list[str]:
    """The names under a schema's `type`, which may be one or a list."""
    kinds = schema.get("type") or []
    return [kinds] if isinstance(kinds, str) else kinds
