"""A pipeline as a middleware of `create_agent`."""

from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from agentsensors import Pipeline
from agentsensors.adapters._history import notice_compaction
from agentsensors.adapters._hosting import STATE_KEY, LiveConversation, visible_tools
from agentsensors.adapters._wire import field
from agentsensors.adapters.langchain._checkpoint import PipelineState, as_update
from agentsensors.adapters.langchain._history import shown_results, with_recap
from agentsensors.adapters.langchain._hooks import Hook
from agentsensors.adapters.langchain._tools import added_tools, spec_of


def middleware(pipeline: Pipeline) -> AgentMiddleware[Any, Any]:
    """The pipeline as one middleware for `create_agent`, with its own tools. Its state is the thread's."""
    return PipelineMiddleware(Hook(pipeline))


class _AgentState(AgentState[Any], PipelineState):
    pass


class PipelineMiddleware(AgentMiddleware[Any, Any]):
    """Sends tool calls through a hook, and fits each request to the model to the conversation's state."""

    state_schema = _AgentState

    def __init__(self, hook: Hook) -> None:
        self.tools = added_tools(hook.pipeline, ())
        self._hook = hook

    @property
    def name(self) -> str:
        return STATE_KEY

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return self._hook.run(request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return await self._hook.arun(request, handler)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        request, update = self._prepare(request)
        return ExtendedModelResponse(handler(request), update)

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        request, update = self._prepare(request)
        return ExtendedModelResponse(await handler(request), update)

    def _prepare(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], Command[Any] | None]:
        """The request with the recap and without hidden tools, and the update that saves what changed."""
        live = LiveConversation(self._hook.pipeline, field(request.state, STATE_KEY))
        notice_compaction(live.dispatch, shown_results(request.messages))
        own = {id(tool) for tool in self.tools}
        offered = [spec_of(one) for one in request.tools if isinstance(one, BaseTool) and id(one) not in own]
        names = visible_tools(live.dispatch, offered)
        # A dict is a tool that the provider runs, where no pipeline reaches.
        tools = [tool for tool in request.tools if isinstance(tool, dict) or tool.name in names]
        request = request.override(tools=tools, messages=with_recap(live.dispatch, request.messages))
        changes = live.hand_over()
        return request, Command(update=as_update(changes)) if changes["parts"] else None
