"""For LangChain's `create_agent`, LangGraph's `ToolNode`, and any other loop over LangChain tools.

The middleware of `create_agent` is here. `_graph` has the hook that it shares with `ToolNode`, and `_tools`
translates tools and their results.
"""

from typing import Any

from agentsensors import Pipeline
from agentsensors.adapters import _history as history
from agentsensors.adapters._hosting import STATE_KEY, LiveConversation, descriptions, needs
from agentsensors.adapters._wire import Function, Json, field

with needs("langchain>=1.3", extra="langchain"):
    from langchain.agents.middleware import (
        AgentMiddleware,
        AgentState,
        ExtendedModelResponse,
        ModelRequest,
        hook_config,
    )
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_core.tools import BaseTool
    from langgraph.types import Command

    from agentsensors.adapters.langchain._graph import (
        Hook,
        PipelineState,
        aconversation,
        as_update,
        conversation,
        shown_results,
        tool_node,
    )
    from agentsensors.adapters.langchain._tools import described, every_tool, spec_of, wrap_tools

__all__ = ["PipelineState", "aconversation", "conversation", "middleware", "tool_node", "wrap_tools"]


def middleware(pipeline: Pipeline) -> AgentMiddleware[Any, Any]:
    """The pipeline as one middleware for `create_agent`, with its own tools. Its state is the thread's."""
    return middleware_of(Hook(pipeline))


def middleware_of(hook: Hook, *, is_main: bool = True) -> AgentMiddleware[Any, Any]:
    """Only the main agent is asked about finishing. A sub-agent would hear of its parent's edits."""
    if is_main and history.declares(hook.pipeline.middleware, "objection"):
        return _ObjectingMiddleware(hook)
    return _AgentMiddleware(hook)


class _AgentState(AgentState[Any], PipelineState):
    pass


class _AgentMiddleware(AgentMiddleware[Any, Any]):
    """Sends tool calls through a hook, and fits each request to the model to the conversation's state."""

    state_schema = _AgentState

    def __init__(self, hook: Hook) -> None:
        self.tools = every_tool(hook.pipeline, ())
        self._hook = hook

    @property
    def name(self) -> str:
        return STATE_KEY

    def wrap_tool_call(self, request: Any, handler: Function) -> Any:
        return self._hook.run(request, handler)

    async def awrap_tool_call(self, request: Any, handler: Function) -> Any:
        return await self._hook.arun(request, handler)

    def wrap_model_call(self, request: ModelRequest, handler: Function) -> Any:
        request, update = self._prepare(request)
        return ExtendedModelResponse(handler(request), update)

    async def awrap_model_call(self, request: ModelRequest, handler: Function) -> Any:
        request, update = self._prepare(request)
        return ExtendedModelResponse(await handler(request), update)

    def _prepare(self, request: ModelRequest) -> tuple[ModelRequest, Any]:
        """The request with the recap and the middleware's tools, and the update that saves what changed."""
        live = LiveConversation(self._hook.pipeline, field(request.state, STATE_KEY))
        history.notice_compaction(live.dispatch, shown_results(request.messages))
        own = {id(tool) for tool in self.tools}
        offered = [spec_of(one) for one in request.tools if isinstance(one, BaseTool) and id(one) not in own]
        texts = descriptions(live.dispatch, offered)
        tools: list[Any] = []
        for tool in request.tools:
            if isinstance(tool, dict):  # the provider runs it, where no pipeline reaches
                tools.append(tool)
            elif tool.name in texts:
                tools.append(described(tool, texts))
        messages = list(request.messages)
        if recap := history.recap(live.dispatch):
            calls = [[call["id"] for call in field(one, "tool_calls") or ()] for one in messages]
            messages.insert(history.recap_position(live.dispatch, calls), HumanMessage(recap))
        changes = live.hand_over()
        update: Any = Command(update=as_update(changes)) if changes["parts"] else None
        return request.override(tools=tools, messages=messages), update


class _ObjectingMiddleware(_AgentMiddleware):
    """A class of its own, because the hook adds a step to the graph."""

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: Any, runtime: Any) -> Json | None:
        last = state["messages"][-1]
        if not isinstance(last, AIMessage) and state.get("structured_response") is None:
            return None  # a `return_direct` tool ended the run
        live = LiveConversation(self._hook.pipeline, state.get(STATE_KEY))
        text = history.objection(live.dispatch)
        update = as_update(live.hand_over())
        if text:
            update |= {"messages": [HumanMessage(text)], "jump_to": "model"}
        return update
