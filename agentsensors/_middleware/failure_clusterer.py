"""Folds a failing run into its root causes."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._core.calls import ToolCall
from agentsensors._core.estimate import estimate_tokens
from agentsensors._core.fitting import offer_shorter
from agentsensors._core.protocol import Context, Flow, Offload
from agentsensors._core.state import State
from agentsensors._middleware.reading import Reading, read_run
from agentsensors._runs import Run, Runner

if TYPE_CHECKING:
    from agentsensors._causes.cluster import Cluster
    from agentsensors._causes.report import Report

# The promise is 1,000 tokens by the real tokenizer, so this leaves room for the estimate's error.
_REPORT_TOKENS = 820
_LAST_RUN = "last_run"


def _absolute(root: str | os.PathLike[str]) -> Path:
    return Path(root).expanduser().absolute()


@attrs.frozen
class FailureClusterer:
    """Replaces a failing test run with its root causes, upstream first, in under 1,000 tokens.

    Any other result passes unchanged.

    Attributes:
        root: The project's folder. Source under it is parsed, never imported. Without readable source,
            failures are clustered by their tracebacks.
        runners: Readers of further runners' output, as for `OutputFilter`.
    """

    root: Path = attrs.field(converter=_absolute)
    runners: tuple[Runner, ...] = attrs.field(default=(), converter=tuple, kw_only=True)

    cuts: ClassVar[bool] = True
    parses: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result = yield call
        reading = yield from read_run(call, result, context, self.runners)
        if reading is None:
            return result  # type: ignore[no-any-return]
        written = yield Offload(self._write, reading, context.state)
        if written is None:
            return result  # type: ignore[no-any-return]
        report, text = written
        offer_shorter(context, text, lambda fits: report.fullest(lambda one: _is_short(one) and fits(one)))
        return reading.report(result, text)

    def cluster(self, run: Run) -> "list[Cluster]":
        """A run's clusters in report order. Each of its failures is in exactly one.

        Raises:
            TypeError: `run` is no `Run`, as when `parse_run` found none.
        """
        from agentsensors._causes.find import find_clusters

        if not isinstance(run, Run):
            raise TypeError(
                f"cluster() takes a Run, such as parse_run() gives for a test log, not {run!r:.60}."
            )
        return find_clusters(run, self.root).clusters

    def _write(self, reading: Reading, state: State) -> "tuple[Report, str] | None":
        from agentsensors._causes import history
        from agentsensors._causes.find import find_clusters
        from agentsensors._causes.report import Report

        run, before = reading.run, state.get(_LAST_RUN)
        findings = find_clusters(run, self.root)
        # A run of a few tests does not replace what is known of the whole suite.
        if before is None or history.covers(before, run) or before["runner"] != run.runner:
            state.set(_LAST_RUN, history.remember(run, findings.clusters))
        if not findings.clusters:
            return None
        report = Report(
            run, findings, reading.notes, reading.handle, history.progress(before, run, findings.clusters)
        )
        text = report.fullest(_is_short)
        return None if text is None else (report, text)


def _is_short(text: str) -> bool:
    return estimate_tokens(text) <= _REPORT_TOKENS
