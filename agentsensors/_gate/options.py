"""The part of a gate's options that its helpers need."""

from typing import Literal, TypeAlias

import attrs

from agentsensors._workspace.protocol import Workspace

Explore: TypeAlias = Literal["refuse", "audit", "sandbox"]


@attrs.frozen
class Options:
    """As the attributes of `PlanLockGate`, with its `root` as a workspace."""

    workspace: Workspace
    explore: Explore
    protect: tuple[str, ...]
    scratch: tuple[str, ...]
    required_modules: tuple[str, ...]
    allow_tests: bool
