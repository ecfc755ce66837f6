"""Clusters from the ranking model, when the failures lead into readable Python source."""

from collections.abc import Sequence

from agentsensors._clusterer.cluster import Findings
from agentsensors._clusterer.evidence.context import FailureContext
from agentsensors._clusterer.evidence.flows import upstream_pairs
from agentsensors._clusterer.evidence.paths import Paths
from agentsensors._clusterer.ranking.scores import Scorer
from agentsensors._clusterer.ranking.search import find_causes
from agentsensors._clusterer.ranking.suspects import Suspects
from agentsensors._clusterer.ranking.weights import WEIGHTS
from agentsensors._clusterer.report.explanation import Explanation
from agentsensors._runs.model import Failure, Run
from agentsensors._source.files import Files
from agentsensors._text.syntax import on_deep_stack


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
