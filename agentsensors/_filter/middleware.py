"""Replaces a test run's log with its verdict and its failures."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult

if TYPE_CHECKING:
    from agentsensors._runs.model import Run, Runner


@attrs.frozen(kw_only=True)
class OutputFilter:
    """Turns the output of a test run into compact JSON, and passes every other result unchanged.

    The log is kept for `read_output`. One that is shorter than its JSON passes too, with a warning if it
    could be mistaken for a good run.

    Attributes:
        runners: Readers for your own test runners, in any order. They read before the built-in ones.
        whole_under: Above 0, the filter puts saving turns before saving tokens. A run of up to this many
            tokens that did not pass stays whole. A longer one's report names every failing test function.
            What other commands of the line printed follows the report as text.
    """

    runners: "tuple[Runner, ...]" = attrs.field(default=(), converter=tuple)
    whole_under: int = attrs.field(
        default=0, validator=[attrs.validators.instance_of(int), attrs.validators.ge(0)]
    )

    cuts: ClassVar[bool] = True
    parses: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        run: Run | None = yield Offload(context.test_run, result)
        if run is None or context.original(result) is not result:  # a report from further in says more
            return result
        from agentsensors._filter.json_report import short_form

        mixes_output = context.effects(call).mixes_output
        render = partial(
            short_form, run, result.text, whole_under=self.whole_under, mixes_output=mixes_output
        )
        short: ToolResult = yield Offload(context.shorten, result, render)
        return short
