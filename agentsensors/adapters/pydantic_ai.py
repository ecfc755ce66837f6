"""For pydantic-ai. A conversation's state travels in its message history, where no model sees it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from agentsensors import Dispatcher, Pipeline, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters import _history as history
from agentsensors.adapters._hosting import (
    STATE_KEY,
    Batch,
    Relay,
    descriptions,
    needs,
    own_tools,
    unanswered,
)
from agentsensors.adapters._wire import Function, Json, cut_off, field, flagged_text
from agentsensors.hosting import to_result

with needs("pydantic-ai-slim>=2.40", extra="pydantic-ai"):
    from pydantic_ai import (
        DeferredToolRequests,
        FunctionToolset,
        ModelRequestNode,
        RunContext,
        Tool,
        ToolDefinition,
        ToolReturn,
    )
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import (
        ApprovalRequired,
        CallDeferred,
        ModelRetry,
        SkipToolExecution,
        ToolFailed,
        ToolFailedError,
        ToolRetryError,
    )
    from pydantic_ai.messages import (
        ModelMessage,
        ModelRequest,
        ModelResponse,
        ToolCallPart,
        UserPromptPart,
        is_multi_modal_content,
    )
    from pydantic_graph import End

__all__ = ["capability", "conversation"]

Run = RunContext[Any]

# pydantic-ai itself reads these tools' typed results, to learn which tools and capabilities to reveal.
_CONTROL_KINDS = ("tool-search", "capability-load")


def capability(pipeline: Pipeline) -> AbstractCapability[Any]:
    """The pipeline as a capability for `Agent(capabilities=[...])`, with its own tools."""
    # `sequential` makes the calls after a plan wait for it.
    tools: list[Tool[Any]] = [
        Tool.from_schema(unanswered, spec.name, spec.description, spec.parameters, sequential=True)
        for spec in own_tools(pipeline)
    ]
    return _Capability(pipeline, FunctionToolset(tools), pipeline.open())


@contextmanager
def conversation(pipeline: Pipeline, messages: list[ModelMessage]) -> Iterator[Dispatcher]:
    """Open the state in a message history, as for `gate.lock(dispatch)`. Changes are saved to the list.

    Raises:
        ValueError: There are changes, and `messages` has no message to hold them.
    """
    dispatch = pipeline.open(state=_saved(messages))
    before = dispatch.state()
    yield dispatch
    if (after := dispatch.state()) != before:
        if not messages:
            raise ValueError("An empty history cannot hold state. Keep a message, such as the summary.")
        messages[-1] = replace(messages[-1], metadata={**(messages[-1].metadata or {}), STATE_KEY: after})


def _saved(messages: Sequence[ModelMessage]) -> Json | None:
    states = (field(message.metadata, STATE_KEY) for message in reversed(messages))
    return next(filter(None, states), None)


@dataclass
class _Capability(AbstractCapability[Any]):
    """Each run gets a copy with its own `dispatch`.

    Attributes:
        holders: The metadata that hold the state. Only the latest exchange does, so a history grows linearly.
    """

    pipeline: Pipeline
    toolset: FunctionToolset[Any]
    dispatch: Dispatcher
    holders: Sequence[Json] = ()

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_toolset(self) -> FunctionToolset[Any]:
        return self.toolset

    async def for_run(self, ctx: Run) -> "_Capability":
        dispatch = self.pipeline.open(state=_saved(ctx.messages))
        if ctx.prompt is not None:  # a run without one goes on after an approval
            dispatch.new_prompt()
        return replace(self, dispatch=dispatch)

    async def after_node_run(self, ctx: Run, *, node: Any, result: Any) -> Any:
        """An objection sends the model back. A `ModelRetry` would abort the run at the second."""
        if not isinstance(result, End) or isinstance(result.data.output, DeferredToolRequests):
            return result
        text = await asyncio.to_thread(self.dispatch.objection)
        self._save()
        return ModelRequestNode(ModelRequest([UserPromptPart(text)])) if text else result

    async def prepare_tools(self, ctx: Run, tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        texts = descriptions(
            self.dispatch, [_spec_of(one) for one in tool_defs if one.name not in self.toolset.tools]
        )
        return [replace(one, description=texts[one.name] or None) for one in tool_defs if one.name in texts]

    async def before_model_request(self, ctx: Run, request_context: Any) -> Any:
        messages = list(request_context.messages)
        history.notice_compaction(self.dispatch, _shown_results(messages))
        _insert_recap(self.dispatch, messages)
        return replace(request_context, messages=messages)

    async def after_model_request(
        self, ctx: Run, *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        dispatch = self.dispatch
        # Other capabilities may have compacted the request since, and the provider may have in its reply.
        history.notice_compaction(dispatch, _shown_results([*request_context.messages, response]))
        history.watch_from(dispatch, [call.tool_call_id for call in response.tool_calls])
        dispatch.host_state.set("turn", dispatch.new_turn())
        for metadata in self.holders:
            metadata.pop(STATE_KEY, None)
        self.holders = []
        # The request holds it too, because a streamed final reply enters the history as another object.
        for message in ctx.messages[-1], response:
            if message is response or not field(message.metadata, STATE_KEY):
                message.metadata = dict(message.metadata or {})
                self.holders.append(message.metadata)
        self._save()
        return response

    async def wrap_tool_execute(
        self, ctx: Run, *, call: ToolCallPart, tool_def: ToolDefinition, args: Json, handler: Function
    ) -> Any:
        asked = call.args_as_dict()

        async def invoke(passed: Json) -> Any:
            try:
                return await handler(args if passed == asked else _validated(ctx, call.tool_name, passed))
            except ToolFailedError as failure:  # a result, and often a long one
                return failure

        reply = next((one for one in reversed(ctx.messages) if isinstance(one, ModelResponse)), None)
        relay = _ControlRelay if tool_def.tool_kind in _CONTROL_KINDS else _ReturnRelay
        ours = ToolCall(
            call.tool_name, asked, id=call.tool_call_id, turn=self.dispatch.host_state.get("turn")
        )
        try:
            return await relay(self.dispatch, ours, Batch(refusal=cut_off(reply))).arun(invoke)
        finally:
            self._save()

    def _save(self) -> None:
        state = self.dispatch.state()
        for metadata in self.holders:
            metadata[STATE_KEY] = state


class _ReturnRelay(Relay):
    pauses = (ApprovalRequired, CallDeferred, SkipToolExecution, ModelRetry, ToolRetryError, ToolFailed)

    def read(self, native: Any) -> ToolResult:
        if isinstance(native, ToolFailedError):
            return ToolResult(str(native), is_error=True, value=native)
        value, media = _split(native)
        if media:
            return ToolResult("\n".join(to_result(part).text for part in value), value=native)
        return to_result(value)

    def output(self, result: ToolResult) -> Any:
        text = flagged_text(result)
        native = self.native
        if self.is_untouched(result, text):
            if isinstance(native, ToolFailedError):
                raise native
            return native
        if result.is_error:
            raise ToolFailed(text)  # ModelRetry would abort the run at the second refusal
        value: Any = text
        if result.value is not None and (media := _split(native)[1]):
            value = [text, *media]
        return replace(native, return_value=value) if isinstance(native, ToolReturn) else value


class _ControlRelay(_ReturnRelay):
    """Shows the middleware no text, so that none has anything to cut."""

    def read(self, native: Any) -> ToolResult:
        return super().read(native if isinstance(native, Exception) else None)

    def output(self, result: ToolResult) -> Any:
        return self.native if self.seen and not result.is_error else super().output(result)


def _spec_of(tool: ToolDefinition) -> ToolSpec:
    read_only = field(tool, "annotations", "read_only") is True
    return ToolSpec(tool.name, tool.description or "", tool.parameters_json_schema, read_only=read_only)


def _shown_results(messages: Sequence[Any]) -> Iterator[history.Shown]:
    for message in messages:
        for part in message.parts:
            if part.part_kind in ("tool-return", "retry-prompt"):
                # Other content changes its form when a history goes through JSON, and is never trimmed.
                yield part.tool_call_id, len(part.content) if type(part.content) is str else None
            elif part.part_kind == "compaction":
                yield None


def _insert_recap(dispatch: Dispatcher, messages: list[ModelMessage]) -> None:
    """Add the recap to the request that first showed it, so that prompt caches hold."""
    if text := history.recap(dispatch):
        position = max(history.recap_position(dispatch, messages, "tool_call_id") - 1, 0)
        request = messages[position]
        # Some releases write the request's messages back to the history, where the recap then stays.
        if isinstance(request, ModelRequest) and all(
            field(part, "content") != text for part in request.parts
        ):
            messages[position] = replace(request, parts=[*request.parts, UserPromptPart(text)])


def _validated(ctx: Run, name: str, args: Json) -> Json:
    assert ctx.tool_manager is not None and ctx.tool_manager.tools is not None
    validator = ctx.tool_manager.tools[name].args_validator
    return dict(validator.validate_python(dict(args), context=ctx.validation_context))


def _split(native: Any) -> tuple[Any, list[Any]]:
    """What a tool returned, and the files in it. If there are any, the first is a list of the other parts."""
    value = native.return_value if isinstance(native, ToolReturn) else native
    parts = value if isinstance(value, list | tuple) else [value]
    if media := [part for part in parts if is_multi_modal_content(part)]:
        value = [part for part in parts if not is_multi_modal_content(part)]
    return value, media
