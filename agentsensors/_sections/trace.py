"""The trace as it stands in a log.

The section holds this JSON, as `packing` writes it:
`{"tests": [id], "blocks": [[file, start, [line], failed, passed, on_import]]}`,
with `failed` a hex mask over `tests`. Functions that no failing test and no import ran are left out.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from agentsensors._sections.packing import Readable, pack, unpack

TITLE = "agentsensors trace"

Place: TypeAlias = tuple[str, int, int]
"""A file, the first line of a code object in it, and a line of that code."""


class Block(NamedTuple):
    """Lines of one function that exactly the same tests ran.

    Attributes:
        start: The function's first line.
        failed: A bit for each of the trace's `tests` that ran them.
        passed: How many passing tests ran them.
        on_import: Whether they ran while tests were being collected.
    """

    file: str
    start: int
    lines: tuple[int, ...]
    failed: int
    passed: int
    on_import: bool


class Trace(NamedTuple):
    """What failing tests ran.

    Attributes:
        tests: The failing tests.
    """

    tests: Sequence[str] = ()
    blocks: Sequence[Block] = ()


def summarise(failed: Mapping[str, Sequence[Place]], passed: Counter[Place], on_import: set[Place]) -> Trace:
    """Group lines into blocks."""
    tests = sorted(failed)
    masks = dict.fromkeys(on_import, 0)
    for bit, test in enumerate(tests):
        for place in failed[test]:
            masks[place] = masks.get(place, 0) | 1 << bit
    functions = {place[:2] for place in masks}
    masks = {place: 0 for place in passed if place[:2] in functions} | masks
    lines = defaultdict(list)
    for place, mask in sorted(masks.items()):
        lines[place[0], place[1], mask, passed[place], place in on_import].append(place[2])
    blocks = [Block(key[0], key[1], tuple(own), *key[2:]) for key, own in lines.items()]
    return Trace(tests, blocks)


def write_section(trace: Trace) -> list[str]:
    blocks = [(*block[:3], f"{block.failed:x}", block.passed, int(block.on_import)) for block in trace.blocks]
    return pack({"tests": list(map(Readable, trace.tests)), "blocks": blocks})


def read_section(text: str) -> Trace | None:
    """The first trace in a section's text, or `None` if it is cut, damaged or in another format."""
    data: Any = next(unpack(text), None)
    try:
        blocks = [
            Block(file, start, tuple(lines), int(failed, 16), passed, bool(on_import))
            for file, start, lines, failed, passed, on_import in data["blocks"]
        ]
        return Trace(data["tests"], blocks)
    except (ValueError, TypeError, KeyError):
        return None
