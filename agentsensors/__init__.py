"""Middleware for a coding agent's tool calls."""

from importlib import import_module

# Names load on first use, so that the pytest plugin brings nothing else into a user's test process.
# Type checkers read `__init__.pyi`.
_PUBLIC = {
    "_budget.middleware": ("BudgetExhausted", "TokenBudget"),
    "_budget.outline_tool": ("outline_tool",),
    "_budget.repeat_filter": ("RepeatFilter",),
    "_clusterer.cluster": ("Cluster", "Location"),
    "_clusterer.middleware": ("FailureClusterer",),
    "_clusterer.run_tests": ("run_tests_tool",),
    "_effects.catalogue": ("Action", "Catalogue", "ToolRule"),
    "_effects.effects": ("Effects",),
    "_effects.targets": ("WriteTarget",),
    "_filter.middleware": ("OutputFilter",),
    "_gate.middleware": ("PlanLockGate",),
    "_impact.check": ("ImpactCheck",),
    "_impact.selection": ("AffectedTests", "affected_tests", "affected_tests_tool"),
    "_patch.tool": ("batch_patch_tool",),
    "_pipeline.context": ("Context",),
    "_pipeline.dispatcher": ("Dispatcher",),
    "_pipeline.layers": ("Middleware",),
    "_pipeline.ledger": ("Ledger", "Tally"),
    "_pipeline.pending": ("PendingCall",),
    "_pipeline.pipeline": ("Pipeline",),
    "_pipeline.state": ("State", "StateError"),
    "_pipeline.store": ("DirectoryStore", "MemoryStore", "Outputs", "Store"),
    "_progress.loop_breaker": ("LoopBreaker",),
    "_progress.memory": ("ProjectMemory",),
    "_progress.recap": ("Recap",),
    "_progress.verify_gate": ("VerifyGate",),
    "_protocol": ("Flow", "Halt", "Offload", "ToolCall", "ToolResult"),
    "_runs.frames": ("Frame",),
    "_runs.model": ("Failure", "Run", "Runner"),
    "_runs.parse": ("parse_run",),
    "_standard": ("standard_pipeline",),
    "_text.estimate": ("estimate_tokens",),
    "_text.fitting": ("Fits", "Render"),
    "_tools.specs": ("ToolSpec",),
    "_workspace.local": ("LocalWorkspace",),
    "_workspace.protocol": ("FileChange", "PathInfo", "Workspace", "WorkspaceError"),
    "_workspace.roots": ("as_workspace",),
    "_workspace.shell": ("ShellWorkspace",),
}

__all__ = sorted(name for names in _PUBLIC.values() for name in names)


def __getattr__(name: str) -> object:
    for module, names in _PUBLIC.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
