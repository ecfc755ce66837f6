"""`agentsensors run -- COMMAND`: run a command, and show its output through the sensors."""

import argparse
import os
import shlex

from agentsensors import ToolCall
from agentsensors._cli.process import cannot_start, execute
from agentsensors._cli.showing import Viewer, add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--trace", action="store_true", help="have pytest record what each test runs")
    parser.add_argument(
        "--confirm",
        action="store_true",
        help="also have pytest rerun failing tests without your uncommitted edits, to prove the cause",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- and then the command")


def main(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("run needs a command, as in: agentsensors run -- pytest")
    viewer = Viewer(options)  # first, so that wrong settings cost no test run
    try:
        output, status = execute(command, _environment(options))
    except OSError as error:
        return cannot_start(command, error)
    was_shown = viewer.show(ToolCall("bash", {"command": shlex.join(command)}), output, status)
    return status or int(not was_shown)


def _environment(options: argparse.Namespace) -> dict[str, str]:
    """pytest reads its options from here however it is started, as by make or a script."""
    environment = dict(os.environ)
    if options.trace or options.confirm:
        flags = "-p agentsensors.pytest_plugin" + " --agentsensors-confirm" * options.confirm
        environment["PYTEST_ADDOPTS"] = f"{environment.get('PYTEST_ADDOPTS', '')} {flags}".strip()
    return environment
