"""Wraps the SDK's tools that are not functions: free-text tools, the shell and the patch editor."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import attrs
from agents import (
    AgentsException,
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    CustomTool,
    RunContextWrapper,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
)

from agentsensors import ToolCall, ToolResult
from agentsensors.adapters._hosting import Relay
from agentsensors.adapters._wire import field, flagged_text, unflagged_text
from agentsensors.adapters.openai_agents._state import Conversations
from agentsensors.hosting import to_result

_PATCH_VERBS = {"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}


def wrap_custom(conversations: Conversations, tool: CustomTool) -> CustomTool:
    """A tool that takes free text, such as a sandbox's `apply_patch`. The text is the argument `input`."""

    async def invoke(context: Any, text: str) -> Any:
        call = ToolCall(tool.name, {"input": text}, id=context.tool_call_id)
        relay, result = await _relay(
            conversations, context, call, to_result, lambda args: tool.on_invoke_tool(context, args["input"])
        )
        return relay.native if relay.is_untouched(result, unflagged_text(result)) else unflagged_text(result)

    wrapped = copy.copy(tool)
    wrapped.on_invoke_tool = invoke
    return wrapped


def wrap_shell(conversations: Conversations, tool: ShellTool) -> ShellTool:
    """A local shell. Each command of a request is a call of its own, since each has its own exit code."""

    async def run_one(request: ShellCommandRequest, command: str) -> list[ShellCommandOutput]:
        def execute(args: Mapping[str, Any]) -> Any:
            assert tool.executor is not None
            action = replace(request.data.action, commands=[args["command"]])
            return tool.executor(replace(request, data=replace(request.data, action=action)))

        call = ToolCall("shell", {"command": command}, id=request.data.call_id)
        relay, result = await _relay(conversations, request.ctx_wrapper, call, _read_shell, execute)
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


def wrap_apply_patch(conversations: Conversations, tool: ApplyPatchTool) -> ApplyPatchTool:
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
        _, result = await _relay(self.conversations, operation.ctx_wrapper, call, _read_patch, edit)
        return ApplyPatchResult(
            status="failed" if result.is_error else "completed", output=flagged_text(result)
        )

    create_file = update_file = delete_file = _apply


async def _relay(
    conversations: Conversations,
    wrapper: RunContextWrapper[Any],
    call: ToolCall,
    read: Callable[[Any], ToolResult],
    invoke: Callable[[Mapping[str, Any]], Any],
) -> tuple[Relay, ToolResult]:
    with conversations.open(wrapper) as dispatch:
        call = attrs.evolve(call, turn=conversations.turn(dispatch, wrapper))
        relay = Relay(dispatch, call, read, (AgentsException,))
        return relay, await relay.arun(invoke)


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
