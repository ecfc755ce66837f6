"""Wraps a function tool, keeping its approval rule, its failure messages and its kinds of output."""

import copy
import json
import re
from collections.abc import Awaitable, Mapping
from typing import Any
from weakref import WeakSet

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolOutputFileContent,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolOutputImage,
    ToolOutputText,
)
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from agentsensors import Halt, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._hosting import Relay, unanswered
from agentsensors.adapters._strict import strict_schema
from agentsensors.adapters._wire import field, parse_arguments, unflagged_text
from agentsensors.adapters.openai_agents._hooks import Hooks
from agentsensors.adapters.openai_agents._state import Conversations
from agentsensors.hosting import to_result

# The lines that a sandbox's shell tools put before the output of a command that has ended.
_SHELL_HEADER = re.compile(
    r"Chunk ID: \w+\nWall time: .*\nProcess exited with code (-?\d+)\n"
    r"(?:Original token count: \d+\n)?Output:\n"
)


class _Failure(str):
    """The text that the SDK made of a tool's exception."""


def spec_of(tool: FunctionTool) -> ToolSpec:
    hints = field(tool, "_mcp_annotations")  # the SDK keeps an MCP tool's annotations nowhere else
    return ToolSpec(tool.name, tool.description, read_only=field(hints, "read_only_hint") is True)


def added_tool(spec: ToolSpec) -> FunctionTool:
    """One of the pipeline's own tools. Once it is wrapped, a middleware answers it."""

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        return unanswered()

    is_strict = strict_schema(spec.parameters) is not None
    return FunctionTool(spec.name, spec.description, spec.parameters, invoke, strict_json_schema=is_strict)


def wrap_function(conversations: Conversations, tool: FunctionTool) -> FunctionTool:
    """A copy of the tool whose calls go through the run's conversation."""
    inner = _marking_failures(tool)
    rewritten: WeakSet[ToolContext[Any]] = WeakSet()

    # The SDK reads this annotation: for a RunContextWrapper it would pass a context without the call.
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        if not isinstance(context.agent, Agent) or not isinstance(context.agent.hooks, Hooks):
            raise TypeError("The agent has lost the hooks that wrap_agent gave it. Call wrap_agent last.")

        def run(args: Mapping[str, Any]) -> Awaitable[Any]:
            is_same = args == parse_arguments(arguments)
            return inner.on_invoke_tool(context, arguments if is_same else json.dumps(dict(args)))

        with conversations.open(context) as dispatch:
            if (spec := spec_of(tool)).read_only:
                dispatch.tools_for([spec])  # which is how a conversation learns of a tool
            turn = conversations.turn(dispatch, context)
            call = ToolCall(tool.name, parse_arguments(arguments), id=context.tool_call_id, turn=turn)
            relay = Relay(dispatch, call, _read, (AgentsException,))
            output = _output(relay, await relay.arun(run))
        if isinstance(output, str) and output is not relay.native:
            rewritten.add(context)
        return output

    def as_text(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        # Nothing but a guardrail may answer with text for a tool that has an output type.
        if data.context in rewritten:
            return ToolGuardrailFunctionOutput.reject_content(data.output)
        return ToolGuardrailFunctionOutput.allow()

    async def needs_approval(wrapper: RunContextWrapper[Any], args: dict[str, Any], call_id: str) -> bool:
        # The SDK pauses a call whose defaults the policy cannot see, but only for a tool that it built.
        decision = await evaluate_function_tool_approval(tool, wrapper, json.dumps(args), call_id)
        return decision.outcome != "invoke"

    wrapped = copy.copy(tool)
    wrapped.on_invoke_tool = invoke
    if callable(tool.needs_approval):
        wrapped.needs_approval = needs_approval
    if tool.output_json_schema is not None:
        wrapped.tool_output_guardrails = [*(tool.tool_output_guardrails or ()), ToolOutputGuardrail(as_text)]
    return wrapped


def _marking_failures(tool: FunctionTool) -> FunctionTool:
    """A copy of the tool whose failures can be told from its output."""

    async def mark(context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, Halt):
            return None
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        return _Failure(text) if isinstance(text, str) else text

    return set_function_tool_failure_error_function(copy.copy(tool), mark)


def _read(native: Any) -> ToolResult:
    if isinstance(native, _Failure):
        return ToolResult(str(native), is_error=True, value=native)
    if isinstance(native, str) and (header := _SHELL_HEADER.match(native)):
        return ToolResult(native[header.end() :], exit_code=int(header[1]), value=native)
    if parts := _parts(native):
        return ToolResult("\n".join(filter(None, map(_text, parts))), value=native)
    return to_result(native)


def _output(relay: Relay, result: ToolResult) -> Any:
    text = unflagged_text(result)
    shows_exit_code = isinstance(relay.native, str) and _SHELL_HEADER.match(relay.native)
    if relay.is_untouched(result, result.text if shows_exit_code else text):
        return str(relay.native) if isinstance(relay.native, _Failure) else relay.native
    media = [] if result.value is None else [part for part in _parts(relay.native) if _text(part) is None]
    return [ToolOutputText(text=text), *media] if media else text


def _parts(native: Any) -> list[Any]:
    """The text, image and file parts of an output, if it consists of such."""
    parts = list(native) if isinstance(native, list | tuple) else [native]
    return parts if all(_text(part) is not None or _is_media(part) for part in parts) else []


def _text(part: Any) -> str | None:
    match part:
        case ToolOutputText(text=text) | {"type": "text", "text": str(text)}:
            return text
    return None


def _is_media(part: Any) -> bool:
    if isinstance(part, dict) and part.get("type") in ("image", "file"):
        return bool(part.keys() & {"image_url", "file_id", "file_data", "file_url"})
    return isinstance(part, ToolOutputImage | ToolOutputFileContent)
