"""Replaces a test run's log with its verdict and its failures."""

import json
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors import Context, Fits, Flow, Offload, ToolCall, ToolResult
from agentsensors._outputs.fitting import largest_that_fits

if TYPE_CHECKING:
    from agentsensors import Run, Runner

_COMFORTABLE_LENGTH = 12_000
_SCREENFUL = 2000
_WARNING_LENGTH = 200


@attrs.frozen(kw_only=True)
class OutputFilter:
    """Turns the output of a test run into compact JSON, and passes every other result unchanged.

    The log is kept for `read_output`. One that is shorter than its JSON passes too, with a warning if it
    could be mistaken for a good run.

    Attributes:
        runners: Readers for your own test runners, which are tried before the built-in ones.
    """

    runners: "tuple[Runner, ...]" = attrs.field(default=(), converter=tuple)

    cuts: ClassVar[bool] = True
    parses: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        run: Run | None = yield Offload(context.test_run, result)
        if run is None or context.original(result) is not result:  # a report from further in says more
            return result
        from agentsensors._runs import run_notes

        notes = run_notes(run, keep_other_output=context.effects(call).mixes_output)
        short: ToolResult = yield Offload(context.shorten, result, partial(_render, run, notes, result.text))
        return short


def _render(run: "Run", notes: list[str], raw: str, handle: str | None, fits: Fits) -> str | None:
    """The JSON, unless the log itself is shorter."""
    from agentsensors._runs import JsonReport

    report = JsonReport(run, notes, handle, len(raw))
    sizes = report.sizes_with_all_failures
    text = largest_that_fits(report.render, sizes, lambda text: len(text) <= _COMFORTABLE_LENGTH)
    text = text or report.render(sizes[0])
    text = text if len(text) < len(raw) else raw + _warning(run, raw)
    return text if fits(text) else largest_that_fits(report.render, report.sizes, fits)


def _warning(run: "Run", raw: str) -> str:
    """The verdict, for a log that passes whole and is long or could be mistaken for a good run."""
    is_plain = run.verdict == "passed" or (run.failures and run.verdict != "incomplete")
    if is_plain and len(raw) <= _SCREENFUL:
        return ""
    note = "" if is_plain or not run.notes else " ".join(run.notes[0][:_SCREENFUL].split())

    def render(length: int) -> str:
        return "\n" + json.dumps({"verdict": run.verdict} | ({"note": note[:length]} if length else {}))

    sizes = range(min(len(note), _WARNING_LENGTH) + 1)
    return largest_that_fits(render, sizes, lambda text: len(text) <= _WARNING_LENGTH) or ""
