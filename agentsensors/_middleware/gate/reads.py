"""Works out which files a call really showed to the model."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.fitting import was_withheld
from agentsensors._core.protocol import Context, Flow, Offload
from agentsensors._core.returns import decode, find_log
from agentsensors._middleware.gate.record import add_reads

# Many tools report a failure as ordinary text.
_FAILURE = re.compile(
    r"\s*(?:\Z|(?:error|failed|refused)\b|<tool_use_error>|(?:cat|head|tail|sed|nl): "
    r"|.{0,200}(?:no such file|not found|permission denied|access denied|does not exist)"
    r"|.{0,20}exit(?:ed with)? (?:code|status):? [1-9])"
)
_NUMBERING = " \t0123456789:|\u2192"
_SHORTEST_LINE = 4
_MAX_FILES = 500
_MAX_BYTES = 1 << 18


def pass_and_note(call: ToolCall, context: Context, root: Path, paths: Sequence[str]) -> Flow:
    """Pass the call inward, and note which of `paths` its result shows once it is delivered.

    One file and a clean result are taken on trust. Otherwise a part may have failed or been cut, so the
    files' own lines are looked for in the result.
    """
    result: ToolResult = yield call
    is_simple = len(paths) == 1 and not _is_pattern(paths[0]) and _is_clean(result)
    lines = {} if is_simple else (yield Offload(_telling_lines, root, paths))

    def note(delivered: ToolResult) -> None:
        if was_withheld(context):
            return
        if not is_simple:
            add_reads(context.state, _evident(lines, delivered), call.turn)
        elif delivered is result or _is_clean(delivered):
            add_reads(context.state, paths, call.turn)

    context.on_delivery(note)
    return result


def _is_clean(result: ToolResult) -> bool:
    if result.is_error or result.exit_code:
        return False
    is_wrapped = result.text.startswith("{") and len(result.text) < 2000  # a failure's report is short
    return not _FAILURE.match(result.text[:300].lower()) and not (is_wrapped and find_log(result).exit_code)


def _is_pattern(path: str) -> bool:
    return "*" in path or not path.isprintable()  # the shell reader's marks are not printable


def _telling_lines(root: Path, paths: Iterable[str]) -> dict[str, set[str]]:
    """For each file, the lines that none of the others has."""
    lines = {}
    for path in islice((file for named in paths for file in _files(root, named)), _MAX_FILES):
        with suppress(OSError, ValueError):
            if (root / path).is_file():
                with (root / path).open("rb") as file:
                    lines[path.removeprefix(f"{root.as_posix()}/")] = _lines(decode(file.read(_MAX_BYTES)))
    counts = Counter(line for own in lines.values() for line in own)
    return {path: {line for line in own if counts[line] == 1} or own for path, own in lines.items()}


def _files(root: Path, path: str) -> Iterable[str]:
    if not path.isprintable():
        from agentsensors._shell import matches

        return matches((root / path).as_posix())
    return glob.iglob(path, root_dir=root, recursive=True) if "*" in path else [path]  # noqa: PTH207


def _lines(text: str) -> set[str]:
    stripped = (line.lstrip(_NUMBERING).rstrip() for line in text.splitlines())
    return {line for line in stripped if len(line) >= _SHORTEST_LINE}


def _evident(lines: Mapping[str, set[str]], result: ToolResult) -> list[str]:
    shown = _lines(result.text) | _lines(find_log(result).text)
    found = {path for path, own in lines.items() if not own.isdisjoint(shown)}
    if not found and _is_clean(result):  # the tool shows files in a form of its own
        return list(lines)
    has_run = bool(found) or not result.is_error  # enough for a file with nothing to show
    return [path for path, own in lines.items() if path in found or (has_run and not own)]
