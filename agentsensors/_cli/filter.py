"""`agentsensors filter`: show a log from standard input through the sensors."""

import argparse
import sys

from agentsensors._cli.showing import add_options, show
from agentsensors._core.calls import ToolCall


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--exit-code", type=int, help="the status of the command that wrote the log")


def main(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    show(ToolCall("filter"), sys.stdin.buffer.read(), options.exit_code, options)
    return 0
