"""Notes what each call points to, for the day when a source file has to be outlined."""

import re
from collections.abc import Iterator, Mapping

from agentsensors._budget.cutting import focus
from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.recent import Recent, pack, unpack
from agentsensors._protocol import ToolCall, ToolResult

_CALLS_REMEMBERED = 40
# Tracebacks and first hits stand near an end of a result, and this runs on the event loop.
_GLANCE = 8_000
_PATTERN_ARGUMENTS = ("pattern", "query", "queries", "regex", "search", "symbol", "name")
# Options and paths, but for the test's name in `tests/test_fees.py::test_tier`.
_NO_NAME = re.compile(r"(?<!\S)(?:-[\w-]+|[\w.*-]*/[\w./*-]*)")
_CHANGED_LINE = re.compile(r"^[+-](?![+-]).*", re.MULTILINE)


def note_clues(call: ToolCall, result: ToolResult, context: Context) -> None:
    if clues := list(_clues(call, context.effects(call), context.original(result).text)):
        _recent(context).add(pack(clues))


def current_focus(context: Context) -> focus.Focus:
    """Every clue, with a strength that rises from a half for the oldest call to 1 for the latest."""
    calls = [unpack(packed) for _, packed in _recent(context).items()]
    return {clue: (1 + age / len(calls)) / 2 for age, clues in enumerate(calls, 1) for clue in clues}


def _recent(context: Context) -> Recent:
    return Recent(context.state, "clues", _CALLS_REMEMBERED)


def _clues(call: ToolCall, effects: Effects, text: str) -> Iterator[int]:
    if effects.reads and effects.is_read_only and not effects.mixes_output:
        return
    if effects.writes or effects.kind == "write":
        for written in _strings(call.args):
            yield from focus.line_clues(written[:_GLANCE])
    patterns = _strings([call.args.get(name) for name in _PATTERN_ARGUMENTS])
    commands = (_NO_NAME.sub(" ", command[:_GLANCE]) for command in effects.commands)
    yield from focus.name_clues(" ".join([*patterns, *commands])[:_GLANCE])
    for end in [text[:_GLANCE], text[-_GLANCE:]] if len(text) > _GLANCE else [text]:
        yield from focus.place_clues(end)
        if "\n@@" in end:
            yield from focus.line_clues("\n".join(_CHANGED_LINE.findall(end)))


def _strings(value: object, depth: int = 3) -> Iterator[str]:
    """The first few strings in a call's arguments, those of a list of edits included."""
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, Mapping | list | tuple):
        for item in list(value.values() if isinstance(value, Mapping) else value)[:8]:
            yield from _strings(item, depth - 1)
