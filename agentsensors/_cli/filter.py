"""`agentsensors filter`: show a log from standard input through the sensors."""

import argparse

from agentsensors import ToolCall
from agentsensors._cli import UsageError
from agentsensors._cli.showing import Viewer, add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--exit-code", type=int, help="the status of the command that wrote the log")


def main(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    viewer = Viewer(options)
    try:
        with open(0, "rb", closefd=False) as stdin:
            log = stdin.read()
    except OSError as error:
        raise UsageError(f"cannot read a log from standard input: {error.strerror}") from error
    return int(not viewer.show(ToolCall("filter"), log, options.exit_code))
