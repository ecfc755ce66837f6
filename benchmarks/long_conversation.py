"""Time and saved state as one conversation grows from 1,000 to 10,000 calls.

A seeded agent reads, searches, edits and reads again the modules of Python's standard library, which are
held in memory, through `standard_pipeline` without its gate. Exits 1 unless time and state grow at most
linearly, and the state of `RepeatFilter`, `TokenBudget` and `Recap` stops growing.
"""

import json
import random
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from agentsensors import ToolCall, ToolResult, standard_pipeline

_CALLS = (1_000, 2_000, 5_000, 10_000)
_BOUNDED = ("RepeatFilter", "TokenBudget", "Recap")
# How far past exactly linear, or exactly level, a figure may be.
_TOLERANCE = 1.3


class Reading(NamedTuple):
    seconds: float
    state_bytes: int
    bounded_bytes: int


def conversation() -> Iterator[tuple[ToolCall, ToolResult]]:
    """Tasks without end: search for a function, read its file, edit it, read it again and run a script."""
    chance = random.Random(0)
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    files = {path.name: path.read_text("utf-8").split("\n") for path in paths}
    names = [name for name, lines in files.items() if any(line.startswith("def ") for line in lines)]
    for task in count():
        name = chance.choice(names)
        lines = files[name]
        at = chance.choice([at for at, line in enumerate(lines) if line.startswith("def ")])
        function = lines[at][4:].partition("(")[0]
        hits = "".join(f"{name}:{n}:{line}\n" for n, line in enumerate(lines, 1) if function in line)
        yield ToolCall("bash", {"command": f"grep -rn {function} ."}), ToolResult(hits)
        yield _read(name, lines, 0, len(lines))
        old, lines[at] = lines[at], f"{lines[at].partition('  # task')[0]}  # task {task}"
        yield ToolCall("edit_file", {"path": name, "old": old, "new": lines[at]}), ToolResult("Edited.")
        yield _read(name, lines, max(at - 40, 0), at + 80)
        yield ToolCall("bash", {"command": f"python check_{task}.py"}), ToolResult("done", exit_code=task % 2)


def _read(name: str, lines: list[str], start: int, stop: int) -> tuple[ToolCall, ToolResult]:
    text = "".join(f"{number:6}\t{line}\n" for number, line in enumerate(lines[start:stop], start + 1))
    return ToolCall("read_file", {"path": name, "offset": start + 1, "limit": stop - start}), ToolResult(text)


def measure(root: str) -> dict[int, Reading]:
    """The CPU time spent in the pipeline, and the size of its state as JSON, after each of `_CALLS`."""
    waiting: list[ToolResult] = []
    dispatch = standard_pipeline(root, gate=False).wrap(lambda call: waiting.pop())
    readings, seconds = {}, 0.0
    for number, (call, result) in enumerate(islice(conversation(), _CALLS[-1]), 1):
        waiting[:] = [result]
        started = time.process_time()
        dispatch(call)
        seconds += time.process_time() - started
        if number in _CALLS:
            state = dispatch.state()
            bounded = [state["parts"][name] for name in _BOUNDED]
            readings[number] = Reading(seconds, len(json.dumps(state)), len(json.dumps(bounded)))
    return readings


def main() -> int:
    with tempfile.TemporaryDirectory() as root:
        readings = measure(root)
    for calls, (seconds, state, bounded) in readings.items():
        print(
            f"{calls:6,} calls: {seconds:5.1f} s, {1000 * seconds / calls:4.1f} ms a call; "
            f"state {state / 1000:3.0f} kB, of which the three middleware {bounded / 1000:3.0f} kB"
        )
    first, last = readings[_CALLS[0]], readings[_CALLS[-1]]
    linear = _TOLERANCE * _CALLS[-1] / _CALLS[0]
    is_linear = last.seconds <= linear * first.seconds and last.state_bytes <= linear * first.state_bytes
    return 0 if is_linear and last.bounded_bytes <= _TOLERANCE * first.bounded_bytes else 1


if __name__ == "__main__":
    sys.exit(main())
