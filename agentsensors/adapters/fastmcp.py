"""A FastMCP middleware that sends a server's tool calls through a pipeline."""

import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from agentsensors import Dispatcher, Pipeline, ToolCall
from agentsensors.adapters._history import check_needs_no_history
from agentsensors.adapters._hosting import Attached, needs
from agentsensors.adapters._wire import Function, Json

with needs("fastmcp>=4.2", extra="fastmcp"):
    from fastmcp.exceptions import DisabledError, FastMCPError, NotFoundError
    from fastmcp.server.middleware import Middleware, MiddlewareContext
    from fastmcp.tools import Tool, ToolResult
    from fastmcp.tools.base import InputRequiredToolResult, RawStructuredToolResult
    from mcp import MCPError
    from mcp.types import CallToolResult
    from pydantic import BaseModel

    from agentsensors.adapters.mcp._tools import PassOn, ServerTools, describe

__all__ = ["PipelineMiddleware"]

Request = MiddlewareContext[Any]

# FastMCP also runs middleware when one tool calls another, whose result no model reads.
_INSIDE: ContextVar[tuple[Middleware, ...]] = ContextVar("agentsensors", default=())


class PipelineMiddleware(Middleware):
    """Takes each tool call through a pipeline, and adds the pipeline's own tools.

    Args:
        conversation: A pipeline or a dispatcher, for a server that has one client. For several, a function
            that gives the dispatcher of the client that makes the current request.

    Raises:
        ValueError: The pipeline has a `RepeatFilter`. MCP does not say which results the model still has.
    """

    def __init__(self, conversation: Pipeline | Dispatcher | Callable[[Request], Dispatcher]) -> None:
        check_needs_no_history(getattr(conversation, "middleware", ()), "MCP")
        self._conversation = conversation.open() if isinstance(conversation, Pipeline) else conversation
        self._tools = Attached[ServerTools]()

    async def on_list_tools(self, context: Request, call_next: Function) -> Sequence[Tool]:
        tools = self._tools_of(context)
        listed = await call_next(context)
        offered = tools.learn([_json(tool.to_mcp_tool()) for tool in listed])
        added = []
        for one in map(describe, tools.added.values()):
            parameters = one.pop("inputSchema")
            added.append(Tool(**one, parameters=parameters))
        return [
            tool.model_copy(update={"name": one["name"], "description": one.get("description")})
            for tool, one in zip(listed, offered, strict=True)
        ] + added

    async def on_call_tool(self, context: Request, call_next: Function) -> Any:
        if self in _INSIDE.get():
            return await call_next(context)
        tools = self._tools_of(context)
        asked = context.message
        if not tools.knows(asked.name) and context.fastmcp_context:
            await context.fastmcp_context.fastmcp.list_tools()
        native: Any = None
        original: Json | None = None

        async def run(name: str, arguments: Any) -> Json:
            nonlocal native, original
            message = asked.model_copy(update={"name": name, "arguments": arguments})
            token = _INSIDE.set((*_INSIDE.get(), self))
            try:
                native = await call_next(context.copy(message=message))
            except (FastMCPError, MCPError, NotFoundError, DisabledError) as error:
                native = error
            finally:
                _INSIDE.reset(token)
            original = _as_result(native)
            return original

        try:
            reply = await tools.call(ToolCall(asked.name, asked.arguments or {}), run)
            if reply is not original:
                return _from_result(reply)
        except PassOn:
            if isinstance(native, MCPError):
                native = MCPError(**tools.redacted(_json(native.error)))
        if isinstance(native, Exception):
            raise native
        return native

    def _tools_of(self, context: Request) -> ServerTools:
        given = self._conversation
        dispatch = given if isinstance(given, Dispatcher) else given(context)
        unowned: Any = weakref.proxy(dispatch)  # or the entry would keep its own owner alive
        return self._tools.get(dispatch, lambda: ServerTools(unowned))


def _as_result(native: object) -> Json:
    """FastMCP raises a tool's error, and makes a result of it only outside all middleware.

    Raises:
        PassOn: It is neither a tool's result nor its error, but a request for input, a task or the like.
    """
    if isinstance(native, FastMCPError):
        return {"content": [{"type": "text", "text": str(native)}], "isError": True}
    if not isinstance(native, ToolResult) or isinstance(native, InputRequiredToolResult):
        raise PassOn(native)
    return {
        "content": list(map(_json, native.content)),
        "structuredContent": native.structured_content,
        "isError": native.is_error,
        "_meta": native.meta,
    }


def _from_result(reply: Json) -> ToolResult:
    result = CallToolResult.model_validate(reply)
    kind = ToolResult if isinstance(result.structured_content, dict | None) else RawStructuredToolResult
    return kind(result.content, result.structured_content, result.meta, result.is_error)


def _json(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
