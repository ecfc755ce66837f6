"""What `run` and `filter` share: a command's output goes through the sensors to standard output."""

import argparse
import contextlib
import os
import sys
from pathlib import Path

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.returns import decode
from agentsensors._middleware.failure_clusterer import FailureClusterer
from agentsensors._middleware.output_filter import OutputFilter
from agentsensors._outputs.store import HANDLE_LENGTH, DirectoryStore
from agentsensors._pipeline.pipeline import Pipeline

_KEPT_LOGS = 50


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", default=".", help="the project's folder (default: the current one)")
    parser.add_argument("--json", action="store_true", help="list the failures as JSON, without clustering")


def show(call: ToolCall, output: bytes, status: int | None, options: argparse.Namespace) -> None:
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
