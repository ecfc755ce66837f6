"""`agentsensors mcp -- SERVER_COMMAND`: put the pipeline in front of an MCP server."""

import argparse
import asyncio
import uuid
from argparse import ArgumentParser, Namespace

from agentsensors._cli import UsageError, complain, settings
from agentsensors._cli.conversations import SavedConversation
from agentsensors._cli.run import cannot_start, command_of


def add_arguments(parser: ArgumentParser) -> None:
    settings.add_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- and then the server's command")


def main(options: Namespace) -> int:
    command = command_of(options, "python server.py")
    saved = SavedConversation("mcp", uuid.uuid4().hex[:12])
    # A proxy does not see the agent's other tools, so it would take a rerun after an edit for a loop.
    dispatch = settings.load_pipeline(options, saved.store, loops=False).open()

    def save() -> None:
        try:
            saved.save(dispatch.state())
        except OSError as error:
            complain(f"The ledger could not be saved: {error}")

    try:
        from agentsensors.adapters.mcp._proxy import SERVER_GONE, Proxy

        proxy = Proxy(dispatch, save)
    except (ImportError, ValueError) as error:
        raise UsageError(str(error)) from error
    try:
        if asyncio.run(proxy.run(command)):
            return 0
    except OSError as error:
        return cannot_start(command, error)
    complain(SERVER_GONE)
    return 1
