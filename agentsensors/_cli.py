"""The sensors from a shell: `agentsensors run -- COMMAND` and `agentsensors filter`."""

import argparse
import contextlib
import logging
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.returns import decode
from agentsensors._middleware.failure_clusterer import FailureClusterer
from agentsensors._middleware.output_filter import OutputFilter
from agentsensors._outputs.store import HANDLE_LENGTH, DirectoryStore
from agentsensors._pipeline.pipeline import Pipeline

_NOT_FOUND, _NOT_EXECUTABLE, _SIGNALLED = 127, 126, 128
_KEPT_LOGS = 50


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    logging.basicConfig(handlers=[_OneLine()])
    if options.action == "filter":
        _show(ToolCall("filter"), sys.stdin.buffer.read(), options.exit_code, options)
        return 0
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("run needs a command, as in: agentsensors run -- pytest")
    try:
        output, status = _execute(command, trace=options.trace)
    except OSError as error:
        print(f"agentsensors: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    _show(ToolCall("bash", {"command": shlex.join(command)}), output, status, options)
    return status


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--root", default=".", help="the project's folder (default: the current one)")
    shared.add_argument("--json", action="store_true", help="list the failures as JSON, without clustering")
    parser = argparse.ArgumentParser(
        prog="agentsensors",
        description="Shorten a test run to its root causes. Any other output passes byte for byte.",
    )
    actions = parser.add_subparsers(dest="action", required=True)
    run = actions.add_parser("run", parents=[shared], help="run a command, and exit with its status")
    run.add_argument("--trace", action="store_true", help="have pytest record what each test runs")
    run.add_argument("command", nargs=argparse.REMAINDER, help="-- and then the command")
    read = actions.add_parser("filter", parents=[shared], help="read a log from standard input")
    read.add_argument("--exit-code", type=int, help="the status of the command that wrote the log")
    return parser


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


def _show(call: ToolCall, output: bytes, status: int | None, options: argparse.Namespace) -> None:
    store = _LogFolder()
    sensors = (
        Pipeline(OutputFilter()) if options.json else Pipeline(FailureClusterer(options.root), OutputFilter())
    )
    raw = decode(output)
    text = Pipeline(sensors, store=store).wrap(lambda _: ToolResult(raw, exit_code=status))(call).text
    if store.saved:  # a shell has no read_output, so the report names the file
        handle, path = store.saved.name[:HANDLE_LENGTH], store.saved.as_posix()
        text = text.replace(f'read_output("{handle}").', path).replace(f'"{handle}"', f'"{path}"')
    try:
        sys.stdout.buffer.write(output if text == raw else f"{text.rstrip()}\n".encode(errors="replace"))
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _OneLine(logging.Handler):
    """Reports our own faults without a traceback, which an agent would take for the tests'."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]}" if record.exc_info else ""
        print(f"agentsensors: {record.getMessage()}{cause}", file=sys.stderr)


class _LogFolder:
    """A store of the latest logs in the user's cache folder."""

    def __init__(self) -> None:
        self.saved: Path | None = None

    def put(self, key: str, text: str) -> None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentsensors", "logs")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        DirectoryStore(folder).put(key, text)
        self.saved = folder / f"{key}.txt"
        with contextlib.suppress(FileNotFoundError):  # another process is tidying too
            for old in sorted(folder.glob("*.txt"), key=lambda path: -path.stat().st_mtime)[_KEPT_LOGS:]:
                old.unlink()

    def get(self, key: str) -> str | None:
        return None
