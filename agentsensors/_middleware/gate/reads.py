"""Works out which files a call really showed to the model."""

import codecs
import glob
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agentsensors import Context, Flow, Offload, ToolCall, ToolResult
from agentsensors._core.returns import decode, find_log
from agentsensors._middleware.gate.record import add_reads

# Many tools report a failure as ordinary text. Some put a few lines of header before the exit code.
_FAILURE_OPENING = re.compile(
    r"(?:error|failed|refused|cannot|could not|unable to|traceback)\b(?![./])"
    r"|<tool_use_error>|\[errno |\{\s*\"error\":\s*[\"{]|(?:cat|head|tail|sed|nl): "
)
_FAILURE_IN_FIRST_LINE = re.compile(
    r"no such file|not found|permission denied|access denied|does not exist"
    r"|exceeds (?:the )?(?:max|file)|shorter than the provided offset"
)
_FAILING_EXIT = re.compile(r"(?:.{0,80}\n){0,3}.{0,20}exit(?:ed with)? (?:code|status):? [1-9]")
# A range that could start past the end, as in `offset=90` or `90,99p`, or a command that may not have run.
_MAY_SHOW_NOTHING = re.compile(r"(?<![\w/.,-])(?:[2-9]|[1-9]\d+)(?![\d/._-])|/,/|[;&|]|\\n")
_NUMBERING = re.compile(r"(?:[^\s:]+:(?=\d+:)|L(?=\d+:))?[ \t\d:|\u2192]*")
_JSON_STRING = re.compile(r'"(?>(?:[^"\\]|\\.)*)"')
_SHORTEST_LINE = 4
_LINE_START = 20
_MAX_LINES = 5000
_MAX_FILES = 500
_MAX_BYTES = 1 << 18
_BINARY_PROBE_BYTES = 8000


def pass_and_note(call: ToolCall, context: Context, root: Path, paths: Sequence[str]) -> Flow:
    """Pass the call inward, and note which of `paths` its result shows once it is delivered.

    One file and a clean result are taken on trust. Otherwise a part may have failed or been cut, so the
    files' own lines are looked for in the result.
    """
    result: ToolResult = yield call
    is_trusted = len(paths) == 1 and not _is_pattern(paths[0]) and _is_clean(result, call)
    lines = {} if is_trusted else (yield Offload(_telling_lines, root, paths))

    def note(delivered: ToolResult) -> None:
        if _is_withheld(context.original(delivered), delivered):
            return
        if not is_trusted:
            add_reads(context.state, _evident(lines, delivered, call), call.turn)
        elif delivered is result or _is_clean(delivered, call):
            add_reads(context.state, paths, call.turn)

    context.on_delivery(note)
    return result


def is_binary(path: Path) -> bool:
    """Whether a file holds no text that a model could read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_BINARY_PROBE_BYTES)
            return b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return False


def _is_withheld(whole: ToolResult, delivered: ToolResult) -> bool:
    """Whether a limit left the model nothing of the output, not even the start of a line."""
    if whole is delivered:
        return False
    starts = (line.strip()[:_LINE_START] for text in _texts(whole) for line in text.splitlines())
    shown = "\n".join(_texts(delivered))
    return not any(start in shown for start in islice(starts, _MAX_LINES) if len(start) >= _SHORTEST_LINE)


def _is_clean(result: ToolResult, call: ToolCall) -> bool:
    if result.is_error or result.exit_code:
        return False
    if not result.text or result.text.isspace():
        # A whole file comes back empty only from a fake, or as an image.
        return not _MAY_SHOW_NOTHING.search(str(call.args))
    is_wrapped = result.text.startswith("{") and len(result.text) < 2000  # a failure's report is short
    return not _reports_failure(result.text) and not (is_wrapped and find_log(result).exit_code)


def _reports_failure(text: str) -> bool:
    start = text[:300].lower().lstrip()
    return bool(
        _FAILURE_OPENING.match(start)
        or _FAILURE_IN_FIRST_LINE.search(start.partition("\n")[0], 0, 230)
        or ("exit" in start and _FAILING_EXIT.match(start))
    )


def _is_pattern(path: str) -> bool:
    return "*" in path or not path.isprintable()  # the shell reader's marks are not printable


def _telling_lines(root: Path, paths: Iterable[str]) -> dict[str, set[str]]:
    """For each file, the lines that tell it from the others. One without any counts once it is asked for."""
    lines = {}
    for path in islice((file for named in paths for file in _files(root, named)), _MAX_FILES):
        with suppress(OSError, ValueError):
            if (root / path).is_file():
                lines[path.removeprefix(f"{root.as_posix()}/")] = _own_lines(root / path)
    counts = Counter(line for own in lines.values() for line in own)
    return {path: {line for line in own if counts[line] == 1} or own for path, own in lines.items()}


def _files(root: Path, path: str) -> Iterable[str]:
    if not path.isprintable():
        from agentsensors._effects.shell import matches

        return matches((root / path).as_posix())
    return glob.iglob(path, root_dir=root, recursive=True) if "*" in path else [path]  # noqa: PTH207


def _own_lines(path: Path) -> set[str]:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES)
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data)
    except UnicodeError:  # many read tools fail on it, however often they are asked
        return set()
    lines = _lines(decode(data))
    return {line for line in lines if len(line) >= _SHORTEST_LINE} or lines


def _lines(text: str) -> set[str]:
    """The lines of a text, less any numbering that a tool has put before them."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    return {_NUMBERING.sub("", line, count=1) or line.split()[-1] for line in lines if line}


def _texts(result: ToolResult) -> Iterator[str]:
    """A result's text, and the strings in it if it is JSON."""
    yield result.text
    if result.text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(result.text)
            yield from map(json.loads, _JSON_STRING.findall(result.text))


def _evident(lines: Mapping[str, set[str]], result: ToolResult, call: ToolCall) -> list[str]:
    shown = {line for text in _texts(result) for line in _lines(text)}
    found = {path for path, own in lines.items() if not own.isdisjoint(shown)}
    if not found and _is_clean(result, call):  # a fake, or a tool that shows files in a form of its own
        return list(lines)
    return [path for path, own in lines.items() if path in found or not own]
