"""Passes messages between an MCP client and a server, and takes their tool calls through a pipeline.

It works on JSON-RPC messages and has no session of its own. So the two ends agree on a version of the
protocol between themselves, and whatever is not about tools passes as it is, in both directions.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from agentsensors import Dispatcher, ToolCall
from agentsensors.adapters.mcp._results import Json
from agentsensors.adapters.mcp._tools import PassOn, ServerTools, describe

logger = logging.getLogger("agentsensors")

SERVER_GONE = "The MCP server behind agentsensors has exited. Its standard error may say why."

_OUR_ID = "agentsensors-"
_MAX_PAGES = 1000
_LAST_ANSWERS_SECONDS = 5


class Proxy:
    """One connection.

    Args:
        client: The streams of an SDK transport, from and to the client.
        server: The same, from and to the server.
        after_call: Runs after each tool call, before the client is answered.
    """

    def __init__(
        self, dispatch: Dispatcher, client: Any, server: Any, after_call: Callable[[], None]
    ) -> None:
        self._tools = ServerTools(dispatch)
        self._from_client, self._to_client = client
        self._from_server, self._to_server = server
        self._after_call = after_call
        self._ids = (f"{_OUR_ID}{number}" for number in itertools.count(1))
        self._has_server = True
        self._unanswered: dict[RequestId | None, str] = {}
        self._tasks: dict[RequestId, asyncio.Task[None]] = {}
        self._replies: dict[RequestId | None, asyncio.Future[JSONRPCResponse | JSONRPCError]] = {}

    async def run(self) -> bool:
        """Serve until either end leaves. False if that was the server."""
        client, server = asyncio.create_task(self._read_client()), asyncio.create_task(self._read_server())
        try:
            await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
            if client.done():
                client.result()
                return True
            server.result()
            await self._fail_open_requests()
            return False
        finally:
            for task in [client, server, *self._tasks.values()]:
                task.cancel()

    async def _read_client(self) -> None:
        async for item in self._from_client:
            message = getattr(item, "message", None)
            if isinstance(message, JSONRPCRequest):
                self._unanswered[message.id] = message.method
            match message:
                case None:  # a malformed line, which the transport has answered
                    pass
                case (
                    JSONRPCRequest(method="tools/list")
                    | JSONRPCRequest(method="tools/call", params={"name": str()})
                ):
                    self._tasks[message.id] = asyncio.create_task(self._answer(message))
                case JSONRPCNotification(
                    method="notifications/cancelled", params={"requestId": int() | str()}
                ):
                    await self._cancel(message)
                case _:
                    await _send(self._to_server, message)
        # A script that pipes its requests in closes the input before it has the answers.
        with anyio.move_on_after(_LAST_ANSWERS_SECONDS):
            while set(self._unanswered.values()) - {"subscriptions/listen"}:  # which never ends
                await anyio.sleep(0.02)

    async def _read_server(self) -> None:
        async for item in self._from_server:
            match message := getattr(item, "message", None):
                case None:  # a line that is no message, which the transport has logged
                    pass
                case JSONRPCResponse() | JSONRPCError() if str(message.id).startswith(_OUR_ID):
                    # Nobody waits for the late reply to a cancelled call.
                    if (waiting := self._replies.get(message.id)) and not waiting.done():
                        waiting.set_result(message)
                case _:
                    await self._tell_client(message)

    async def _cancel(self, notification: JSONRPCNotification) -> None:
        request = (notification.params or {})["requestId"]
        self._unanswered.pop(request, None)
        if task := self._tasks.pop(request, None):
            task.cancel()
        else:
            await _send(self._to_server, notification)

    async def _fail_open_requests(self) -> None:
        """A result that arrived before the server went is still delivered."""
        self._has_server = False
        for waiting in self._replies.values():
            if not waiting.done():
                waiting.set_result(_error(None, CONNECTION_CLOSED, SERVER_GONE))
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        for request in list(self._unanswered):
            await self._tell_client(_error(request, CONNECTION_CLOSED, SERVER_GONE))

    async def _tell_client(self, message: JSONRPCMessage) -> None:
        await _send(self._to_client, message)
        if isinstance(message, JSONRPCResponse | JSONRPCError):
            self._unanswered.pop(message.id, None)

    async def _answer(self, request: JSONRPCRequest) -> None:
        handle = self._list_tools if request.method == "tools/list" else self._call_tool
        reply: JSONRPCMessage
        try:
            reply = JSONRPCResponse(jsonrpc="2.0", id=request.id, result=await handle(request.params or {}))
        except PassOn as passed:
            reply = passed.reply.model_copy(update={"id": request.id})
        except Exception as error:
            logger.exception("%s failed", request.method)
            reply = _error(
                request.id, INTERNAL_ERROR, f"agentsensors failed on {request.method}: {error!r:.200}"
            )
        await self._tell_client(reply)
        self._tasks.pop(request.id, None)

    async def _list_tools(self, params: Json) -> Json:
        """Every page as one, since the pipeline must know all of the server's tools."""
        first = page = await self._ask("tools/list", params, "tools")
        tools = list(page["tools"])
        for _ in range(_MAX_PAGES):
            if not page.get("nextCursor"):
                break
            page = await self._ask("tools/list", params | {"cursor": page["nextCursor"]}, "tools")
            tools += page["tools"]
        else:
            raise ValueError(f"the server lists more than {_MAX_PAGES:,} pages of tools")
        offered = [tool | {"name": name} for tool, name in zip(tools, self._tools.learn(tools), strict=True)]
        first.pop("nextCursor", None)
        return first | {"tools": [*offered, *map(describe, self._tools.added.values())]}

    async def _call_tool(self, params: Json) -> Json:
        async def run(name: str, arguments: Any) -> Json:
            changed = {"name": name} | (
                {"arguments": arguments} if arguments or "arguments" in params else {}
            )
            return await self._ask("tools/call", params | changed, "content")

        if not self._tools.knows(params["name"]):  # the client has kept the list from an earlier connection
            # From 2026-07-28, each request names its version of the protocol in `_meta`.
            meta = {
                key: value for key, value in (params.get("_meta") or {}).items() if key != "progressToken"
            }
            with suppress(PassOn):
                await self._list_tools({"_meta": meta})
        try:
            return await self._tools.call(ToolCall(params["name"], params.get("arguments")), run)
        finally:
            self._after_call()

    async def _ask(self, method: str, params: Json, expected: str) -> Json:
        """The server's result. The request has an id of our own, since a middleware may repeat a call.

        Raises:
            PassOn: The reply is an error, or a result without the list `expected`.
        """
        if not self._has_server:
            raise PassOn(_error(None, CONNECTION_CLOSED, SERVER_GONE))
        own = next(self._ids)
        self._replies[own] = waiting = asyncio.get_running_loop().create_future()
        try:
            await _send(self._to_server, JSONRPCRequest(jsonrpc="2.0", id=own, method=method, params=params))
            reply = await waiting
        except asyncio.CancelledError:
            cancel = JSONRPCNotification(
                jsonrpc="2.0", method="notifications/cancelled", params={"requestId": own}
            )
            await _send(self._to_server, cancel)
            raise
        finally:
            del self._replies[own]
        if isinstance(reply, JSONRPCResponse) and isinstance(reply.result.get(expected), list):
            return reply.result
        raise PassOn(reply)


async def _send(stream: Any, message: JSONRPCMessage) -> None:
    """An end that has gone is noticed by the task that reads from it."""
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        await stream.send(SessionMessage(message))


def _error(request: RequestId | None, code: int, text: str) -> JSONRPCError:
    return JSONRPCError(jsonrpc="2.0", id=request, error=ErrorData(code=code, message=text))
