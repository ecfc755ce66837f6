"""The tool that reads back what a middleware cut."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice

import attrs

from agentsensors._pipeline.store import Handles
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.characters import count_lines, encodable, range_end
from agentsensors._text.fitting import Shorten, largest_that_fits
from agentsensors._tools.specs import ToolSpec
from agentsensors._tools.toolbox import FunctionTool

READ_OUTPUT = "read_output"

_PAGE_LENGTH = 12_000
_MATCHES_PER_PAGE = 50
_MATCH_MARGIN = 100


@attrs.frozen
class _Request:
    handle: str
    start_line: int
    end_line: int | None
    search: str | None
    offset: int | None

    def continuation(self, offset: int) -> str:
        search = f", search={self.search!r}" if self.search else ""
        end = "" if self.end_line is None else f", end_line={self.end_line}"
        return f'More: {READ_OUTPUT}("{self.handle}"{search}, offset={offset}{end})'


def read_output(
    handle: str,
    start_line: int = 1,
    end_line: int | None = None,
    search: str | None = None,
    offset: int | None = None,
) -> _Request:
    """Read the original of a tool result that was cut or summarised, a page at a time.

    Args:
        handle: The handle that the shortened result gave.
        start_line: The first line to read, counted from 1.
        end_line: The last line to read.
        search: List only the lines that contain this text, in any case, with their numbers.
        offset: The character at which to go on, as the previous page gave it. Replaces start_line.
    """
    # Models fill unused arguments with 0, which must not override the ones that they mean.
    return _Request(_unquoted(handle), max(start_line, 1), end_line or None, search, offset or None)


@cache
def read_output_spec() -> ToolSpec:
    return ToolSpec.from_function(read_output)


def handle_in(call: ToolCall) -> str:
    """The handle that a call to `read_output` asks for."""
    return _unquoted(str(call.args.get("handle")))


def answer_read_output(call: ToolCall, handles: Handles, offer: Callable[[str, Shorten], None]) -> Flow:
    """A page is verbatim text, one added newline, and a last line in brackets that says where it stands.

    `offer` is told how to make the page shorter, since a page that was cut blindly could not be continued.
    """
    prepared = FunctionTool(read_output_spec()).prepare(call.args)
    if isinstance(prepared, ToolResult):
        return prepared
    try:
        shorten = yield Offload(_open, handles, prepared())
    except LookupError as error:
        return ToolResult(f"Error: {error}", is_error=True)
    page = shorten(lambda text: True)
    offer(page, shorten)
    return ToolResult(page)


def _unquoted(handle: str) -> str:
    return handle.strip().strip("\"'")


def _open(handles: Handles, request: _Request) -> Shorten:
    try:
        text = handles.load(request.handle)
    except LookupError as error:
        raise LookupError(f"{error} Check the handle, or run the tool again.") from None
    lines = count_lines(text)
    start = _line_start(text, request.start_line) if request.offset is None else max(request.offset, 0)
    stop = len(text) if request.end_line is None else _line_start(text, request.end_line + 1)
    if start >= stop and text:
        raise LookupError(f"That range is empty: the output has {lines} lines and {len(text)} characters.")
    first_line = text.count("\n", 0, start) + 1
    if request.search:
        matches = list(islice(_matches(text, request.search, start, stop, first_line), _MATCHES_PER_PAGE + 1))
        counts = range(min(len(matches), 1), min(len(matches), _MATCHES_PER_PAGE) + 1)

        def match_page(count: int) -> str:
            if not matches:
                return f"[No line contains {request.search!r:.80}.]"
            more = request.continuation(matches[count][0]) if count < len(matches) else "No more matches."
            return "".join(f"{encodable(line)}\n" for _, line in matches[:count]) + f"[{more}]"

        return partial(largest_that_fits, match_page, counts)

    def page(length: int) -> str:
        end = range_end(text, start, length) if start + length < stop else stop
        last_line = first_line + text.count("\n", start, end - 1)
        more = f" {request.continuation(end)}" if end < stop else ""
        return f"{encodable(text[start:end])}\n[Lines {first_line}-{last_line} of {lines}.{more}]"

    return partial(largest_that_fits, page, range(min(stop - start, 1), min(stop - start, _PAGE_LENGTH) + 1))


def _line_start(text: str, line: int) -> int:
    starts = (found.start() for found in re.finditer("(?m)^", text))
    return next(islice(starts, min(max(line - 1, 0), len(text) + 1), None), len(text))


def _matches(text: str, search: str, start: int, stop: int, line: int) -> Iterator[tuple[int, str]]:
    """Each match's offset, and its line's number and text. A long line is clipped around the match."""
    pattern = re.compile(re.escape(search), re.IGNORECASE)
    while found := pattern.search(text, start, stop):
        line += text.count("\n", start, found.start())
        left, right = max(found.start() - _MATCH_MARGIN, 0), found.end() + _MATCH_MARGIN
        left = text.rfind("\n", left, found.start()) + 1 or left
        line_end = text.find("\n", found.end(), right)
        right = right if line_end < 0 else line_end
        is_clipped = (left > 0 and text[left - 1] != "\n") or (line_end < 0 and right < len(text))
        yield found.start(), f"{line}{f' (part, offset={left})' if is_clipped else ''}: {text[left:right]}"
        # The next search starts at the match's end if the line was clipped, so that no match is skipped.
        start = max(found.end(), right - len(search) + 1) if line_end < 0 else right
        line += text.count("\n", found.start(), start)
