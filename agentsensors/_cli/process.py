"""Runs a command as if nothing stood between it and its caller, except that its output is collected."""

import logging
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

logger = logging.getLogger("agentsensors")

_NOT_FOUND, _NOT_EXECUTABLE = 127, 126
_SIGNALLED = 128  # a shell adds this to the number of the signal that ended a command
_PASSED_ON = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_POLL_SECONDS = 0.1
_LAST_WORDS_SECONDS = 0.5


def execute(command: Sequence[str], environment: Mapping[str, str]) -> tuple[bytes, int]:
    """The command's standard output and error together, and its status as a shell gives it.

    As with a pipe, the output ends when every process that holds it has gone. After a signal it ends with
    the command itself, since a server that the command left behind was not asked to stop.

    Raises:
        OSError: The command could not be started.
    """
    # Python's own descriptors are not inheritable, so only the caller's stay open, as `<(...)` needs.
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, close_fds=False
    )
    assert process.stdout
    chunks: list[bytes] = []
    reader = threading.Thread(target=_read, args=(process.stdout.fileno(), chunks), daemon=True)
    with _signals_passed_to(process) as received:
        reader.start()
        status = process.wait()
        was_running = bool(received)
        while reader.is_alive() and not received:
            reader.join(_POLL_SECONDS)
        reader.join(_LAST_WORDS_SECONDS)
    if received and not was_running:
        status = -received[0]
    return b"".join(chunks), status if status >= 0 else _SIGNALLED - status


def cannot_start(command: Sequence[str], error: OSError) -> int:
    """Say why the command did not start, and give the status that a shell would."""
    logger.error("cannot run %s: %s", command[0], error.strerror)
    return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE


def _read(descriptor: int, chunks: list[bytes]) -> None:
    while chunk := os.read(descriptor, 2**16):
        chunks.append(chunk)


@contextmanager
def _signals_passed_to(process: "subprocess.Popen[bytes]") -> Iterator[list[int]]:
    """Pass each signal on unless the command got it too, and list them.

    Ctrl-C and `killpg` signal the whole process group, and a second interrupt would stop pytest before its
    summary. No handler can see to whom a signal was sent, so an idle member of the group stands witness.
    """
    received: list[int] = []
    witness = (
        subprocess.Popen(["/bin/sh", "-c", "read _; :"], stdin=subprocess.PIPE)
        if os.name == "posix"
        else None
    )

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
