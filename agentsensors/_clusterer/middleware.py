"""Turns a failing run into what the model needs to mend it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._tools.specs import ToolSpec
from agentsensors._workspace.protocol import Workspace
from agentsensors._workspace.roots import kept_root

if TYPE_CHECKING:
    from agentsensors._clusterer.cluster import Cluster
    from agentsensors._runs.model import Run, Runner

_SHORTEST_DIAGNOSTIC = 16
_NO_PIPES = (
    "Run tests without piping them through tail, head or grep: "
    "long test output is summarised for you, with every failure."
)


@attrs.frozen
class FailureClusterer:
    """Replaces a failing test run with a report: its failures in groups, upstream first, and their causes.

    The report takes under 1,000 tokens, or under 3,500 with `source`. A checker's errors are grouped by
    cause too. Any other result passes unchanged.

    Attributes:
        root: The project's folder, or its `Workspace`. Source is parsed, never imported. Without readable
            source, failures are clustered by their tracebacks.
        source: Whether to add the suspect functions, the code where tests raise, and failing tests.
        whole_under: A log of fewer tokens stays whole, and only likely or confirmed causes are added to it.
        runners: Readers of further runners' output, as for `OutputFilter`.
    """

    root: Path | Workspace = attrs.field(converter=kept_root)
    source: bool = attrs.field(default=False, kw_only=True, validator=attrs.validators.instance_of(bool))
    whole_under: int = attrs.field(default=0, kw_only=True, validator=attrs.validators.ge(0))
    runners: "tuple[Runner, ...]" = attrs.field(default=(), converter=tuple, kw_only=True)

    cuts: ClassVar[bool] = True
    parses: ClassVar[bool] = True
    on_fault: ClassVar[str] = "pass"
    intercepts: ClassVar[frozenset[str]] = frozenset()

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        if context.effects(call).kind not in ("read", "search", "write", "bookkeeping"):
            result = yield Offload(self._explain, call, result, context)
        return result

    def briefing(self) -> str:
        """Asks the agent for whole test logs, since a piped one has lost the tracebacks."""
        return _NO_PIPES

    def tools(self, offered: Sequence[ToolSpec], context: Context) -> list[ToolSpec]:
        """Adds the briefing to the description of each shell tool."""
        specs = list(offered)
        for index, spec in enumerate(specs):
            is_shell = context.catalogue.classify(ToolCall(spec.name)).kind == "shell"
            if is_shell and _NO_PIPES not in spec.description:
                specs[index] = attrs.evolve(spec, description=f"{spec.description} {_NO_PIPES}".lstrip())
        return specs

    def on_forget(self, context: Context) -> None:
        """Source that the host has dropped must come again."""
        context.state.set("shown", None)

    def cluster(self, run: "Run") -> "list[Cluster]":
        """A run's clusters in report order. Each of its failures is in exactly one.

        Raises:
            TypeError: `run` is no `Run`, as when `parse_run` found none.
        """
        from agentsensors._clusterer.find import find_clusters
        from agentsensors._runs.model import Run
        from agentsensors._source.files import Files

        if not isinstance(run, Run):
            raise TypeError(
                f"cluster() takes a Run, such as parse_run() gives for a test log, not {run!r:.60}."
            )
        return find_clusters(run, Files(self.root)).clusters

    def _explain(self, call: ToolCall, result: ToolResult, context: Context) -> ToolResult:
        report = noted = result
        if run := context.test_run(result):
            report = self._explain_tests(call, result, run, context)
        # A checker that prints next to nothing matters only if it had errors before.
        may_matter = len(result.text) >= _SHORTEST_DIAGNOSTIC or context.state.keys()
        if may_matter and (checked := context.checker_run(result)):
            from agentsensors._clusterer.diagnostics import explain_diagnostics

            noted = explain_diagnostics(result, checked, context, self.root)
        if report is result:
            return noted
        # Beside a test run, a checker gets only a note at the end.
        note = noted.text.partition(result.text)[2].strip()
        return attrs.evolve(report, text=f"{report.text}\n{note}") if note else report

    def _explain_tests(self, call: ToolCall, result: ToolResult, run: "Run", context: Context) -> ToolResult:
        from agentsensors._pipeline.history import recorded

        progress = recorded(call, result, context).progress
        if not run.failures and run.verdict != "error":
            return result
        from agentsensors._clusterer.report.result import explain_failures

        return explain_failures(call, result, run, context, progress, self)
