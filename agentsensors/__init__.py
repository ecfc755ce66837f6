"""Middleware for a coding agent's tool calls."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentsensors._causes.cluster import Cluster, Location
    from agentsensors._core.calls import ToolCall, ToolResult
    from agentsensors._core.protocol import Context, Flow, Halt, Middleware, Offload
    from agentsensors._core.state import State, StateError
    from agentsensors._effects.catalogue import Action, Catalogue, ToolRule
    from agentsensors._middleware.failure_clusterer import FailureClusterer
    from agentsensors._middleware.output_filter import OutputFilter
    from agentsensors._middleware.plan_lock_gate import PlanLockGate
    from agentsensors._middleware.token_budget import BudgetExhausted, TokenBudget
    from agentsensors._outputs.estimate import estimate_tokens
    from agentsensors._outputs.store import DirectoryStore, MemoryStore, Store
    from agentsensors._pipeline.dispatcher import Dispatcher
    from agentsensors._pipeline.ledger import Ledger
    from agentsensors._pipeline.pipeline import Pipeline
    from agentsensors._project.edits import batch_patch_tool
    from agentsensors._project.workspace import (
        FileChange,
        LocalWorkspace,
        PathInfo,
        ShellWorkspace,
        Workspace,
        WorkspaceError,
        as_workspace,
    )
    from agentsensors._runs import Failure, Frame, Run, Runner, parse_run
    from agentsensors._tools.specs import ToolSpec

__all__ = [
    "Action",
    "BudgetExhausted",
    "Catalogue",
    "Cluster",
    "Context",
    "DirectoryStore",
    "Dispatcher",
    "Failure",
    "FailureClusterer",
    "FileChange",
    "Flow",
    "Frame",
    "Halt",
    "Ledger",
    "LocalWorkspace",
    "Location",
    "MemoryStore",
    "Middleware",
    "Offload",
    "OutputFilter",
    "PathInfo",
    "Pipeline",
    "PlanLockGate",
    "Run",
    "Runner",
    "ShellWorkspace",
    "State",
    "StateError",
    "Store",
    "TokenBudget",
    "ToolCall",
    "ToolResult",
    "ToolRule",
    "ToolSpec",
    "Workspace",
    "WorkspaceError",
    "as_workspace",
    "batch_patch_tool",
    "estimate_tokens",
    "parse_run",
]

# Names load on first use, so that the pytest plugin brings nothing else into a user's test process.
_MODULES = {
    "_causes.cluster": ("Cluster", "Location"),
    "_core.calls": ("ToolCall", "ToolResult"),
    "_effects.catalogue": ("Action", "Catalogue", "ToolRule"),
    "_pipeline.dispatcher": ("Dispatcher",),
    "_outputs.estimate": ("estimate_tokens",),
    "_pipeline.ledger": ("Ledger",),
    "_pipeline.pipeline": ("Pipeline",),
    "_core.protocol": ("Context", "Flow", "Halt", "Middleware", "Offload"),
    "_tools.specs": ("ToolSpec",),
    "_core.state": ("State", "StateError"),
    "_outputs.store": ("DirectoryStore", "MemoryStore", "Store"),
    "_project.edits": ("batch_patch_tool",),
    "_project.workspace": (
        "FileChange",
        "LocalWorkspace",
        "PathInfo",
        "ShellWorkspace",
        "Workspace",
        "WorkspaceError",
        "as_workspace",
    ),
    "_middleware.failure_clusterer": ("FailureClusterer",),
    "_middleware.output_filter": ("OutputFilter",),
    "_middleware.plan_lock_gate": ("PlanLockGate",),
    "_middleware.token_budget": ("BudgetExhausted", "TokenBudget"),
    "_runs": ("Failure", "Frame", "Run", "Runner", "parse_run"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
