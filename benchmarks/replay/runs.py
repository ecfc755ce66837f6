"""Reads recorded runs, and plays one through a pipeline.

A folder holds files `*.jsonl.gz` or `*.jsonl` with one run a line: `{"id", "root", "calls"}`. `root` is the
project's folder in that run, and each call has the fields of `Call`. Other fields are ignored.
"""

import gzip
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from agentsensors import Catalogue, Dispatcher, Middleware, Pipeline, ToolCall, ToolResult

# One harness has a name of its own for its shell tool.
_CATALOGUE = Catalogue(tools={"bash_execute": "shell"})


@attrs.frozen(kw_only=True)
class Call:
    """One recorded call with its result, and the labels that the scores rest on.

    Attributes:
        turn: The model reply that made the call. Parallel calls share one.
        name: The tool.
        args: Its arguments.
        text: Its result.
        is_error: Whether it failed.
        exit_code: Its exit code, if the harness gave one.
        kind: `"edit"` if it changes a file of the project, or `"test"` if it runs tests.
        path: Of an edit, the file, relative to the root.
        paths: Of an edit of several files, all of them.
        needs: Of an edit, some lines of the old text.
        creates: Whether it makes a file that is meant to stay.
        outcome: Of a test run, `"passed"` or `"failed"` if its summary says so.
        withheld: Whether the recording keeps only the tool's name.
    """

    turn: int
    name: str
    args: dict[str, Any]
    text: str
    is_error: bool = False
    exit_code: int | None = None
    kind: str = "other"
    path: str | None = None
    paths: Sequence[str] = ()
    needs: Sequence[str] = ()
    creates: bool = False
    outcome: str | None = None
    withheld: bool = False


class RecordedRun(NamedTuple):
    id: str
    root: Path
    calls: list[Call]


class Played(NamedTuple):
    """A call, the text that the model now gets, and whether the call reached its tool."""

    call: Call
    text: str
    has_run: bool


def read_runs(folder: Path, half: int | None = None) -> Iterator[RecordedRun]:
    """Each run, moved to a temporary root that lasts until the next is asked for.

    Args:
        folder: Where the files are.
        half: 0 for the first run and every second one after it, or 1 for the others.

    Raises:
        ValueError: A line is no run.
    """
    for number, (place, line) in enumerate(_lines(folder)):
        if half in (None, number % 2):
            with tempfile.TemporaryDirectory() as root:
                try:
                    run = _moved(line, Path(root).resolve())
                except (ValueError, LookupError, TypeError, AttributeError) as error:
                    raise ValueError(f"{place} is no run: {error!r}") from error
                yield run


def conversation(middleware: Middleware | Pipeline) -> tuple[Dispatcher, Callable[[Call], Played]]:
    """A dispatcher, and a function that sends it a call whose tool gives the recorded result."""
    waiting: list[ToolResult] = []
    dispatch = Pipeline(middleware, catalogue=_CATALOGUE).wrap(lambda call: waiting.pop())
    numbers = count()

    def answer(call: Call) -> Played:
        waiting[:] = [ToolResult(call.text, is_error=call.is_error, exit_code=call.exit_code)]
        result = dispatch(ToolCall(call.name, call.args, id=str(next(numbers)), turn=call.turn))
        return Played(call, result.text, has_run=not waiting)

    return dispatch, answer


def play(middleware: Middleware | Pipeline, calls: Iterable[Call]) -> Iterator[Played]:
    _, answer = conversation(middleware)
    return map(answer, calls)


def _lines(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted([*folder.glob("*.jsonl.gz"), *folder.glob("*.jsonl")]):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
            yield from ((f"{path}:{number}", line) for number, line in enumerate(lines, 1) if line.strip())


def _moved(line: str, root: Path) -> RecordedRun:
    """The run with `root` for its own, which gets an empty file for each path that the run edits."""
    run = json.loads(line.replace(json.loads(line)["root"], root.as_posix()))
    known = attrs.fields_dict(Call)
    calls = [Call(**{key: one[key] for key in known if one.get(key) is not None}) for one in run["calls"]]
    for name in (name for call in calls for name in call.paths or [call.path]):
        if name and (file := root / name).resolve().is_relative_to(root):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
    return RecordedRun(run["id"], root, calls)
