"""The `agentsensors` command: arguments and standard input come in, text and an exit status go out.

Each command is the module of its name, with two functions: `add_arguments(parser)`, and
`main(options)`, which returns the exit status. Only the command that was asked for is imported,
because a hook starts a new process for every tool call.
"""

import contextlib
import logging
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

_COMMANDS = {
    "run": "run a command, show a test run as its root causes, and exit with its status",
    "filter": "read a log from standard input, and show a test run as its root causes",
    "hook": "answer one hook of Claude Code, Codex CLI or Gemini CLI",
    "mcp": "put the sensors in front of an MCP server",
    "ledger": "print what the middleware did in a hook's or proxy's conversation",
}
_USAGE = 2
_INTERRUPTED = 130


class UsageError(Exception):
    """The user has something to correct. `main` prints the message and exits with 2."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` name, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = ArgumentParser(
        prog="agentsensors", description="Middleware for a coding agent's tool calls, from a shell."
    )
    subparsers = parser.add_subparsers(dest="action", required=True)
    for name, summary in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            command = import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
    options = parser.parse_args(arguments)
    logging.basicConfig(handlers=[_OneLine()])
    try:
        status: int = command.main(options)
    except UsageError as error:
        complain(str(error))
        return _USAGE
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


class _OneLine(logging.Handler):
    """Reports our own faults without a traceback, which an agent would take for the tests'."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]}" if record.exc_info else ""
        complain(f"{record.getMessage()}{cause}")


def complain(message: str) -> None:
    """Tell the user, on standard error."""
    if sys.stderr:  # it is `None` when closed, and `print` would then write to standard output
        with contextlib.suppress(OSError):
            print(f"agentsensors: {message}", file=sys.stderr)
