"""Describes a tool to the model."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import attrs

Json: TypeAlias = dict[str, Any]
Arguments: TypeAlias = Mapping[str, Any]
Function: TypeAlias = Callable[..., Any]


@attrs.frozen
class ToolSpec:
    """A tool as the model is told of it.

    Attributes:
        name: What the model calls it.
        description: What it does.
        parameters: The JSON schema of its arguments.
        function: The function behind it, which `Pipeline.bind` needs.
        read_only: Whether the tool declares that it changes nothing, as MCP's `readOnlyHint` does.
            False says nothing either way. The model is not told of it.
    """

    name: str
    description: str = ""
    parameters: Json = attrs.field(factory=lambda: {"type": "object", "properties": {}}, hash=False)
    function: Function | None = attrs.field(default=None, kw_only=True, eq=False, repr=False)
    read_only: bool = attrs.field(default=False, kw_only=True)

    @classmethod
    def from_function(
        cls,
        function: Function,
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Arguments | None = None,
        read_only: bool = False,
    ) -> Self:
        """Derive from a function's name, docstring and signature whatever is not given.

        Raises:
            ValueError: The function has no name of its own and none is given.
        """
        from agentsensors._tools.parameters import object_schema, signature_fields, split_docstring

        named = getattr(function, "func", function)  # a functools.partial
        name = name or getattr(named, "__name__", "")
        if not name or name == "<lambda>":
            raise ValueError(f"{function!r} has no name; pass ToolSpec.from_function(function, name=...).")
        summary, described = split_docstring(inspect.getdoc(named) or "")
        if parameters is None:
            parameters = object_schema(signature_fields(function), described)
            parameters["additionalProperties"] = takes_any_keyword(function)
        description = summary if description is None else description
        return cls(name, description, dict(parameters), function=function, read_only=read_only)


ToolLike: TypeAlias = ToolSpec | Function | Arguments


def takes_any_keyword(function: Function) -> bool:
    return any(one.kind is one.VAR_KEYWORD for one in inspect.signature(function).parameters.values())


def to_specs(tools: Iterable[ToolLike] | Mapping[str, Function]) -> tuple[ToolSpec, ...]:
    """Specs for functions, functions by name, specs, or specs as OpenAI, Anthropic or MCP spell them."""
    if not isinstance(tools, Iterable):
        raise TypeError(f"Tools are given as a list, not as {tools!r:.80}.")
    if isinstance(tools, Mapping):
        return tuple(ToolSpec.from_function(function, name=name) for name, function in tools.items())
    return tuple(_to_spec(tool) for tool in tools)


def _to_spec(tool: ToolLike) -> ToolSpec:
    if isinstance(tool, ToolSpec):
        return tool
    if callable(tool):
        return ToolSpec.from_function(tool)
    fields = tool.get("function", tool) if isinstance(tool, Mapping) else {}
    if "name" not in fields:
        raise TypeError(f"A tool must be a function, a ToolSpec or a mapping with a name, not {tool!r:.80}.")
    schemas = [fields[key] for key in ("parameters", "input_schema", "inputSchema") if fields.get(key)]
    # MCP's JSON has the first spelling, and its SDK's model_dump() the second.
    hints = fields.get("annotations") or {}
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint")) is True
    return ToolSpec(fields["name"], fields.get("description") or "", *schemas[:1], read_only=read_only)
