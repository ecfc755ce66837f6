"""Replaces a test run's log with its verdict and its failures, and folds a checker's output."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult

if TYPE_CHECKING:
    from agentsensors._runs.model import Runner

_FEWEST_CHARACTERS = 1000  # nothing shorter is folded, so a hook need not load the readers of diagnostics


@attrs.frozen(kw_only=True)
class OutputFilter:
    """Turns the output of a test run into compact JSON, and folds that of compilers and linters.

    Every other result passes unchanged. The log is kept for `read_output`. One that is shorter than its JSON
    passes too, with a warning if it could be mistaken for a good run.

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
    intercepts: ClassVar[frozenset[str]] = frozenset()

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        if context.effects(call).kind not in ("shell", "test", "unknown"):
            return result
        if context.original(result) is not result:  # a report from further in says more
            return result
        short: ToolResult = yield Offload(self._shorten, call, result, context)
        return short

    def _shorten(self, call: ToolCall, result: ToolResult, context: Context) -> ToolResult:
        if run := context.test_run(result):
            from agentsensors._filter.json_report import short_form

            mixes_output = context.effects(call).mixes_output
            render = partial(
                short_form, run, result.text, whole_under=self.whole_under, mixes_output=mixes_output
            )
            return context.shorten(result, render)
        checked = len(result.text) > _FEWEST_CHARACTERS and context.checker_run(result)
        if not (checked and checked.diagnostics):
            return result
        from agentsensors._runs.diagnostics import FOLD_OVER, checker_report, is_within

        if is_within(result.text, max(FOLD_OVER, self.whole_under)):
            return result
        return context.shorten(result, partial(checker_report, checked, {}, result.text))
