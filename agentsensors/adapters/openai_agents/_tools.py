"""Wraps each kind of tool, keeping its approval rule, its failure messages and its kinds of output."""

import copy
import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

import attrs
from agents import (
    Agent,
    AgentsException,
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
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
from agentsensors.adapters._wire import (
    Function,
    Json,
    field,
    flagged_text,
    joined_text,
    parse_arguments,
    unflagged_text,
)
from agentsensors.adapters.openai_agents._run import Conversations, Hooks, Wrapper
from agentsensors.hosting import to_result

# An attribute of a wrapped tool, which its copies inherit: the conversations that its calls go through.
_WRAPPED_FOR = "_agentsensors_wrapped_for"
_PATCH_VERBS = {"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}
# The lines that a sandbox's shell tools put before the output of a command that has ended.
_SHELL_HEADER = re.compile(
    r"Chunk ID: \w+\nWall time: .*\nProcess exited with code (-?\d+)\n"
    r"(?:Original token count: \d+\n)?Output:\n"
)


class _Text(str):
    """Text that stands in for a tool's typed output, on its way to a guardrail."""


class _Failure(str):
    """The text that the SDK made of a tool's exception."""


def spec_of(tool: FunctionTool) -> ToolSpec:
    # The SDK keeps an MCP tool's annotations nowhere else.
    read_only = field(tool, "_mcp_annotations", "read_only_hint") is True
    return ToolSpec(tool.name, tool.description, read_only=read_only)


def added_tool(spec: ToolSpec) -> FunctionTool:
    """One of the pipeline's own tools. Once it is wrapped, a middleware answers it."""

    is_strict = strict_schema(spec.parameters) is not None
    return FunctionTool(
        spec.name, spec.description, spec.parameters, unanswered, strict_json_schema=is_strict
    )


def wrap_tool(conversations: Conversations, tool: Tool) -> Any:
    """A copy of the tool whose calls go through the run's conversation, if this process runs it."""
    already = getattr(tool, _WRAPPED_FOR, ())
    if conversations in already:
        return tool
    wrapped: Any = copy.copy(tool)
    match tool:
        case FunctionTool():
            _wrap_function(conversations, tool, wrapped)
        case CustomTool():
            wrapped.on_invoke_tool = partial(_invoke_custom, conversations, tool)
        case ShellTool() if tool.executor is not None:
            wrapped.executor = partial(_execute, conversations, tool.executor)
        case ApplyPatchTool():
            wrapped.editor = _Editor(conversations, tool.editor)
        case _:
            return tool
    setattr(wrapped, _WRAPPED_FOR, (*already, conversations))
    return wrapped


def _wrap_function(conversations: Conversations, tool: FunctionTool, wrapped: FunctionTool) -> None:
    inner = _marking_failures(tool)
    is_typed = tool.output_json_schema is not None

    # The SDK reads this annotation: for a RunContextWrapper it would pass a context without the call.
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        if not isinstance(context.agent, Agent) or not isinstance(context.agent.hooks, Hooks):
            raise TypeError("The agent has lost the hooks that wrap_agent gave it. Call wrap_agent last.")

        def run(args: Json) -> Any:
            if args == parse_arguments(arguments):
                return inner.on_invoke_tool(context, arguments)
            return inner.on_invoke_tool(context, json.dumps(dict(args)))

        if (spec := spec_of(tool)).read_only:
            with conversations.open(context) as dispatch:
                dispatch.tools_for([spec])  # which is how a conversation learns of a tool
        call = ToolCall(tool.name, parse_arguments(arguments), id=context.tool_call_id)
        return await conversations.relay(context, _TypedRelay if is_typed else _OutputRelay, call, run)

    def as_text(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        # Nothing but a guardrail may answer with text for a tool that has an output type.
        if isinstance(data.output, _Text):
            return ToolGuardrailFunctionOutput.reject_content(str(data.output))
        return ToolGuardrailFunctionOutput.allow()

    async def needs_approval(wrapper: Wrapper, args: Json, call_id: str) -> bool:
        # The SDK pauses a call whose defaults the policy cannot see, but only for a tool that it built.
        decision = await evaluate_function_tool_approval(tool, wrapper, json.dumps(args), call_id)
        return decision.outcome != "invoke"

    wrapped.on_invoke_tool = invoke
    if callable(tool.needs_approval):
        wrapped.needs_approval = needs_approval
    if is_typed:
        wrapped.tool_output_guardrails = [*(tool.tool_output_guardrails or ()), ToolOutputGuardrail(as_text)]


def _marking_failures(tool: FunctionTool) -> FunctionTool:
    """A copy of the tool whose failures can be told from its output."""

    async def mark(context: Wrapper, error: Exception) -> Any:
        if isinstance(error, Halt):
            return None
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        return _Failure(text) if isinstance(text, str) else text

    return set_function_tool_failure_error_function(copy.copy(tool), mark)


class _OutputRelay(Relay):
    pauses = (AgentsException,)

    def read(self, native: Any) -> ToolResult:
        if isinstance(native, _Failure):
            return ToolResult(str(native), is_error=True, value=native)
        if isinstance(native, str) and (header := _SHELL_HEADER.match(native)):
            return ToolResult(native[header.end() :], exit_code=int(header[1]), value=native)
        if parts := _parts(native):
            return ToolResult(joined_text(parts), value=native)
        return to_result(native)

    def output(self, result: ToolResult) -> Any:
        text = unflagged_text(result)
        shows_exit_code = isinstance(self.native, str) and _SHELL_HEADER.match(self.native)
        if self.is_untouched(result, result.text if shows_exit_code else text):
            # A saved run can hold no subclass of str.
            return str(self.native) if isinstance(self.native, _Failure) else self.native
        media = [part for part in _parts(self.native) if field(part, "type") != "text"]
        if media and result.value is not None:
            return [ToolOutputText(text=text), *media]
        return text


class _TypedRelay(_OutputRelay):
    def output(self, result: ToolResult) -> Any:
        output = super().output(result)
        return _Text(output) if isinstance(output, str) and output is not self.native else output


def _parts(native: Any) -> list[Any]:
    """The text, image and file parts of an output, if it consists of such."""
    parts = list(native) if isinstance(native, list | tuple) else [native]
    return parts if all(map(_is_part, parts)) else []


def _is_part(part: Any) -> bool:
    match part:
        case ToolOutputText() | ToolOutputImage() | ToolOutputFileContent() | {"type": "text", "text": str()}:
            return True
        case {"type": "image" | "file"}:
            return bool(part.keys() & {"image_url", "file_id", "file_data", "file_url"})
    return False


async def _invoke_custom(conversations: Conversations, tool: CustomTool, context: Any, text: str) -> Any:
    """A tool that takes free text, such as a sandbox's `apply_patch`. The text is the argument `input`."""
    call = ToolCall(tool.name, {"input": text}, id=context.tool_call_id)
    return await conversations.relay(
        context, _OutputRelay, call, lambda args: tool.on_invoke_tool(context, args["input"])
    )


async def _execute(
    conversations: Conversations, executor: Function, request: ShellCommandRequest
) -> ShellResult:
    """A local shell. Each command of a request is a call of its own, since each has its own exit code."""
    data = request.data
    outputs = []

    def execute(args: Json) -> Any:
        action = replace(data.action, commands=[args["command"]])
        return executor(replace(request, data=replace(data, action=action)))

    for command in data.action.commands:
        call = ToolCall("shell", {"command": command}, id=data.call_id)
        outputs += await conversations.relay(request.ctx_wrapper, _ShellRelay, call, execute)
    return ShellResult(outputs)


class _ShellRelay(_OutputRelay):
    def read(self, native: Any) -> ToolResult:
        if not isinstance(native, ShellResult):
            return to_result(native)
        text = "\n".join(stream for one in native.output for stream in (one.stdout, one.stderr) if stream)
        if any(one.status == "timeout" for one in native.output):
            return ToolResult(f"{text}\nThe command timed out.".lstrip("\n"), is_error=True, value=native)
        return ToolResult(
            text, exit_code=native.output[-1].exit_code if native.output else None, value=native
        )

    def output(self, result: ToolResult) -> Any:
        if isinstance(self.native, ShellResult) and self.is_untouched(result, result.text):
            return self.native.output
        outcome = ShellCallOutcome("exit", result.exit_code or int(result.is_error))
        return [ShellCommandOutput(flagged_text(result), outcome=outcome, command=self.call.args["command"])]


@attrs.frozen
class _Editor:
    """Shows the pipeline each operation of the patch tool as the patch that it stands for."""

    conversations: Conversations
    editor: Any

    async def _apply(self, operation: Any) -> Any:
        call = ToolCall("apply_patch", {"input": _as_patch(operation)}, id=field(operation, "call_id"))

        def edit(args: Json) -> Any:
            if args != call.args:
                raise ValueError("A middleware cannot change the patch of an ApplyPatchTool.")
            return getattr(self.editor, operation.type)(operation)

        return await self.conversations.relay(operation.ctx_wrapper, _PatchRelay, call, edit)

    create_file = update_file = delete_file = _apply


class _PatchRelay(_OutputRelay):
    def read(self, native: Any) -> ToolResult:
        text = native if isinstance(native, str) else field(native, "output")
        return ToolResult(text or "", is_error=field(native, "status") == "failed", value=native)

    def output(self, result: ToolResult) -> Any:
        return ApplyPatchResult(
            status="failed" if result.is_error else "completed", output=flagged_text(result)
        )


def _as_patch(operation: ApplyPatchOperation) -> str:
    lines = [
        "*** Begin Patch",
        f"*** {_PATCH_VERBS[operation.type]} File: {operation.path}",
        operation.move_to and f"*** Move to: {operation.move_to}",
        (operation.diff or "").rstrip("\n"),
        "*** End Patch",
    ]
    return "\n".join(filter(None, lines))
