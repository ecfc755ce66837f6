"""Folds a failing run into its root causes."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.fitting import Fits
from agentsensors._workspace.protocol import Workspace
from agentsensors._workspace.roots import kept_root

if TYPE_CHECKING:
    from agentsensors._clusterer.cluster import Cluster
    from agentsensors._clusterer.report.text import CauseReport
    from agentsensors._runs.model import Run, Runner

# The promise is 1,000 tokens by the real tokenizer, so this leaves room for the estimate's error.
_REPORT_TOKENS = 820
_LAST_RUN = "last_run"


@attrs.frozen
class FailureClusterer:
    """Replaces a failing test run with its root causes, upstream first, in under 1,000 tokens.

    Any other result passes unchanged.

    Attributes:
        root: The project's folder, or its `Workspace`. Source is parsed, never imported. Without readable
            source, failures are clustered by their tracebacks.
        runners: Readers of further runners' output, as for `OutputFilter`.
    """

    root: Path | Workspace = attrs.field(converter=kept_root)
    runners: "tuple[Runner, ...]" = attrs.field(default=(), converter=tuple, kw_only=True)

    cuts: ClassVar[bool] = True
    parses: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        run: Run | None = yield Offload(context.test_run, result)
        if run is not None:
            result = yield Offload(self._report, call, result, run, context)
        return result

    def cluster(self, run: "Run") -> "list[Cluster]":
        """A run's clusters in report order. Each of its failures is in exactly one.

        Raises:
            TypeError: `run` is no `Run`, as when `parse_run` found none.
        """
        from agentsensors._clusterer.find import find_clusters
        from agentsensors._runs.model import Run

        if not isinstance(run, Run):
            raise TypeError(
                f"cluster() takes a Run, such as parse_run() gives for a test log, not {run!r:.60}."
            )
        return find_clusters(run, self.root).clusters

    def _report(self, call: ToolCall, result: ToolResult, run: "Run", context: Context) -> ToolResult:
        from agentsensors._clusterer.find import find_clusters
        from agentsensors._clusterer.report.history import Rerun, call_words, recalled
        from agentsensors._clusterer.report.text import CauseReport
        from agentsensors._runs.notes import OTHER_OUTPUT, run_notes

        findings = find_clusters(run, self.root, call_words(call.args))
        rerun = Rerun(run, findings.clusters, call.args)
        before = recalled(context.state.get(_LAST_RUN))
        context.state.set(_LAST_RUN, rerun.remembered(before))
        # Bare names of tests give nothing to fold by.
        if not any(cluster.locations or cluster.failures[0].message for cluster in findings.clusters):
            return result
        mixes_output = context.effects(call).mixes_output
        notes = run_notes(run, keep_other_output=mixes_output)
        other_commands = notes[-1] if mixes_output and notes and notes[-1].startswith(OTHER_OUTPUT) else ""
        progress = rerun.progress(before)

        def render(handle: str | None, fits: Fits) -> str | None:
            return _largest_that_fits(
                CauseReport(run, findings, notes, handle, progress), other_commands, fits
            )

        return context.shorten(result, render)


def _largest_that_fits(report: "CauseReport", other_commands: str, fits: Fits) -> str | None:
    """What other commands printed follows the report uncut, unless a limit further out forbids that."""
    if other_commands:
        own = attrs.evolve(report, notes=[note for note in report.notes if note != other_commands])
        if (text := own.largest_that_fits(_is_short)) and fits(whole := f"{text}\n\n{other_commands}"):
            return whole
    return report.largest_that_fits(lambda text: _is_short(text) and fits(text))


def _is_short(text: str) -> bool:
    return estimate_tokens(text) <= _REPORT_TOKENS
