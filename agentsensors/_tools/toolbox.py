"""Runs plain functions as tools, turning every mistake into a result that the model can act on."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from agentsensors._protocol import Flow, Halt, Offload, ToolCall, ToolResult
from agentsensors._tools.returns import error_result, to_result
from agentsensors._tools.specs import ToolSpec, takes_any_keyword

logger = logging.getLogger("agentsensors")


class FunctionTool:
    """One function, with the checks that a model's arguments must pass."""

    def __init__(self, spec: ToolSpec) -> None:
        from agentsensors._tools.fields import Field, signature_fields

        if spec.function is None:
            raise ValueError(f"The tool {spec.name!r} has no function to bind. Give it one, or use wrap().")
        self._spec = spec
        self._function = spec.function
        self._fixed = frozenset(getattr(spec.function, "keywords", ()))
        fields = signature_fields(spec.function)
        self._fields = {name: field for name, field in fields.items() if name not in self._fixed}
        for name in spec.parameters.get("required", ()):
            self._fields[name] = Field(fields[name].annotation if name in fields else Any, required=True)
        self._open = takes_any_keyword(spec.function)
        parameters = inspect.signature(spec.function).parameters.values()
        self._positional = [one for one in parameters if one.kind is one.POSITIONAL_ONLY]

    def prepare(self, args: Mapping[str, Any]) -> Callable[[], Any] | ToolResult:
        """The function with its arguments filled in, or the error to give the model."""
        from agentsensors._tools.arguments import convert_fields
        from agentsensors._tools.fields import Field

        fields = self._fields
        if self._open:
            fields = {name: Field(Any, required=False) for name in args if name not in self._fixed} | fields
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
        tool = self._tools.get(call.name)
        if tool is None:
            known = ", ".join(self._tools) or "none"
            return ToolResult(f"Error: there is no tool named {call.name!r}. Tools: {known}.", is_error=True)
        prepared = tool.prepare(call.args)
        if isinstance(prepared, ToolResult):
            return prepared
        try:
            return to_result((yield Offload(prepared)))
        except Halt:
            raise
        except Exception as error:
            logger.info("The tool %s raised", call.name, exc_info=True)
            return error_result(call.name, error)
