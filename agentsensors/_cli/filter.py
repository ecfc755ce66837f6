"""`agentsensors filter`: show a log from standard input through the sensors, as `run` does an output."""

import contextlib
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from agentsensors import DirectoryStore, OutputFilter, Pipeline, ToolCall, ToolResult
from agentsensors._cli import UsageError, complain, settings
from agentsensors._pipeline.store import HANDLE_LENGTH
from agentsensors._standard import cache_folder
from agentsensors._tools.returns import decode

_KEPT_LOGS = 50


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument("--exit-code", type=int, help="the status of the command that wrote the log")


def main(options: Namespace) -> int:
    viewer = Viewer(options)
    try:
        with open(0, "rb", closefd=False) as stdin:
            log = stdin.read()
    except OSError as error:
        raise UsageError(f"cannot read a log from standard input: {error.strerror}") from error
    return int(not viewer.show(ToolCall("filter"), log, options.exit_code))


def add_options(parser: ArgumentParser) -> None:
    settings.add_options(parser)
    parser.add_argument("--json", action="store_true", help="list the failures as JSON, without clustering")


class Viewer:
    """The sensors that the options ask for.

    Raises:
        UsageError: The settings are wrong.
    """

    def __init__(self, options: Namespace) -> None:
        self._store = _LogFolder()
        if options.json:
            self._sensors = Pipeline(OutputFilter(), store=self._store)
            return
        self._sensors = pipeline = settings.load_pipeline(options, self._store)
        if not options.pipeline:  # one output is no conversation, so of the settings only the sensors apply
            sensors = [one for one in pipeline.middleware if getattr(one, "parses", False)]
            self._sensors = Pipeline(
                *sensors, catalogue=pipeline.catalogue, store=self._store, observe=pipeline.observe
            )

    def show(self, call: ToolCall, output: bytes, status: int | None) -> bool:
        """Print a test run's report, or any other output byte for byte. False if it could not be written."""
        raw = decode(output)
        text = self._sensors.wrap(lambda _: ToolResult(raw, exit_code=status))(call).text
        if saved := self._store.saved:  # a shell has no read_output, so the report names the file
            handle = saved.name[:HANDLE_LENGTH]
            path = saved.as_posix()
            text = re.sub(rf'read_output\("{handle}"\)\.?', lambda _: path, text).replace(
                f'"{handle}"', f'"{path}"'
            )
        if text != raw:
            output = f"{text.rstrip()}\n".encode(errors="replace")
        return _write(output)


def _write(data: bytes) -> bool:
    # Not through `sys.stdout`, which is `None` if it is closed, and fails again at exit on a full disk.
    try:
        if data:
            with open(1, "wb", closefd=False) as stdout:
                stdout.write(data)
    except BrokenPipeError:  # the reader has had enough, as under `| head`
        pass
    except OSError as error:
        complain(f"cannot write to standard output: {error.strerror}")
        return False
    return True


class _LogFolder:
    """A store of the latest logs in the user's cache folder."""

    saved: Path | None = None

    def put(self, key: str, text: str) -> None:
        folder = cache_folder() / "logs"
        DirectoryStore(folder).put(key, text)
        self.saved = folder / f"{key}.txt"
        with contextlib.suppress(FileNotFoundError):  # another process is tidying too
            for old in sorted(folder.glob("*.txt"), key=lambda path: -path.stat().st_mtime)[_KEPT_LOGS:]:
                old.unlink()

    def get(self, key: str) -> None:
        """Nothing is read back, since the report names the file."""
