"""Replaces a test run's log with its verdict and its failures."""

import json
from functools import partial
from typing import ClassVar

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.protocol import Context, Flow, Offload
from agentsensors._middleware.reading import Reading, read_run
from agentsensors._outputs.fitting import largest_that_fits, offer_shorter
from agentsensors._runs import Report, Runner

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

    runners: tuple[Runner, ...] = attrs.field(default=(), converter=tuple[Runner, ...])

    cuts: ClassVar[bool] = True
    parses: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        reading = yield from read_run(call, result, context, self.runners)
        if reading is None or reading.is_reported:
            return result
        report, text = yield Offload(_filter, reading)
        offer_shorter(context, text, partial(largest_that_fits, report.render, report.sizes))
        return result if text == result.text else reading.report(result, text)


def _filter(reading: Reading) -> tuple[Report, str]:
    raw = reading.text
    report = Report(reading.run, reading.notes, reading.handle, len(raw))
    sizes = report.sizes_with_all_failures
    text = largest_that_fits(report.render, sizes, lambda text: len(text) <= _COMFORTABLE_LENGTH)
    text = text or report.render(sizes[0])
    return report, text if len(text) < len(raw) else raw + _warning(reading)


def _warning(reading: Reading) -> str:
    """The verdict, for a log that passes whole and is long or could be mistaken for a good run."""
    run = reading.run
    is_plain = run.verdict == "passed" or (run.failures and run.verdict != "incomplete")
    if is_plain and len(reading.text) <= _SCREENFUL:
        return ""
    note = "" if is_plain or not run.notes else " ".join(run.notes[0][:_SCREENFUL].split())

    def render(length: int) -> str:
        return "\n" + json.dumps({"verdict": run.verdict} | ({"note": note[:length]} if length else {}))

    sizes = range(min(len(note), _WARNING_LENGTH) + 1)
    return largest_that_fits(render, sizes, lambda text: len(text) <= _WARNING_LENGTH) or ""
