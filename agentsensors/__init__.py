"""Middleware for a coding agent's tool calls."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentsensors._causes.cluster import Cluster, Location
    from agentsensors._core.calls import ToolCall, ToolResult
    from agentsensors._core.protocol import Flow, Halt, Offload
    from agentsensors._core.state import State, StateError
    from agentsensors._effects.catalogue import Action, Catalogue, ToolRule
    from agentsensors._effects.effects import Effects
    from agentsensors._effects.targets import WriteTarget
    from agentsensors._middleware.failure_clusterer import FailureClusterer
    from agentsensors._middleware.loop_breaker import LoopBreaker
    from agentsensors._middleware.output_filter import OutputFilter
    from agentsensors._middleware.plan_lock_gate import PlanLockGate
    from agentsensors._middleware.recap import Recap
    from agentsensors._middleware.repeat_filter import RepeatFilter
    from agentsensors._middleware.standard import standard_pipeline
    from agentsensors._middleware.token_budget import BudgetExhausted, TokenBudget
    from agentsensors._middleware.verify_gate import VerifyGate
    from agentsensors._outputs.estimate import estimate_tokens
    from agentsensors._outputs.fitting import Fits, Render
    from agentsensors._outputs.store import DirectoryStore, MemoryStore, Outputs, Store
    from agentsensors._pipeline.context import Context
    from agentsensors._pipeline.dispatcher import Dispatcher
    from agentsensors._pipeline.layers import Middleware
    from agentsensors._pipeline.ledger import Ledger, Tally
    from agentsensors._pipeline.pending import PendingCall
    from agentsensors._pipeline.pipeline import Pipeline
    from agentsensors._project.affected import AffectedTests, affected_tests, affected_tests_tool
    from agentsensors._project.edits import batch_patch_tool
    from agentsensors._project.outline_tool import outline_tool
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
    "AffectedTests",
    "BudgetExhausted",
    "Catalogue",
    "Cluster",
    "Context",
    "DirectoryStore",
    "Dispatcher",
    "Effects",
    "Failure",
    "FailureClusterer",
    "FileChange",
    "Fits",
    "Flow",
    "Frame",
    "Halt",
    "Ledger",
    "LocalWorkspace",
    "Location",
    "LoopBreaker",
    "MemoryStore",
    "Middleware",
    "Offload",
    "OutputFilter",
    "Outputs",
    "PathInfo",
    "PendingCall",
    "Pipeline",
    "PlanLockGate",
    "Recap",
    "Render",
    "RepeatFilter",
    "Run",
    "Runner",
    "ShellWorkspace",
    "State",
    "StateError",
    "Store",
    "Tally",
    "TokenBudget",
    "ToolCall",
    "ToolResult",
    "ToolRule",
    "ToolSpec",
    "VerifyGate",
    "Workspace",
    "WorkspaceError",
    "WriteTarget",
    "affected_tests",
    "affected_tests_tool",
    "as_workspace",
    "batch_patch_tool",
    "estimate_tokens",
    "outline_tool",
    "parse_run",
    "standard_pipeline",
]

# Names load on first use, so that the pytest plugin brings nothing else into a user's test process.
_MODULES = {
    "_causes.cluster": ("Cluster", "Location"),
    "_core.calls": ("ToolCall", "ToolResult"),
    "_core.protocol": ("Flow", "Halt", "Offload"),
    "_core.state": ("State", "StateError"),
    "_effects.catalogue": ("Action", "Catalogue", "ToolRule"),
    "_effects.effects": ("Effects",),
    "_effects.targets": ("WriteTarget",),
    "_middleware.failure_clusterer": ("FailureClusterer",),
    "_middleware.loop_breaker": ("LoopBreaker",),
    "_middleware.output_filter": ("OutputFilter",),
    "_middleware.plan_lock_gate": ("PlanLockGate",),
    "_middleware.recap": ("Recap",),
    "_middleware.repeat_filter": ("RepeatFilter",),
    "_middleware.standard": ("standard_pipeline",),
    "_middleware.token_budget": ("BudgetExhausted", "TokenBudget"),
    "_middleware.verify_gate": ("VerifyGate",),
    "_outputs.estimate": ("estimate_tokens",),
    "_outputs.fitting": ("Fits", "Render"),
    "_outputs.store": ("DirectoryStore", "MemoryStore", "Outputs", "Store"),
    "_pipeline.context": ("Context",),
    "_pipeline.dispatcher": ("Dispatcher",),
    "_pipeline.layers": ("Middleware",),
    "_pipeline.ledger": ("Ledger", "Tally"),
    "_pipeline.pending": ("PendingCall",),
    "_pipeline.pipeline": ("Pipeline",),
    "_project.affected": ("AffectedTests", "affected_tests", "affected_tests_tool"),
    "_project.edits": ("batch_patch_tool",),
    "_project.outline_tool": ("outline_tool",),
    "_project.workspace": (
        "FileChange",
        "LocalWorkspace",
        "PathInfo",
        "ShellWorkspace",
        "Workspace",
        "WorkspaceError",
        "as_workspace",
    ),
    "_runs": ("Failure", "Frame", "Run", "Runner", "parse_run"),
    "_tools.specs": ("ToolSpec",),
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
