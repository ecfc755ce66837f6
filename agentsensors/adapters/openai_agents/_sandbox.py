"""A sandbox session's files as a workspace."""

import asyncio
import subprocess
import threading
from typing import TYPE_CHECKING

from agentsensors import ShellWorkspace

if TYPE_CHECKING:
    from agents.sandbox.session import BaseSandboxSession

_TIMEOUT_SECONDS = 120


def workspace(session: "BaseSandboxSession", root: str | None = None) -> ShellWorkspace:
    """The files of a sandbox session, to give to a pipeline as its `root`.

    Call it in the event loop that will run the agent, since the session belongs to that loop.

    Args:
        session: The session that the agent will use, as in `SandboxRunConfig(session=...)`.
        root: The project's absolute path in the sandbox. By default, the root of the session's manifest.

    Raises:
        RuntimeError: No event loop is running.
    """
    loop, loop_thread = asyncio.get_running_loop(), threading.current_thread()

    def run(line: str) -> "subprocess.CompletedProcess[bytes]":
        if threading.current_thread() is loop_thread:  # waiting here would block the loop for ever
            raise RuntimeError("A session cannot be read from its event loop. Use asyncio.to_thread.")
        command = session.exec(line, timeout=_TIMEOUT_SECONDS, shell=["sh", "-c"])
        done = asyncio.run_coroutine_threadsafe(command, loop).result(2 * _TIMEOUT_SECONDS)
        return subprocess.CompletedProcess(line, done.exit_code, done.stdout, done.stderr)

    return ShellWorkspace(run, root or session.state.manifest.root)
