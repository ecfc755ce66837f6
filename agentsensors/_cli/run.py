"""`agentsensors run -- COMMAND`: run a command, and show its output through the sensors."""

import argparse
import os
import shlex
import signal
import subprocess
import sys

from agentsensors._cli.showing import add_options, show
from agentsensors._core.calls import ToolCall

_NOT_FOUND, _NOT_EXECUTABLE, _SIGNALLED = 127, 126, 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--trace", action="store_true", help="have pytest record what each test runs")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- and then the command")


def main(options: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("run needs a command, as in: agentsensors run -- pytest")
    try:
        output, status = _execute(command, trace=options.trace)
    except OSError as error:
        print(f"agentsensors: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    show(ToolCall("bash", {"command": shlex.join(command)}), output, status, options)
    return status


def _execute(command: list[str], *, trace: bool) -> tuple[bytes, int]:
    env = dict(os.environ)
    if trace:
        env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} -p agentsensors.pytest_plugin".strip()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env) as process:
        # The terminal sends Ctrl-C to the command too, and what it prints on its way out is worth showing.
        handlers = {
            signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
        }
        try:
            output, _ = process.communicate()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return output, process.returncode if process.returncode >= 0 else _SIGNALLED - process.returncode
