"""For pydantic-ai. A conversation's state travels in its message history, where no model sees it."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.returns import to_result
from agentsensors._core.state import Saved
from agentsensors._pipeline.conversation import Conversation
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.pipeline import Pipeline, open_conversation
from agentsensors._tools.specs import ToolSpec
from agentsensors.adapters._hosting import STATE_KEY, Relay, own_tools, shown, unanswered
from agentsensors.adapters._install import needs
from agentsensors.adapters._wire import flagged_text

with needs("pydantic-ai-slim>=2.82", extra="pydantic-ai"):
    from pydantic_ai import FunctionToolset, RunContext, Tool, ToolDefinition, ToolReturn, exceptions
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, is_multi_modal_content

__all__ = ["capability", "conversation"]

_TURN = ".reply"
_PAUSES = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.SkipToolExecution,
    exceptions.ModelRetry,
    exceptions.ToolRetryError,
    exceptions.ToolFailed,
)


def capability(pipeline: Pipeline) -> AbstractCapability[Any]:
    """The pipeline as a capability for `Agent(capabilities=[...])`, with its own tools."""
    tools: list[Tool[Any]] = [
        Tool.from_schema(unanswered, spec.name, spec.description, spec.parameters)
        for spec in own_tools(pipeline)
    ]
    return _Capability(pipeline, FunctionToolset(tools))


@contextmanager
def conversation(pipeline: Pipeline, messages: list[ModelMessage]) -> Iterator[Dispatcher]:
    """Open the state in a message history, as for `gate.lock(dispatch)`. Changes are saved to the list.

    Raises:
        ValueError: There are changes, and `messages` has no message to hold them.
    """
    dispatch = pipeline.bind((), state=_saved(messages))
    before = dispatch.state()
    yield dispatch
    if (after := dispatch.state()) != before:
        if not messages:
            raise ValueError("An empty history cannot hold state. Keep a message, such as the summary.")
        messages[-1] = replace(messages[-1], metadata={**(messages[-1].metadata or {}), STATE_KEY: after})


def _saved(messages: Sequence[ModelMessage]) -> Saved | None:
    holders = (message.metadata or {} for message in reversed(messages))
    return next((metadata[STATE_KEY] for metadata in holders if STATE_KEY in metadata), None)


@attrs.define
class _Run:
    """One run's conversation. Only its latest exchange holds a copy, so that a history grows linearly."""

    conversation: Conversation
    _holders: list[dict[str, Any]] = attrs.Factory(list)

    def begin_turn(self, request: ModelMessage, reply: ModelResponse) -> None:
        self.conversation.parts[_TURN].set("turn", self.conversation.new_turn())
        for metadata in self._holders:
            metadata.pop(STATE_KEY, None)
        self._holders = []
        # The request holds it too, because a streamed final reply enters the history as another object.
        for message in request, reply:
            if message is reply or STATE_KEY not in (message.metadata or {}):
                message.metadata = dict(message.metadata or {})
                self._holders.append(message.metadata)
        self.save()

    def save(self) -> None:
        state = self.conversation.parts.save()
        for metadata in self._holders:
            metadata[STATE_KEY] = state


@dataclass
class _Capability(AbstractCapability[Any]):
    pipeline: Pipeline
    toolset: FunctionToolset[Any]
    _run: _Run | None = None

    @property
    def run(self) -> _Run:
        assert self._run is not None, "pydantic-ai calls for_run before any hook"
        return self._run

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_toolset(self) -> FunctionToolset[Any]:
        return self.toolset

    async def for_run(self, ctx: RunContext[Any]) -> "_Capability":
        return replace(self, _run=_Run(open_conversation(self.pipeline, _saved(ctx.messages))))

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        theirs = [one for one in tool_defs if one.name not in self.toolset.tools]
        offered = [ToolSpec(one.name, one.description or "", one.parameters_json_schema) for one in theirs]
        names = shown(self.run.conversation, offered)
        return [one for one in tool_defs if one.name in names]

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        self.run.begin_turn(ctx.messages[-1], response)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        conversation = self.run.conversation
        turn = conversation.parts[_TURN].get("turn")
        asked = call.args_as_dict()

        async def invoke(passed: Mapping[str, Any]) -> Any:
            try:
                return await handler(args if passed == asked else _validated(ctx, call.tool_name, passed))
            except exceptions.ToolFailedError as failure:  # a result, and often a long one
                return failure

        relay = Relay(
            conversation, ToolCall(call.tool_name, asked, id=call.tool_call_id, turn=turn), _read, _PAUSES
        )
        try:
            return _output(relay, await relay.arun(invoke))
        finally:
            self.run.save()


def _validated(ctx: RunContext[Any], name: str, args: Mapping[str, Any]) -> dict[str, Any]:
    assert ctx.tool_manager is not None and ctx.tool_manager.tools is not None
    validator = ctx.tool_manager.tools[name].args_validator
    return dict(validator.validate_python(dict(args), context=ctx.validation_context))


def _read(native: Any) -> ToolResult:
    if isinstance(native, exceptions.ToolFailedError):
        return ToolResult(str(native), is_error=True, value=native)
    value, media = _split(native)
    if media:
        return ToolResult("\n".join(to_result(part).text for part in value), value=native)
    return to_result(value)


def _output(relay: Relay, result: ToolResult) -> Any:
    text, native = flagged_text(result), relay.native
    if relay.is_untouched(result, text):
        if isinstance(native, exceptions.ToolFailedError):
            raise native
        return native
    if result.is_error:
        raise exceptions.ToolFailed(text)  # ModelRetry would abort the run at the second refusal
    media = [] if result.value is None else _split(native)[1]
    value = [text, *media] if media else text
    return replace(native, return_value=value) if isinstance(native, ToolReturn) else value


def _split(native: Any) -> tuple[Any, list[Any]]:
    """What a tool returned, and the files in it. If there are any, the first is a list of the other parts."""
    value = native.return_value if isinstance(native, ToolReturn) else native
    parts = value if isinstance(value, list | tuple) else [value]
    media = [part for part in parts if is_multi_modal_content(part)]
    return ([part for part in parts if not is_multi_modal_content(part)] if media else value), media
