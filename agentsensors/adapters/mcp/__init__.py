"""The Model Context Protocol: a dispatcher as a server on the official SDK, and a proxy for any server.

`_proxy` passes messages between a client and a server, and hands those about tools to `_tools`, which takes
them through the pipeline. `_structured` keeps a result's structured content in step with its text.
"""

import asyncio
from typing import Any

from agentsensors import Dispatcher, ToolCall
from agentsensors.adapters._hosting import needs

with needs("mcp>=2.4", extra="mcp"):
    from mcp import stdio_server
    from mcp.server import Server
    from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, Tool

    from agentsensors.adapters.mcp._tools import ServerTools, describe, write_result

__all__ = ["serve", "server"]


def server(dispatch: Dispatcher, *, name: str = "agentsensors") -> Server[Any]:
    """The SDK's low-level server for `dispatch.tools`. All of its clients share that one conversation.

    Raises:
        ValueError: The pipeline has a `RepeatFilter`. MCP does not say which results the model still has.
    """
    tools = ServerTools(dispatch)

    async def list_tools(context: object, params: object) -> ListToolsResult:
        return ListToolsResult(tools=[Tool.model_validate(describe(spec)) for spec in dispatch.tools])

    async def call_tool(context: object, params: CallToolRequestParams) -> CallToolResult:
        result = await tools.answer(ToolCall(params.name, params.arguments or {}), dispatch.acall)
        return CallToolResult.model_validate(write_result(result))

    return Server(name, on_list_tools=list_tools, on_call_tool=call_tool)


def serve(dispatch: Dispatcher, *, name: str = "agentsensors") -> None:
    """Run `server(dispatch)` on standard input and output, until the client leaves."""

    async def run(own: Server[Any]) -> None:
        async with stdio_server() as (read, write):
            await own.run(read, write, own.create_initialization_options())

    asyncio.run(run(server(dispatch, name=name)))
