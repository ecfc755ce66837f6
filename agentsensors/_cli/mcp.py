"""`agentsensors mcp -- SERVER_COMMAND`: put the pipeline in front of an MCP server."""

import argparse
import asyncio
import logging
import uuid

from agentsensors import Pipeline, Store
from agentsensors._cli import UsageError, settings
from agentsensors._cli.conversations import SavedConversation
from agentsensors._cli.process import cannot_start

logger = logging.getLogger("agentsensors")

# A proxy sees neither the agent's other tools nor its history. It would take a rerun after an edit for a
# loop, and leave out lines that the model has forgotten.
_DEFAULTS = {"loops": False, "repeats": False}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    settings.add_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- and then the server's command")


def main(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("mcp needs a server's command, as in: agentsensors mcp -- python server.py")
    try:
        from agentsensors.adapters.mcp._proxy import SERVER_GONE
        from agentsensors.adapters.mcp._stdio import run_proxy
    except ImportError as error:
        raise UsageError(str(error)) from error
    saved = SavedConversation("mcp", uuid.uuid4().hex[:12])
    dispatch = _pipeline(options, saved.store).open()

    def save() -> None:
        try:
            saved.save(dispatch.state())
        except OSError:
            logger.exception("The ledger could not be saved")

    try:
        if asyncio.run(run_proxy(dispatch, command, save)):
            return 0
    except OSError as error:
        return cannot_start(command, error)
    logger.error(SERVER_GONE)
    return 1


def _pipeline(options: argparse.Namespace, store: Store) -> Pipeline:
    if options.pipeline:
        return settings.load_pipeline(options, store)
    root = settings.project_root(options.root)
    return settings.build_pipeline({**_DEFAULTS, **settings.read_table(root)}, root, store)
