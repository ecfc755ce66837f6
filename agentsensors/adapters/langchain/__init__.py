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
    from agentsensors.adapters.langchain._tools import (
        MessageRelay,
        described,
        every_tool,
        spec_of,
        wrap_tools,
    )

__all__ = ["PipelineState", "aconversation", "conversation", "middleware", "tool_node", "wrap_tools"]

AnyMiddleware = AgentMiddleware[Any, Any]


def middleware(pipeline: Pipeline) -> AnyMiddleware:
    """The pipeline as one middleware for `create_agent`, with its own tools. Its state is the thread's."""
    return middleware_of(pipeline, MessageRelay)


def middleware_of(pipeline: Pipeline, make_relay: Function) -> AnyMiddleware:
    """The middleware for a main agent, which is asked about finishing."""
    if history.declares(pipeline.middleware, "objection"):
        return _ObjectingMiddleware(pipeline, make_relay)
    return HookMiddleware(pipeline, make_relay)


class _AgentState(AgentState[Any], PipelineState):
    pass


class HookMiddleware(Hook, AnyMiddleware):
    """The hook as an agent's middleware, which also fits each request to the conversation's state."""

    name = STATE_KEY
    state_schema = _AgentState

    def __init__(self, pipeline: Pipeline, make_relay: Function) -> None:
        super().__init__(pipeline, make_relay)
        self.tools = every_tool(pipeline, ())

    def wrap_model_call(self, request: ModelRequest, handler: Function) -> Any:
        request, update = self._prepare(request)
        return ExtendedModelResponse(handler(request), update)

    async def awrap_model_call(self, request: ModelRequest, handler: Function) -> Any:
        request, update = self._prepare(request)
        return ExtendedModelResponse(await handler(request), update)

    def _prepare(self, request: ModelRequest) -> tuple[ModelRequest, Any]:
        """The request with the recap and the middleware's tools, and the update that saves what changed."""
        live = LiveConversation(self.pipeline, field(request.state, STATE_KEY))
        history.notice_compaction(live.dispatch, shown_results(request.messages))
        own = {id(tool) for tool in self.tools}
        offered = [spec_of(one) for one in request.tools if isinstance(one, BaseTool) and id(one) not in own]
        texts = descriptions(live.dispatch, offered)
        # A dict is a tool that the provider runs, where no pipeline reaches.
        tools = [described(one, texts) for one in request.tools if isinstance(one, dict) or one.name in texts]
        messages = list(request.messages)
        if recap := history.recap(live.dispatch):
            messages.insert(history.recap_position(live.dispatch, messages, "id"), HumanMessage(recap))
        update = as_update(live)
        return request.override(tools=tools, messages=messages), Command(update=update) if update else None


class _ObjectingMiddleware(HookMiddleware):
    """A class of its own, because the hook adds a step to the graph."""

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: Any, runtime: Any) -> Json | None:
        last = state["messages"][-1]
        if not isinstance(last, AIMessage) and state.get("structured_response") is None:
            return None  # a `return_direct` tool ended the run
        live = LiveConversation(self.pipeline, state.get(STATE_KEY))
        text = history.objection(live.dispatch)
        update = as_update(live)
        if text:
            update |= {"messages": [HumanMessage(text)], "jump_to": "model"}
        return update
