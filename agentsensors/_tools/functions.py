"""Presents a tool as a plain function, for frameworks that take functions."""

import inspect
import keyword
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from agentsensors._protocol import ToolCall, ToolResult, is_async
from agentsensors._tools.fields import resolved_signature
from agentsensors._tools.returns import with_exit_code
from agentsensors._tools.specs import ToolSpec, takes_any_keyword

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


def as_function(
    spec: ToolSpec, call: Callable[[ToolCall], ToolResult], acall: Callable[[ToolCall], Awaitable[ToolResult]]
) -> Callable[..., Any]:
    """A function with the tool's name, signature and docstring that returns the result's text."""
    signature = _signature(spec).replace(return_annotation=str)

    def to_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall:
        return ToolCall(spec.name, {**signature.bind_partial(*args).arguments, **kwargs})

    def run(*args: Any, **kwargs: Any) -> str:
        return with_exit_code(call(to_call(args, kwargs)))

    async def arun(*args: Any, **kwargs: Any) -> str:
        return with_exit_code(await acall(to_call(args, kwargs)))

    # Not functools.wraps: a framework that followed __wrapped__ would go around the pipeline.
    function: Any = arun if spec.function and is_async(spec.function) else run
    function.__name__ = function.__qualname__ = spec.name
    function.__doc__ = spec.description
    own_doc = spec.function and inspect.getdoc(getattr(spec.function, "func", spec.function))
    if own_doc and own_doc.startswith(spec.description):
        function.__doc__ = own_doc
    function.__signature__ = signature
    function.__annotations__ = {
        name: one.annotation for name, one in signature.parameters.items() if one.annotation is not one.empty
    } | {"return": str}
    return function  # type: ignore[no-any-return]


def _signature(spec: ToolSpec) -> inspect.Signature:
    properties = spec.parameters.get("properties", {})
    if spec.function and not takes_any_keyword(spec.function):
        own = resolved_signature(spec.function).parameters
        return inspect.Signature([one for name, one in own.items() if name in properties])
    required = spec.parameters.get("required", ())
    names = [name for name in properties if name.isidentifier() and not keyword.iskeyword(name)]
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=inspect.Parameter.empty if name in required else None,
            annotation=_annotation(properties[name], name in required),
        )
        for name in sorted(names, key=lambda name: name not in required)
    ]
    return inspect.Signature(parameters)


def _annotation(schema: Mapping[str, Any], required: bool) -> Any:
    annotation: Any = _TYPES.get(str(schema.get("type")), Any)
    if schema.get("enum"):
        annotation = Literal[tuple(schema["enum"])]
    return annotation if required else annotation | None
