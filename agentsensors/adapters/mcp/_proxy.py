"""Passes messages between an MCP client and a server, and takes their tool calls through a pipeline.

It works on the lines of JSON-RPC and has no session of its own. So the two ends agree on a version of the
protocol between themselves, and whatever is not about tools passes as it is, in both directions. The SDK's
parser is not used, since it drops messages that both ends may accept, such as deeply nested ones.
"""

import asyncio
import itertools
import json
import logging
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR, PARSE_ERROR

from agentsensors import Dispatcher, ToolCall
from agentsensors.adapters._wire import Json, parsed
from agentsensors.adapters.mcp._tools import PassOn, ServerTools, describe

logger = logging.getLogger("agentsensors")

SERVER_GONE = "The MCP server behind agentsensors has exited. Its standard error may say why."

_OUR_ID = "agentsensors-"
_OUR_ID_IN_JSON = re.compile(rf'"id"\s*:\s*"({_OUR_ID}\d+)"')
# What else may bring the model a server's text, and so goes through the redactors.
_READABLE = ("resources/read", "prompts/get", "tasks/result")
_MAX_PAGES = 1000
_LAST_ANSWERS_SECONDS = 5
_EXIT_SECONDS = 2


class Proxy:
    """One connection, with the client on this process's standard streams.

    Args:
        after_call: Runs after each tool call, before the client is answered.
    """

    _server: Any

    def __init__(self, dispatch: Dispatcher, after_call: Callable[[], None]) -> None:
        self._tools = ServerTools(dispatch)
        self._after_call = after_call
        self._ids = itertools.count(1)
        self._unanswered: dict[object, str] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._replies: dict[object, asyncio.Future[Json]] = {}
        self._client = sys.stdout

    async def run(self, command: Sequence[str]) -> bool:
        """Serve until the client leaves or a signal comes, and then stop the server. False if it went first.

        Raises:
            OSError: The server could not be started.
        """
        program = shutil.which(command[0]) or command[0]  # which on Windows finds `npx.cmd`
        pipe = asyncio.subprocess.PIPE
        self._server = await asyncio.create_subprocess_exec(
            program, *command[1:], stdin=pipe, stdout=pipe, limit=sys.maxsize, start_new_session=True
        )
        sys.stdout = sys.stderr  # a print in a user's middleware would spoil the protocol
        client = asyncio.create_task(self._read_client())
        server = asyncio.create_task(self._read_server())
        # The server has a process group of its own, so a signal that ended us would leave it behind.
        with suppress(NotImplementedError):  # as on Windows
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, client.cancel)
        try:
            await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
            if client.done():
                return True
            await self._fail_open_requests()
            return False
        finally:
            await self._stop_server()

    async def _read_client(self) -> None:
        lines: asyncio.Queue[bytes] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def read() -> None:
            with suppress(RuntimeError, OSError), open(0, "rb", closefd=False) as stdin:
                for line in itertools.chain(stdin, [b""]):
                    loop.call_soon_threadsafe(lines.put_nowait, line)

        threading.Thread(target=read, daemon=True).start()  # a daemon, or we would live until the next line
        while line := await lines.get():
            self._from_client(parsed(line.decode(errors="replace")))
        # A script that pipes its requests in closes the input before it has the answers.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_ANSWERS_SECONDS):
                while set(self._unanswered.values()) - {"subscriptions/listen"}:  # which never ends
                    await asyncio.sleep(0.02)

    def _from_client(self, message: Any) -> None:
        match message:
            case {"id": int() | str() as request, "method": str(method)}:
                self._unanswered[request] = method
                if method in ("tools/list", "tools/call"):
                    self._tasks[request] = asyncio.create_task(
                        self._answer(request, method, message.get("params") or {})
                    )
                    return
            case {"method": "notifications/cancelled", "params": {"requestId": int() | str() as request}}:
                self._unanswered.pop(request, None)
                if task := self._tasks.pop(request, None):
                    task.cancel()
                    return
            case _ if not isinstance(message, dict) or message.get("method") == "tools/call":
                # A batch, or a call without an id, would go past the pipeline.
                self._tell_client(_error(None, PARSE_ERROR, "Send one JSON-RPC message on each line."))
                return
        self._tell_server(message)

    async def _read_server(self) -> None:
        async for data in self._server.stdout:
            line = data.decode(errors="replace")
            message = parsed(line)
            if message is None and (ours := _OUR_ID_IN_JSON.search(line)):
                message = _error(
                    ours[1], PARSE_ERROR, "The server's reply is malformed or nested too deeply."
                )
            match message:
                case {"method": _}:
                    self._tell_client(message)
                case {"id": str(request)} if request.startswith(_OUR_ID):
                    # Nobody waits for the late reply to a cancelled call.
                    if (waiting := self._replies.get(request)) and not waiting.done():
                        waiting.set_result(message)
                case {"id": int() | str() | None as request}:
                    if self._unanswered.pop(request, None) in _READABLE:
                        message = self._tools.redacted(message) | {"id": request}
                    self._tell_client(message)
                case _:
                    logger.warning("The server wrote a line that is no message: %.200r", line)

    async def _fail_open_requests(self) -> None:
        """A result that arrived before the server went is still delivered."""
        for waiting in self._replies.values():
            if not waiting.done():
                waiting.set_result(_error(None, CONNECTION_CLOSED, SERVER_GONE))
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        for request in self._unanswered:
            self._tell_client(_error(request, CONNECTION_CLOSED, SERVER_GONE))

    async def _stop_server(self) -> None:
        """As the protocol asks: close its input, then terminate it, and then kill it."""
        self._server.stdin.close()
        for name in ("SIGTERM", "SIGKILL", ""):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._server.wait(), _EXIT_SECONDS)
                return
            with suppress(OSError):
                if sys.platform == "win32":
                    self._server.kill()
                elif name:
                    os.killpg(self._server.pid, signal.Signals[name])

    def _tell_client(self, message: Json) -> None:
        with suppress(OSError):  # an end that has gone is noticed by the task that reads from it
            print(json.dumps(message), file=self._client, flush=True)

    def _tell_server(self, message: Json) -> None:
        self._server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _answer(self, request: object, method: str, params: Json) -> None:
        handle = self._list_tools if method == "tools/list" else self._call_tool
        try:
            try:
                reply = {"jsonrpc": "2.0", "result": await handle(params)}
            except PassOn as passed:
                reply = self._tools.redacted(*passed.args)
            self._tell_client(reply | {"id": request})
        except Exception as error:
            logger.exception("%s failed", method)
            text = f"agentsensors failed on {method} with {type(error).__name__}."
            self._tell_client(_error(request, INTERNAL_ERROR, text))
        self._tasks.pop(request, None)
        self._unanswered.pop(request, None)

    async def _list_tools(self, params: Json) -> Json:
        """Every page as one, since the pipeline must know all of the server's tools."""
        first = page = await self._ask("tools/list", params, "tools")
        tools = list(page["tools"])
        cursors = set[str]()
        # Any string is a cursor, the empty one too. One that comes again would lead to the same page.
        while (cursor := page.pop("nextCursor", None)) is not None and cursor not in cursors:
            if len(cursors) == _MAX_PAGES:
                raise PassOn(
                    _error(None, INTERNAL_ERROR, f"The server has over {_MAX_PAGES:,} pages of tools.")
                )
            cursors.add(cursor)
            page = await self._ask("tools/list", params | {"cursor": cursor}, "tools")
            tools += [tool for tool in page["tools"] if tool not in first["tools"]]
        return first | {"tools": [*self._tools.learn(tools), *map(describe, self._tools.added.values())]}

    async def _call_tool(self, params: Json) -> Json:
        async def run(name: str, arguments: Any) -> Json:
            changed = params | {"name": name}
            if arguments or "arguments" in params:
                changed["arguments"] = arguments
            return await self._ask("tools/call", changed, "content")

        if not self._tools.knows(params["name"]):  # the client has kept the list from an earlier connection
            # From 2026-07-28, each request names its version of the protocol in `_meta`.
            meta = dict(params.get("_meta") or {})
            meta.pop("progressToken", None)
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
        if self._server.stdout.at_eof():
            raise PassOn(_error(None, CONNECTION_CLOSED, SERVER_GONE))
        own = f"{_OUR_ID}{next(self._ids)}"
        self._replies[own] = waiting = asyncio.get_running_loop().create_future()
        self._tell_server({"id": own, "method": method, "params": params})
        try:
            reply = await waiting
        except asyncio.CancelledError:
            self._tell_server({"method": "notifications/cancelled", "params": {"requestId": own}})
            raise
        finally:
            del self._replies[own]
        match reply:
            case {"result": dict(result)} if isinstance(result.get(expected), list):
                return result
        raise PassOn(reply)


def _error(request: object, code: int, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": request, "error": {"code": code, "message": text}}
