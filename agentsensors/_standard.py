"""The recommended middleware, in a safe order."""

import os

from agentsensors._budget.middleware import TokenBudget
from agentsensors._budget.repeat_filter import RepeatFilter
from agentsensors._clusterer.middleware import FailureClusterer
from agentsensors._filter.middleware import OutputFilter
from agentsensors._pipeline.layers import Middleware
from agentsensors._pipeline.pipeline import Pipeline
from agentsensors._progress.loop_breaker import LoopBreaker
from agentsensors._progress.recap import Recap
from agentsensors._workspace.protocol import Workspace


def standard_pipeline(root: str | os.PathLike[str] | Workspace, *, gate: bool = True) -> Pipeline:
    """The pipeline that suits most coding agents.

    To add your own middleware, a catalogue or a store, nest it: `Pipeline(standard_pipeline("."), redact)`.

    Args:
        root: The project's folder, or a `Workspace` if it is on another machine.
        gate: Whether the agent must read and plan before it edits.
    """
    gates: list[Middleware] = []
    if gate:
        from agentsensors._gate.middleware import PlanLockGate

        gates.append(PlanLockGate(root, explore="audit"))
    return Pipeline(
        LoopBreaker(),  # outermost, so that it also sees a refusal that keeps coming
        *gates,
        RepeatFilter(),
        # Agents edit what they read, so code is cut late. They narrow a long search, so that is cut early.
        TokenBudget(per_kind={"file": 5_000, "diff": 8_000, "search": 1_500}, compact=True),
        FailureClusterer(root),
        OutputFilter(),
        Recap(),
    )
