"""A server's tools as they look from in front of a pipeline, in the JSON of the protocol."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from agentsensors import Dispatcher, Halt, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters.mcp._results import Json, read_result, rewrite_result

_PREFIX = "server_"


class PassOn(Exception):
    """Carries a reply that is no tool's result, such as a request for input, past the middleware."""

    def __init__(self, reply: Any) -> None:
        self.reply = reply


def describe(spec: ToolSpec) -> Json:
    """A tool as `tools/list` gives it."""
    hints = {"annotations": {"readOnlyHint": True}} if spec.read_only else {}
    return {"name": spec.name, "description": spec.description, "inputSchema": spec.parameters, **hints}


class ServerTools:
    """One conversation with one server.

    Attributes:
        added: The pipeline's own tools, such as `read_output`.
    """

    def __init__(self, dispatch: Dispatcher) -> None:
        self.added = {spec.name: spec for spec in dispatch.tools_for(())}
        self._dispatch = dispatch
        self._listed: dict[str, Json] = {}

    def learn(self, tools: Sequence[Json]) -> list[str]:
        """Note the server's tools, and give the name to offer each under.

        None is hidden, whatever the middleware ask: many clients list the tools only once.
        """
        names = [_PREFIX * (tool["name"] in self.added) + tool["name"] for tool in tools]
        self._listed = dict(zip(names, tools, strict=True))
        # This is how the pipeline learns which tools declare that they only read.
        self._dispatch.tools_for(tool | {"name": name} for name, tool in self._listed.items())
        return names

    def knows(self, name: str) -> bool:
        return name in self._listed or name in self.added

    async def call(self, call: ToolCall, run: Callable[[str, Any], Awaitable[Json]]) -> Json:
        """The result for the client. `run` calls the server with a tool's name and arguments.

        Raises:
            PassOn: From `run`.
        """
        seen = None

        async def handler(call: ToolCall) -> ToolResult:
            nonlocal seen
            name = self._listed.get(call.name, {}).get("name", call.name)
            seen = read_result(await run(name, call.args))
            return seen

        try:
            result = await self._dispatch.arelay(call, handler, pauses=(PassOn,))
        except Halt as halt:
            result = halted(halt)
        schema = self._listed.get(call.name, {}).get("outputSchema")
        return await asyncio.to_thread(rewrite_result, result, seen, schema)


def halted(halt: Halt) -> ToolResult:
    """A server cannot stop its client's loop, so it can only tell the model."""
    return ToolResult(f"Stop, and tell the user: {halt}", is_error=True)
