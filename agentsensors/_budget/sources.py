"""Tells from a call what kind of text its result is, and reads the line numbers that a tool has added."""

import json
import logging
import re
from typing import Literal, NamedTuple

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._protocol import ToolCall, ToolResult

logger = logging.getLogger("agentsensors")

# `tail` as a command, but not `tail -n +20`, which asks for all from line 20 on.
_TAIL = re.compile(r"(?:^|[\s|;&(/'\"])tail\s(?![^|;&\n]{0,40}\+\d)")
# `head -n 300`, `tail -300`, `sed -n '40,300p'` and `awk 'NR>=40'`.
_RANGE_COMMAND = re.compile(r"\b(?:head|tail) +-|\bsed\b[^|\n]{0,40}\d,[+$\d]+ ?p|\bNR ?[<>=]")
_RANGE_ARGUMENT = re.compile(r"offset|limit|range|line|head|tail|start|end", re.IGNORECASE)
_LOG_FILE = re.compile(r"\.(?:log|out|err)(?:\.\d+)?$")
_EXIT_FIELDS = ("exit_code", "exitCode", "exit_status", "returncode", "return_code")
# A number and what parts it from the text: a tab from `cat -n` and `nl`, an arrow from Claude Code, a bar
# from Cline, and a colon or a dash from `grep -n`. `nl` may leave the tab off an empty line.
_GUTTER = re.compile(r" {0,8}L?(\d{1,9})(?:\t|→| ?\| ?|[:-]|\r?$)")
# What a tool may say after a file's last line.
_MOST_NOTE_LINES = 10


@attrs.frozen
class ResultSource:
    """What a call tells about its result.

    Attributes:
        kind: `"file"` for the contents of files, of which whatever is kept must be verbatim. `"lookup"` for
            other output of a call that only looks, which may be a search. `"log"` for all else.
        is_range: The agent named the lines that it wants.
        paths: The files.
        is_wrapped: The files come inside the tool's own JSON, like `{"stdout": ..., "exit_code": 0}`.
    """

    kind: Literal["file", "lookup", "log"]
    is_range: bool = False
    paths: tuple[str, ...] = ()
    is_wrapped: bool = False

    @property
    def is_verbatim(self) -> bool:
        """Whether the result is a file itself, so that even JSON must stay as it is written."""
        return self.kind == "file" and not self.is_wrapped


def source_of(call: ToolCall, result: ToolResult, context: Context) -> ResultSource:
    try:
        effects = context.effects(call)
    except Exception:  # a faulty rule, and of all cuts an unbroken range misleads least
        logger.exception("Could not tell what %s does", call.name)
        return ResultSource("file")
    is_range = _names_a_range(call, effects)
    # The cuts of files and searches would drop the end, where a log has its news and a failure its message.
    if not effects.is_read_only or effects.kind == "bookkeeping" or _asks_for_the_end(call, effects):
        return ResultSource("log", is_range)
    if effects.kind != "read" and not effects.reads:
        return ResultSource("lookup", is_range)
    is_wrapped = isinstance(result.value, dict | list) or wrapped_exit_code(result.text) is not None
    if result.is_error or (not is_wrapped and effects.reads and all(map(_LOG_FILE.search, effects.reads))):
        return ResultSource("log", is_range)
    return ResultSource("file", is_range, effects.reads, is_wrapped)


def wrapped_exit_code(text: str) -> int | None:
    """The exit code that a tool has put inside its own JSON."""
    if not text.lstrip().startswith("{"):
        return None
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return next((fields[name] for name in _EXIT_FIELDS if type(fields.get(name)) is int), None)


def _names_a_range(call: ToolCall, effects: Effects) -> bool:
    if effects.kind == "read":
        given = (name for name, value in call.args.items() if value and value is not True)
        return any(map(_RANGE_ARGUMENT.search, given))
    return any(map(_RANGE_COMMAND.search, effects.commands))


def _asks_for_the_end(call: ToolCall, effects: Effects) -> bool:
    offset = call.args.get("offset")
    counts_back = isinstance(offset, int) and offset < 0
    return bool(call.args.get("tail")) or counts_back or any(map(_TAIL.search, effects.commands))


class ResultLine(NamedTuple):
    """One line of a result.

    Attributes:
        raw: The line as the tool gave it, without its newline.
        text: The same without its number.
        number: The number that the tool gave it, if any.
    """

    raw: str
    text: str
    number: int | None = None


def split_lines(text: str) -> list[ResultLine]:
    """The lines of `text`, counted as `read_output` counts them."""
    raws = text.removesuffix("\n").split("\n")
    gutters = {at: found for at, raw in enumerate(raws) if (found := _GUTTER.match(raw))}
    numbers = {at: int(gutter[1]) for at, gutter in gutters.items()}
    lines = [ResultLine(raw, raw) for raw in raws]
    for at, number in numbers.items():
        # Times, dates and data start with numbers too, but only line numbers count up by one.
        if numbers.get(at - 1) == number - 1 or numbers.get(at + 1) == number + 1:
            lines[at] = ResultLine(raws[at], raws[at][gutters[at].end() :], number)
    return lines


def without_padding(text: str) -> str:
    """A whole source file less the spaces that right-align the line numbers which a tool has added.

    A tool numbers from the first line to about the last. Any other numbers are the file's own.
    """
    lines = split_lines(text)
    count = next((at for at, line in enumerate(lines) if line.number != at + 1), len(lines))
    if count < len(lines) - _MOST_NOTE_LINES:
        return text
    *numbered, rest = text.split("\n", count)
    return "\n".join([*(raw.lstrip(" ") for raw in numbered), rest])
