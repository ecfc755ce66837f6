"""What a result's text tells: whether the call failed, and whose lines it holds."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from agentsensors._protocol import ToolCall, ToolResult

# Many tools report a failure as ordinary text. To take a file's own words for one costs nothing, since its
# lines are then looked for, and found.
_FAILURE_OPENING = re.compile(
    r"(?:error|failed|refused|cannot|could not|unable to|traceback|killed|terminated)\b(?![./])"
    r"|<tool_use_error>|\[errno |\{\s*\"error\":\s*[\"{]|(?:cat|head|tail|sed|nl): "
)
_FAILURE_IN_FIRST_LINE = re.compile(
    r"no such file|not found|permission denied|access denied|does not exist"
    r"|exceeds (?:the )?(?:max|file)|shorter than the provided offset"
)
# A call that never finished. Some tools say so only after a few lines of header.
_UNFINISHED = re.compile(
    r"timed[ _]out|time-?out|deadline exceeded|interrupted|cancell?ed|aborted|rejected"
    r"|running in (?:the )?background|(?:process|still) running"
)
# A failing exit code, within a few lines of header or as a field of a JSON report.
_FAILING_EXIT = re.compile(r"(?:.{0,80}\n){0,3}.{0,20}exit(?:ed with)? (?:code|status):? [1-9]")
_FAILING_FIELD = re.compile(r'"(?:exit|return)_?(?:code|status)":\s*-?[1-9]', re.IGNORECASE)
# A range that could start past the end, as in `offset=90` or `90,99p`, or a command that may not have run.
_MAY_SHOW_NOTHING = re.compile(r"(?<![\w/.,-])(?:[2-9]|[1-9]\d+)(?![\d/._-])|/,/|[;&|]|\\n")
# What tools put before a line: `a.py:12:`, `L12:`, or a number with a tab, a bar or an arrow.
_NUMBERING = re.compile(r"(?:[^\s:]+:(?=\d+:)|L(?=\d+:))?[ \t\d:|\u2192]*")
_JSON_STRING = re.compile(r'"(?>(?:[^"\\]|\\.)*)"')
_SHORTEST_LINE = 4
_LINE_START = 20
_MAX_LINES = 5000


def is_clean(result: ToolResult, call: ToolCall) -> bool:
    """Whether nothing in the result says that the call failed or showed nothing."""
    if result.is_error or result.exit_code:
        return False
    text = result.text
    if not text or text.isspace():
        # A whole file comes back empty only from a fake, or as an image.
        return not _MAY_SHOW_NOTHING.search(str(call.args))
    start = text[:300].lower().lstrip()
    is_report = text.startswith("{") and len(text) < 2000  # a failure's report is short
    return not (
        _FAILURE_OPENING.match(start)
        or _FAILURE_IN_FIRST_LINE.search(start.partition("\n")[0], 0, 230)
        or _UNFINISHED.search(start)
        or ("exit" in start and _FAILING_EXIT.match(start))
        or (is_report and _FAILING_FIELD.search(text))
    )


def is_withheld(whole: ToolResult, delivered: ToolResult) -> bool:
    """Whether a limit left the model nothing of the output, not even the start of a line."""
    if whole is delivered:
        return False
    starts = (line.strip()[:_LINE_START] for text in _texts(whole) for line in text.splitlines())
    shown = "\n".join(_texts(delivered))
    return not any(start in shown for start in islice(starts, _MAX_LINES) if len(start) >= _SHORTEST_LINE)


def telling_lines(contents: Mapping[str, bytes]) -> dict[str, set[str]]:
    """For each file, the lines that tell it from the others, or all its lines if none does."""
    lines = {path: _own_lines(data) for path, data in contents.items()}
    counts = Counter(line for own in lines.values() for line in own)
    return {path: {line for line in own if counts[line] == 1} or own for path, own in lines.items()}


def files_shown(lines: Mapping[str, set[str]], result: ToolResult) -> list[str]:
    """The files of which a telling line is in the result. One without lines counts once asked for."""
    shown = lines_of(result)
    return [path for path, own in lines.items() if not own or not own.isdisjoint(shown)]


def lines_of(result: ToolResult) -> set[str]:
    """The lines that a result shows."""
    return {line for text in _texts(result) for line in lines_in(text)}


def lines_in(text: str) -> set[str]:
    """The lines of a text, less any numbering that a tool has put before them."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    return {_NUMBERING.sub("", line, count=1) or line.split()[-1] for line in lines if line}


def _own_lines(data: bytes) -> set[str]:
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(data)  # `data` may end within a character
    except UnicodeError:  # many read tools fail on it, however often they are asked
        return set()
    lines = lines_in(text)
    return {line for line in lines if len(line) >= _SHORTEST_LINE} or lines


def _texts(result: ToolResult) -> Iterator[str]:
    """A result's text, and the strings in it if it is JSON."""
    yield result.text
    if result.text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(result.text)
            yield from map(json.loads, _JSON_STRING.findall(result.text))
