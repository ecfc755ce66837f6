"""A dispatcher's tools as an MCP server of their own."""

import asyncio
from typing import Any

from mcp import stdio_server
from mcp.server import Server
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, Tool

from agentsensors import Dispatcher, Halt, ToolCall
from agentsensors.adapters.mcp._results import write_result
from agentsensors.adapters.mcp._tools import describe, halted


def server(dispatch: Dispatcher, *, name: str = "agentsensors") -> Server[Any]:
    """The SDK's low-level server for `dispatch.tools`. All of its clients share that one conversation."""

    async def list_tools(context: object, params: object) -> ListToolsResult:
        return ListToolsResult(tools=[Tool.model_validate(describe(spec)) for spec in dispatch.tools])

    async def call_tool(context: object, params: CallToolRequestParams) -> CallToolResult:
        try:
            result = await dispatch.acall(ToolCall(params.name, params.arguments or {}))
        except Halt as halt:
            result = halted(halt)
        return CallToolResult.model_validate(write_result(result))

    return Server(name, on_list_tools=list_tools, on_call_tool=call_tool)


def serve(dispatch: Dispatcher, *, name: str = "agentsensors") -> None:
    """Run `server(dispatch)` on standard input and output, until the client leaves."""

    async def run(own: Server[Any]) -> None:
        async with stdio_server() as (read, write):
            await own.run(read, write, own.create_initialization_options())

    asyncio.run(run(server(dispatch, name=name)))
