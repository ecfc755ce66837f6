"""Short numbers that say whether two calls, edits or results are the same."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from agentsensors._protocol import ToolCall, ToolResult

if TYPE_CHECKING:
    from agentsensors._runs.model import Run

# Arguments in which a model explains a call. It words them anew each time.
_COMMENTS = ("description", "explanation", "justification", "instruction", "thought", "reason")

# What differs between two runs of one command though nothing has changed. A match never starts inside a
# word or a number, which keeps the search linear.
_NOISE = re.compile(
    r"""(?<![\w.])(?:
        \d++(?:\.\d++)?\ ?(?:[mnu\u00b5]?s|secs?|seconds?|m\d[\d.]*+s)\b    # a duration
      | (?:\d{4}[-/]\d\d[-/]\d\d[T\ ])?\d\d?:\d\d:\d\d(?:[.,]\d++)?         # a time of day
      | 1\d{9}(?:\d{3}|\.\d++)?\b                                           # seconds since 1970
      | 0x[0-9a-fA-F]{6,}+                                                  # an address
      | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}                         # a UUID
      | (?i:pid|seed|chunk\ id)[\ :=]++\w++                                 # a number that a tool draws
      | pytest-\d++ | tmp\w{8}\b | go-build\d++                             # a temporary folder
    )""",
    re.VERBOSE,
)
# A patch marks its lines with a sign, which its inverse turns round.
_TOKEN = re.compile(r"^[-+]|(\w+|\S)", re.MULTILINE)


def of_text(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def of_call(call: ToolCall) -> int:
    args = {str(name): value for name, value in call.args.items() if name not in _COMMENTS}
    return of_text(json.dumps([call.name, sorted(args.items())], default=str))


def of_edit(call: ToolCall) -> int:
    """The same for an edit and its inverse, which hold the same words in another order."""
    texts = _strings({name: value for name, value in call.args.items() if name not in _COMMENTS})
    return of_text(" ".join(sorted(filter(None, _TOKEN.findall("\n".join(texts))))))


def of_result(result: ToolResult, run: "Run | None", *, shows_file: bool) -> int:
    """A test run counts by what failed, since its log may come in any order. A file's times are content."""
    text = result.text
    if run and run.failures:
        text = "\n".join(sorted(f"{one.test} {one.line} {one.message} {one.output}" for one in run.failures))
    return of_text(f"{result.is_error} {result.exit_code} {text if shows_file else _NOISE.sub('', text)}")


def of_failures(run: "Run") -> set[int]:
    """One number for each failing test and its kind of error. A new wrong value is still the same failure."""
    return {of_text(f"{one.test} {one.exception} {one.file}") for one in run.failures}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
    else:
        yield str(value)
