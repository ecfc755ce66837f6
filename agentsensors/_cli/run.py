"""`agentsensors run -- COMMAND`: run a command, and show its output through the sensors."""

import argparse
import io
import os
import shlex
import shutil
import signal
import subprocess
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from agentsensors import ToolCall
from agentsensors._cli import UsageError, complain
from agentsensors._cli.filter import Viewer, add_options

_NOT_FOUND = 127
_NOT_EXECUTABLE = 126
_SIGNALLED = 128  # a shell adds this to the number of the signal that ended a command
_PASSED_ON = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_POLL_SECONDS = 0.1
_LAST_WORDS_SECONDS = 0.5


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--trace", action="store_true", help="have pytest record what each test runs")
    parser.add_argument(
        "--confirm",
        action="store_true",
        help="also have pytest rerun failing tests without your uncommitted edits, to prove the cause",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- and then the command")


def main(options: Namespace) -> int:
    command = command_of(options, "pytest")
    viewer = Viewer(options)  # first, so that wrong settings cost no test run
    environment = dict(os.environ)
    if options.trace or options.confirm:
        # pytest reads its options from here however it is started, as by make or a script.
        flags = os.environ.get("PYTEST_ADDOPTS", "") + " -p agentsensors.pytest_plugin"
        if options.confirm:
            flags += " --agentsensors-confirm"
        environment["PYTEST_ADDOPTS"] = flags.strip()
    try:
        output, status = _execute(command, environment)
    except OSError as error:
        return cannot_start(command, error)
    was_shown = viewer.show(ToolCall("bash", {"command": shlex.join(command)}), output, status)
    return status or int(not was_shown)


def command_of(options: Namespace, example: str) -> list[str]:
    """The words after `--`."""
    command: list[str] = options.command
    if command[:1] == ["--"]:
        command = command[1:]
    if not command:
        raise UsageError(
            f"{options.action} needs a command, as in: agentsensors {options.action} -- {example}"
        )
    return command


def _execute(command: Sequence[str], environment: Mapping[str, str]) -> tuple[bytes, int]:
    """The command's standard output and error together, and its status as a shell gives it.

    As with a pipe, the output ends when every process that holds it has gone. After a signal it ends with
    the command itself, since a server that the command left behind was not asked to stop.

    Raises:
        OSError: The command could not be started.
    """
    # Python's own descriptors are not inheritable, so only the caller's stay open, as `<(...)` needs.
    process = subprocess.Popen(
        command, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, close_fds=False
    )
    output = io.BytesIO()
    reader = threading.Thread(target=shutil.copyfileobj, args=(process.stdout, output), daemon=True)
    with _signals_passed_to(process) as received:
        reader.start()
        status = process.wait()
        was_running = bool(received)
        while reader.is_alive() and not received:
            reader.join(_POLL_SECONDS)
        reader.join(_LAST_WORDS_SECONDS)
    if received and not was_running:
        status = -received[0]
    if status < 0:
        status = _SIGNALLED - status
    return output.getvalue(), status


def cannot_start(command: Sequence[str], error: OSError) -> int:
    """Say why the command did not start, and give the status that a shell would."""
    complain(f"cannot run {command[0]}: {error.strerror}")
    return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE


@contextmanager
def _signals_passed_to(process: "subprocess.Popen[bytes]") -> Iterator[list[int]]:
    """Pass each signal on unless the command got it too, and list them.

    Ctrl-C and `killpg` signal the whole process group, and a second interrupt would stop pytest before its
    summary. No handler can see to whom a signal was sent, so an idle member of the group stands witness.
    """
    received: list[int] = []
    witness = None
    if os.name == "posix":
        witness = subprocess.Popen(["/bin/sh", "-c", "read _; :"], stdin=subprocess.PIPE)

    def reached_the_group() -> bool:
        if witness is None:  # a Windows console sends Ctrl-C to every process
            return True
        witness.communicate()
        return witness.returncode != 0

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        if len(received) > 1 or not reached_the_group():
            process.send_signal(number if witness else signal.SIGTERM)

    # What the caller ignores, as under `nohup`, stays ignored.
    wanted = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, pass_on) for number in wanted}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if witness and not received:
            witness.communicate()
