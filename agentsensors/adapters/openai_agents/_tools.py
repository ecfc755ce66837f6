"""Wraps each kind of tool, keeping its approval rule, its failure messages and its kinds of output."""

import copy
import json
import re
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakSet

import attrs
from agents import (
    Agent,
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    RunContextWrapper,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
    Tool,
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
from agentsensors.adapters._wire import field, flagged_text, parse_arguments, unflagged_text
from agentsensors.adapters.openai_agents._run import Conversations, Hooks
from agentsensors.hosting import to_result

# An attribute of a wrapped tool, which its copies inherit: the conversations that its calls go through.
_WRAPPED_FOR = "_agentsensors_wrapped_for"
_PATCH_VERBS = {"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}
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


def wrap_tool(conversations: Conversations, tool: Tool) -> Tool:
    """A copy of the tool whose calls go through the run's conversation, if this process runs it."""
    already = getattr(tool, _WRAPPED_FOR, ())
    wrapped: Tool
    match tool:
        case _ if conversations in already:
            return tool
        case FunctionTool():
            wrapped = _wrap_function(conversations, tool)
        case CustomTool():
            wrapped = _wrap_custom(conversations, tool)
        case ShellTool() if tool.executor is not None:
            wrapped = _wrap_shell(conversations, tool)
        case ApplyPatchTool():
            wrapped = _wrap_apply_patch(conversations, tool)
        case _:
            return tool
    setattr(wrapped, _WRAPPED_FOR, (*already, conversations))
    return wrapped


def _wrap_function(conversations: Conversations, tool: FunctionTool) -> FunctionTool:
    inner = _marking_failures(tool)
    rewritten: WeakSet[ToolContext[Any]] = WeakSet()

    # The SDK reads this annotation: for a RunContextWrapper it would pass a context without the call.
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        if not isinstance(context.agent, Agent) or not isinstance(context.agent.hooks, Hooks):
            raise TypeError("The agent has lost the hooks that wrap_agent gave it. Call wrap_agent last.")

        def run(args: Mapping[str, Any]) -> Awaitable[Any]:
            if args == parse_arguments(arguments):
                return inner.on_invoke_tool(context, arguments)
            return inner.on_invoke_tool(context, json.dumps(dict(args)))

        if (spec := spec_of(tool)).read_only:
            with conversations.open(context) as dispatch:
                dispatch.tools_for([spec])  # which is how a conversation learns of a tool
        call = ToolCall(tool.name, parse_arguments(arguments), id=context.tool_call_id)
        relay, result = await conversations.relay(context, call, _read, run)
        output = _output(relay, result)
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
    media = [part for part in _parts(relay.native) if _text(part) is None]
    if media and result.value is not None:
        return [ToolOutputText(text=text), *media]
    return text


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


def _wrap_custom(conversations: Conversations, tool: CustomTool) -> CustomTool:
    """A tool that takes free text, such as a sandbox's `apply_patch`. The text is the argument `input`."""

    async def invoke(context: Any, text: str) -> Any:
        call = ToolCall(tool.name, {"input": text}, id=context.tool_call_id)
        relay, result = await conversations.relay(
            context, call, to_result, lambda args: tool.on_invoke_tool(context, args["input"])
        )
        if relay.is_untouched(result, unflagged_text(result)):
            return relay.native
        return unflagged_text(result)

    wrapped = copy.copy(tool)
    wrapped.on_invoke_tool = invoke
    return wrapped


def _wrap_shell(conversations: Conversations, tool: ShellTool) -> ShellTool:
    """A local shell. Each command of a request is a call of its own, since each has its own exit code."""

    async def run_one(request: ShellCommandRequest, command: str) -> list[ShellCommandOutput]:
        def execute(args: Mapping[str, Any]) -> Any:
            assert tool.executor is not None
            action = replace(request.data.action, commands=[args["command"]])
            return tool.executor(replace(request, data=replace(request.data, action=action)))

        call = ToolCall("shell", {"command": command}, id=request.data.call_id)
        relay, result = await conversations.relay(request.ctx_wrapper, call, _read_shell, execute)
        if isinstance(relay.native, ShellResult) and relay.is_untouched(result, result.text):
            return relay.native.output
        outcome = ShellCallOutcome("exit", result.exit_code or int(result.is_error))
        return [ShellCommandOutput(flagged_text(result), outcome=outcome, command=command)]

    async def executor(request: ShellCommandRequest) -> ShellResult:
        commands = request.data.action.commands
        return ShellResult([output for command in commands for output in await run_one(request, command)])

    wrapped = copy.copy(tool)
    wrapped.executor = executor
    return wrapped


def _wrap_apply_patch(conversations: Conversations, tool: ApplyPatchTool) -> ApplyPatchTool:
    """The patch tool. Each operation is shown to the pipeline as the patch that it stands for."""
    wrapped = copy.copy(tool)
    wrapped.editor = _Editor(conversations, tool.editor)
    return wrapped


@attrs.frozen
class _Editor:
    conversations: Conversations
    editor: Any

    async def _apply(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        call = ToolCall("apply_patch", {"input": _as_patch(operation)}, id=field(operation, "call_id"))

        def edit(args: Mapping[str, Any]) -> Any:
            if args != call.args:
                raise ValueError("A middleware cannot change the patch of an ApplyPatchTool.")
            return getattr(self.editor, operation.type)(operation)

        assert operation.ctx_wrapper is not None, "the SDK gives every operation its run's context"
        _, result = await self.conversations.relay(operation.ctx_wrapper, call, _read_patch, edit)
        return ApplyPatchResult(
            status="failed" if result.is_error else "completed", output=flagged_text(result)
        )

    create_file = update_file = delete_file = _apply


def _read_shell(native: Any) -> ToolResult:
    if not isinstance(native, ShellResult):
        return to_result(native)
    text = "\n".join(stream for one in native.output for stream in (one.stdout, one.stderr) if stream)
    if any(one.status == "timeout" for one in native.output):
        return ToolResult(f"{text}\nThe command timed out.".lstrip("\n"), is_error=True, value=native)
    return ToolResult(text, exit_code=native.output[-1].exit_code if native.output else None, value=native)


def _read_patch(native: Any) -> ToolResult:
    text = native if isinstance(native, str) else field(native, "output")
    return ToolResult(text or "", is_error=field(native, "status") == "failed", value=native)


def _as_patch(operation: ApplyPatchOperation) -> str:
    lines = [
        "*** Begin Patch",
        f"*** {_PATCH_VERBS[operation.type]} File: {operation.path}",
        operation.move_to and f"*** Move to: {operation.move_to}",
        (operation.diff or "").rstrip("\n"),
        "*** End Patch",
    ]
    return "\n".join(filter(None, lines))
