"""Tells from a call what kind of text its result is, and reads the line numbers that a tool has added."""

import re
from itertools import pairwise
from typing import Literal, NamedTuple

from agentsensors._effects.effects import Effects
from agentsensors._protocol import ToolCall, ToolResult
from agentsensors._text.json_text import NumberText, parse_json

# `tail` as a command, but not `tail -n +20`, which asks for all from line 20 on.
_TAIL = re.compile(r"(?:^|[\s|;&(/'\"])tail\s(?![^|;&\n]{0,40}\+\d)")
# `head -n 300`, `tail -300`, `sed -n '40,300p'`, lines that `awk` picks, and `grep -A 30`.
_RANGE_COMMAND = re.compile(
    r"\b(?:head|tail) +-|\bsed\b[^|\n]{0,40}\d,[+$\d]+ ?p|\bawk |\b(?:grep|rg)\b[^|\n]{0,200} -\w*[ABC] ?\d"
)
_RANGE_ARGUMENT = re.compile(r"(?i)offset|limit|range|line|head|tail|start|end")
_LOG_FILE = re.compile(r"\.(?:log|out|err)(?:\.\d+)?$")
_EXIT_FIELDS = ("exit_code", "exitCode", "exit_status", "returncode", "return_code")
# A number and what parts it from the text: a tab from `cat -n` and `nl`, an arrow from Claude Code, a bar
# from Cline, and a colon or a dash from `grep -n`. `nl` may leave the tab off an empty line.
_GUTTER = re.compile(r" {0,8}L?(\d{1,9})(?:\t|→| ?\| ?|[:-]|\r?$)")
# What a tool may say after a file's last line.
_MOST_NOTE_LINES = 10


def kind_of(call: ToolCall, result: ToolResult, effects: Effects) -> Literal["file", "lookup", "log"]:
    """What kind of text a result is.

    Of a `"file"`, whatever is kept must be verbatim. A `"lookup"` is other output of a call that only looks,
    which may be a search. All else is a `"log"`.
    """
    # The cuts of files and searches would drop the end, where a log has its news and a failure its message.
    offset = call.args.get("offset")
    counts_back = isinstance(offset, int) and offset < 0
    asks_for_the_end = call.args.get("tail") or counts_back or any(map(_TAIL.search, effects.commands))
    if not effects.is_read_only or effects.kind == "bookkeeping" or asks_for_the_end:
        return "log"
    if effects.kind != "read" and not effects.reads:
        return "lookup"
    is_log_file = effects.reads and all(map(_LOG_FILE.search, effects.reads)) and not is_wrapped(result)
    return "log" if result.is_error or is_log_file else "file"


def is_wrapped(result: ToolResult) -> bool:
    """Whether a file comes inside the tool's own JSON, like `{"stdout": ..., "exit_code": 0}`."""
    return isinstance(result.value, dict | list) or wrapped_exit_code(result.text) is not None


def wrapped_exit_code(text: str) -> str | None:
    """The exit code that a tool has put inside its own JSON."""
    fields = parse_json(text)
    codes = [fields.get(name) for name in _EXIT_FIELDS] if isinstance(fields, dict) else []
    return next((code for code in codes if isinstance(code, NumberText)), None)


def names_a_range(call: ToolCall, effects: Effects) -> bool:
    if effects.kind == "read":
        given = (name for name, value in call.args.items() if value and value is not True)
        return any(map(_RANGE_ARGUMENT.search, given))
    return any(map(_RANGE_COMMAND.search, effects.commands))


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
    lines = [ResultLine(raw, raw) for raw in text.removesuffix("\n").split("\n")]
    gutters = (_GUTTER.match(line.raw) for line in lines)
    for at, (first, second) in enumerate(pairwise(gutters)):
        # Times, dates and data start with numbers too, but only line numbers count up by one.
        if first and second and int(first[1]) + 1 == int(second[1]):
            lines[at : at + 2] = (
                ResultLine(one.string, one.string[one.end() :], int(one[1])) for one in (first, second)
            )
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
