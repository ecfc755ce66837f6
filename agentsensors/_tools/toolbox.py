"""Runs plain functions as tools, and presents tools as plain functions. A mistake becomes a result.

`parameters` is imported on first use, since a hook has no functions to run.
"""

import inspect
import keyword
from collections.abc import Iterable
from functools import partial
from inspect import Parameter
from typing import Any, Literal

from agentsensors._protocol import Flow, Halt, Offload, ToolCall, ToolResult, is_async, logger
from agentsensors._tools.returns import error_result, to_result, with_exit_code
from agentsensors._tools.specs import Arguments, Function, ToolSpec, takes_any_keyword

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class FunctionTool:
    """One function, with the checks that a model's arguments must pass."""

    def __init__(self, spec: ToolSpec) -> None:
        from agentsensors._tools.parameters import Field, signature_fields

        if (function := spec.function) is None:
            raise ValueError(f"The tool {spec.name!r} has no function to bind. Give it one, or use wrap().")
        self._spec = spec
        self._function = function
        self._fields = fields = signature_fields(function)
        for name in spec.parameters.get("required", ()):
            fields[name] = Field(fields[name].annotation if name in fields else Any, required=True)
        self._is_open = takes_any_keyword(function)
        parameters = inspect.signature(function).parameters.values()
        self._positional = [one for one in parameters if one.kind is one.POSITIONAL_ONLY]

    def prepare(self, args: Arguments) -> Function | ToolResult:
        """The function with its arguments filled in, or the error to give the model."""
        from agentsensors._tools.parameters import Field, convert_fields

        fields = self._fields
        if self._is_open:
            fixed = getattr(self._function, "keywords", ())  # the host's choice, so not the model's to change
            fields = {name: Field(Any, required=False) for name in args if name not in fixed} | fields
        try:
            values = convert_fields(fields, args)
        except Exception as error:  # besides ArgumentError, whatever a record's own validators raise
            takes = ", ".join(self._spec.parameters.get("properties", ())) or "no arguments"
            text = f"Error: bad arguments for {self._spec.name}: {error}. It takes: {takes}."
            return ToolResult(text, is_error=True)
        leading = [values.pop(one.name, one.default) for one in self._positional]
        return partial(self._function, *leading, **values)


class Toolbox:
    """The innermost step of a bound pipeline."""

    def __init__(self, specs: Iterable[ToolSpec]) -> None:
        self._tools = {spec.name: FunctionTool(spec) for spec in specs}

    def __call__(self, call: ToolCall) -> Flow:
        if call.name not in self._tools:
            known = ", ".join(self._tools) or "none"
            return ToolResult(f"Error: there is no tool named {call.name!r}. Tools: {known}.", is_error=True)
        prepared = self._tools[call.name].prepare(call.args)
        if isinstance(prepared, ToolResult):
            return prepared
        try:
            return to_result((yield Offload(prepared)))
        except Halt:
            raise
        except Exception as error:
            logger.info("The tool %s raised", call.name, exc_info=True)
            return error_result(call.name, error)


def as_function(spec: ToolSpec, call: Function, acall: Function) -> Any:
    """A function with the tool's name, signature and docstring that returns the text of `call`'s result."""
    parameters = _parameters(spec)
    signature = inspect.Signature(parameters, return_annotation=str)

    def run(*args: Any, **kwargs: Any) -> str:
        return with_exit_code(call(ToolCall(spec.name, signature.bind_partial(*args).arguments | kwargs)))

    async def arun(*args: Any, **kwargs: Any) -> str:
        return with_exit_code(
            await acall(ToolCall(spec.name, signature.bind_partial(*args).arguments | kwargs))
        )

    # Not functools.wraps: a framework that followed __wrapped__ would go around the pipeline.
    function: Any = arun if spec.function and is_async(spec.function) else run
    function.__name__ = function.__qualname__ = spec.name
    function.__doc__ = spec.description
    own_doc = spec.function and inspect.getdoc(getattr(spec.function, "func", spec.function))
    if own_doc and own_doc.startswith(spec.description):
        function.__doc__ = own_doc
    function.__signature__ = signature
    hints = {one.name: one.annotation for one in parameters if one.annotation is not one.empty}
    function.__annotations__ = hints | {"return": str}
    return function


def _parameters(spec: ToolSpec) -> list[Parameter]:
    """Those of the tool's own function, or else what its schema says."""
    from agentsensors._tools.parameters import resolved_parameters

    properties = spec.parameters.get("properties", {})
    if spec.function and not takes_any_keyword(spec.function):
        return [one for one in resolved_parameters(spec.function) if one.name in properties]
    required = []
    optional = []
    for name, schema in properties.items():
        if name.isidentifier() and not keyword.iskeyword(name):
            kind: Any = _TYPES.get(str(schema.get("type")), Any)
            if schema.get("enum"):
                kind = Literal[tuple(schema["enum"])]
            parameter = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
            if name in spec.parameters.get("required", ()):
                required.append(parameter)
            else:
                optional.append(parameter.replace(default=None, annotation=kind | None))
    return required + optional
