"""The recommended middleware, in a safe order."""

import os
import zlib
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from agentsensors._pipeline.layers import Middleware
from agentsensors._pipeline.pipeline import Pipeline
from agentsensors._workspace.roots import Root, as_workspace

Choice: TypeAlias = bool | Mapping[str, Any] | Middleware
Options: TypeAlias = Mapping[str, Any]


class Part(NamedTuple):
    """How to make one middleware of the standard pipeline. Its module is imported only then.

    Attributes:
        standard: Gives the standard options for a project's root.
    """

    module: str
    class_name: str
    standard: Callable[[Root], Options] = lambda root: {}

    def make(self, root: Root, options: Options) -> Middleware:
        """The middleware, with `options` over the standard ones. A mapping among them is merged too."""
        standard = self.standard(root)
        merged = {**standard, **options}
        for name, value in standard.items():
            if isinstance(value, Mapping):
                merged[name] = {**value, **merged[name]}
        make = getattr(import_module(f"agentsensors.{self.module}"), self.class_name)
        middleware: Middleware = make(**merged)
        return middleware


def cache_folder() -> Path:
    """Where this user's conversations and memories are kept, outside any project."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "agentsensors"


def _memory_options(root: Root) -> Options:
    folder = as_workspace(root).root
    return {"path": cache_folder() / f"memory-{folder.name}-{zlib.crc32(bytes(folder)):08x}.json"}


# Agents edit what they read, so code is cut late. They narrow a long search, so that is cut early.
_LIMITS = {"range": 10_000, "file": 7_500, "diff": 8_000, "search": 1_500}
# The first is outermost.
PARTS = {
    "verify": Part("_progress.verify_gate", "VerifyGate", lambda root: {"root": root}),
    # Outside the gate, so that it also sees a refusal that keeps coming.
    "loops": Part("_progress.loop_breaker", "LoopBreaker"),
    "gate": Part(
        "_gate.middleware", "PlanLockGate", lambda root: {"root": root, "explore": "audit", "strict": False}
    ),
    "repeats": Part("_budget.repeat_filter", "RepeatFilter"),
    "impact": Part("_impact.check", "ImpactCheck", lambda root: {"root": root}),
    "budget": Part("_budget.middleware", "TokenBudget", lambda root: {"per_kind": _LIMITS, "compact": True}),
    "clusterer": Part(
        "_clusterer.middleware",
        "FailureClusterer",
        lambda root: {"root": root, "source": True, "whole_under": 1_000},
    ),
    "filter": Part("_filter.middleware", "OutputFilter", lambda root: {"whole_under": 1_000}),
    "recap": Part("_progress.recap", "Recap"),
    "memory": Part("_progress.memory", "ProjectMemory", _memory_options),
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
    memory: Choice = False,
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
        memory: `ProjectMemory`, which briefs later conversations. Its file is in `~/.cache/agentsensors`.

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
