"""Runs the proxy on this process's standard streams, in front of a server that it starts."""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from mcp import StdioServerParameters, stdio_client, stdio_server

from agentsensors import Dispatcher
from agentsensors.adapters.mcp._proxy import Proxy


async def run_proxy(dispatch: Dispatcher, command: Sequence[str], after_call: Callable[[], None]) -> bool:
    """Serve until the client leaves or a signal comes, and then stop the server. False if it went first.

    Raises:
        OSError: The server could not be started.
    """
    # The SDK passes on only a few variables, but the client has already chosen them for the server.
    parameters = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(os.environ))
    lines: Any = _InputLines()
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(stdio_client(parameters))
        client = await stack.enter_async_context(stdio_server(stdin=lines))
        for end in (lines.end, client[0].close, client[1].close):
            stack.callback(end)
        running = asyncio.create_task(Proxy(dispatch, client, server, after_call).run())
        # The server has a process group of its own, so a signal that ended us would leave it behind.
        loop = asyncio.get_running_loop()
        with suppress(NotImplementedError):  # as on Windows
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, running.cancel)
        try:
            await asyncio.wait([running])
        finally:
            running.cancel()
        return running.cancelled() or running.result()


class _InputLines:
    """Standard input, read on a daemon thread. The SDK's reader would keep us alive until the next line."""

    def __init__(self) -> None:
        self._lines: asyncio.Queue[str] = asyncio.Queue()

    async def __aiter__(self) -> AsyncIterator[str]:
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()
        while line := await self._lines.get():
            yield line

    def end(self) -> None:
        self._lines.put_nowait("")

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), open(0, encoding="utf-8", errors="replace", closefd=False) as stdin:
                for line in stdin:
                    loop.call_soon_threadsafe(self._lines.put_nowait, line)
            loop.call_soon_threadsafe(self.end)
