"""The recommended middleware, in a safe order."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from agentsensors._pipeline.layers import Middleware
from agentsensors._pipeline.pipeline import Pipeline
from agentsensors._workspace.protocol import Workspace

Root: TypeAlias = str | os.PathLike[str] | Workspace
Choice: TypeAlias = bool | Mapping[str, Any] | Middleware


class Part(NamedTuple):
    """How to make one middleware of the standard pipeline. Its module is imported only then."""

    module: str
    class_name: str
    takes_root: bool = False
    options: Mapping[str, Any] = {}

    def make(self, root: Root, options: Mapping[str, Any]) -> Middleware:
        """The middleware, with `options` over the standard ones. A mapping among them is merged too."""
        merged = {**self.options, **options}
        for name, standard in self.options.items():
            if isinstance(standard, Mapping):
                merged[name] = {**standard, **merged[name]}
        if self.takes_root:
            merged["root"] = root
        make = getattr(import_module(f"agentsensors.{self.module}"), self.class_name)
        middleware: Middleware = make(**merged)
        return middleware


# Agents edit what they read, so code is cut late. They narrow a long search, so that is cut early.
_LIMITS = {"range": 10_000, "file": 8_000, "diff": 8_000, "search": 1_500}
# The first is outermost.
PARTS = {
    "verify": Part("_progress.verify_gate", "VerifyGate", takes_root=True),
    # Outside the gate, so that it also sees a refusal that keeps coming.
    "loops": Part("_progress.loop_breaker", "LoopBreaker"),
    "gate": Part(
        "_gate.middleware", "PlanLockGate", takes_root=True, options={"explore": "audit", "strict": False}
    ),
    "repeats": Part("_budget.repeat_filter", "RepeatFilter"),
    "impact": Part("_impact.check", "ImpactCheck", takes_root=True),
    "budget": Part("_budget.middleware", "TokenBudget", options={"per_kind": _LIMITS, "compact": True}),
    "clusterer": Part(
        "_clusterer.middleware",
        "FailureClusterer",
        takes_root=True,
        options={"source": True, "whole_under": 1_000},
    ),
    "filter": Part("_filter.middleware", "OutputFilter", options={"whole_under": 1_000}),
    "recap": Part("_progress.recap", "Recap"),
}


def standard_pipeline(
    root: Root,
    *,
    verify: Choice = False,
    loops: Choice = True,
    gate: Choice = True,
    repeats: Choice = False,
    impact: Choice = True,
    budget: Choice = True,
    clusterer: Choice = True,
    filter: Choice = True,
    recap: Choice = True,
) -> Pipeline:
    """The pipeline that suits most coding agents.

    Each keyword takes `True`, `False`, your own middleware, or a mapping of the options to change, as in
    `budget={"per_result": 6_000}`. To add other middleware, a catalogue or a store, nest it:
    `Pipeline(standard_pipeline("."), redact)`.

    Args:
        root: The project's folder, or a `Workspace` if it is on another machine.
        verify: `VerifyGate`, which objects when the agent finishes with untested edits.
        loops: `LoopBreaker`, which points out calls that get nowhere.
        gate: `PlanLockGate`, which makes the agent read and plan before it edits.
        repeats: `RepeatFilter`, which leaves out text that the model has been shown.
        impact: `ImpactCheck`, which names the callers that an edit broke.
        budget: `TokenBudget`, which cuts long results.
        clusterer: `FailureClusterer`, which reports a failing test run by cause.
        filter: `OutputFilter`, which shortens other test runs.
        recap: `Recap`, which says what still holds after the host has dropped history.

    Raises:
        TypeError: A keyword has any other value, or names an option that its middleware lacks.
    """
    choices = locals()
    chosen = []
    for key, part in PARTS.items():
        choice = choices[key]
        if choice is True:
            chosen.append(part.make(root, {}))
        elif isinstance(choice, Mapping):
            chosen.append(part.make(root, choice))
        elif callable(choice):
            chosen.append(choice)
        elif choice is not False:
            raise TypeError(
                f"{key}= takes True, False, a mapping of options or a {part.class_name}, not {choice!r:.60}."
            )
    return Pipeline(*chosen)
