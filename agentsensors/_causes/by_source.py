"""Clusters from the ranking model, when the failures lead into readable Python source."""

from collections.abc import Sequence

from agentsensors._causes.cluster import Findings
from agentsensors._causes.evidence.context import FailureContext
from agentsensors._causes.evidence.flows import upstream_pairs
from agentsensors._causes.evidence.paths import Paths
from agentsensors._causes.ranking.scores import Scorer
from agentsensors._causes.ranking.search import find_causes
from agentsensors._causes.ranking.suspects import Suspects
from agentsensors._causes.ranking.weights import WEIGHTS
from agentsensors._causes.report.explanation import Explanation
from agentsensors._core.parsing import on_deep_stack
from agentsensors._project.graph.files import Files
from agentsensors._runs import Failure, Run


@on_deep_stack
def clusters_by_source(
    run: Run, failures: Sequence[Failure], files: Files, paths: Paths, *, with_edits: bool
) -> Findings:
    """The failures that the source explains. The others are in no cluster."""
    context = FailureContext(run, failures, files, paths, with_edits=with_edits)
    scorer = Scorer(Suspects(context), WEIGHTS)
    explanations = [Explanation(scorer, cause) for cause in find_causes(scorer.scores())]
    return Findings(
        [one.cluster() for one in explanations],
        upstream_pairs(context, [one.root.function for one in explanations]),
        ["call graph", *["git edits"] * bool(context.edits), *["trace"] * bool(context.trace)],
        ["The work limit was hit, so distant code went unread."] * context.names.was_limited,
    )
