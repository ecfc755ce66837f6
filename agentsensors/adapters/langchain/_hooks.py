"""Runs a pipeline in the tool-call hook that `create_agent` and `ToolNode` share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import attrs
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._pipeline.pipeline import Pipeline, open_conversation
from agentsensors.adapters._hosting import STATE_KEY, Attached, LiveConversation, shown
from agentsensors.adapters._wire import field
from agentsensors.adapters.langchain._checkpoint import PipelineState, as_update
from agentsensors.adapters.langchain._messages import MessageRelay
from agentsensors.adapters.langchain._tools import added_tools, as_tool, spec_of


def middleware(pipeline: Pipeline) -> AgentMiddleware[Any, Any]:
    """The pipeline as one middleware for `create_agent`, with its own tools. Its state is the thread's."""
    return _Middleware(pipeline)


def tool_node(pipeline: Pipeline, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
    """A `ToolNode` whose calls go through the pipeline, for a graph whose state extends `PipelineState`.

    Args:
        pipeline: The pipeline. Its own tools are added, so bind `node.tools_by_name.values()` to the model.
        tools: Your tools.
        options: Further arguments of `ToolNode`.
    """
    given = [as_tool(tool) for tool in tools]
    hook = _Hook(pipeline, options.get("messages_key", "messages"))
    every = [*given, *added_tools(pipeline, given)]
    return ToolNode(every, wrap_tool_call=hook.run, awrap_tool_call=hook.arun, **options)


@attrs.define
class _Step:
    """What the calls of one reply share during one step of a graph."""

    live: LiveConversation
    turn: str | None
    unanswered: set[str | None]
    release: Callable[[], None] = lambda: None


@attrs.frozen
class _Hook:
    pipeline: Pipeline
    messages_key: str = "messages"
    _steps: Attached[_Step] = attrs.field(factory=Attached, init=False)

    def run(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        step, exchange = self._begin(request)
        result = exchange.relay.run(lambda args: handler(_with_args(request, args)))
        return self._finish(step, exchange, result)

    async def arun(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        step, exchange = self._begin(request)
        result = await exchange.relay.arun(lambda args: handler(_with_args(request, args)))
        return self._finish(step, exchange, result)

    def _begin(self, request: ToolCallRequest) -> tuple[_Step, MessageRelay]:
        step, asked = self._step(request), request.tool_call
        call = ToolCall(asked["name"], asked["args"], id=asked["id"], turn=step.turn)
        return step, MessageRelay(step.live.conversation, call, self.messages_key)

    def _step(self, request: ToolCallRequest) -> _Step:
        saved = field(request.state, STATE_KEY)
        if saved is None:
            raise TypeError(
                f"The graph's state has no {STATE_KEY!r} key, so the pipeline could remember nothing. "
                "Let the state's class extend agentsensors.adapters.langchain.PipelineState."
            )
        messages = field(request.state, self.messages_key) or ()
        position = next(
            (n for n in reversed(range(len(messages))) if isinstance(messages[n], AIMessage)), None
        )
        checkpoint = getattr(request.runtime.execution_info, "checkpoint_id", None)
        if position is None:  # the graph sent the call itself, and no model's reply is behind it
            return _Step(LiveConversation(self.pipeline, saved), checkpoint, set())
        # A replay or a resumption loads the reply anew, so it never meets an earlier attempt's state.
        reply = messages[position]

        def make() -> _Step:
            ids = {call["id"] for call in reply.tool_calls}
            release = partial(self._steps.discard, id(reply), checkpoint)
            return _Step(LiveConversation(self.pipeline, saved), f"{position}:{reply.id}", ids, release)

        return self._steps.get(reply, make, checkpoint)

    def _finish(self, step: _Step, exchange: MessageRelay, result: ToolResult) -> Any:
        step.unanswered.discard(exchange.call.id)
        if not step.unanswered:
            step.release()
        output, update = exchange.output(result), as_update(step.live.hand_over())
        if isinstance(output, ToolMessage):
            return Command(update={self.messages_key: [output], **update})
        if isinstance(output, Command) and output.graph is None and isinstance(output.update, dict):
            # A sub-agent's whole state may be in the update, and would replace this conversation's.
            return replace(output, update=output.update | update)
        return [*(output if isinstance(output, list) else [output]), Command(update=update)]


def _with_args(request: ToolCallRequest, args: Mapping[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": dict(args)})


class _AgentState(AgentState[Any], PipelineState):
    pass


class _Middleware(AgentMiddleware[Any, Any]):
    state_schema = _AgentState

    def __init__(self, pipeline: Pipeline) -> None:
        self.tools = added_tools(pipeline, ())
        self._pipeline = pipeline
        self._hook = _Hook(pipeline)

    @property
    def name(self) -> str:
        return STATE_KEY

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return self._hook.run(request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return await self._hook.arun(request, handler)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return handler(self._without_hidden_tools(request))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return await handler(self._without_hidden_tools(request))

    def _without_hidden_tools(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        own = {id(tool) for tool in self.tools}
        offered = [spec_of(one) for one in request.tools if isinstance(one, BaseTool) and id(one) not in own]
        names = shown(open_conversation(self._pipeline, field(request.state, STATE_KEY) or None), offered)
        # A dict is a tool that the provider runs, where no pipeline reaches.
        return request.override(tools=[t for t in request.tools if isinstance(t, dict) or t.name in names])
