"""Rewrites a shell call so that it runs through the `landlock` launcher."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from agentsensors._gate.scope import WriteScope
from agentsensors._gate.submission import SUBMIT
from agentsensors._gate.targets import Write
from agentsensors._protocol import ToolCall, ToolResult
from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.protocol import Workspace

_LAUNCHER = str(Path(__file__).resolve().with_name("landlock.py"))
# Where these exist in the project they stay writable, since the tools that own them fail otherwise.
_CACHES = (
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".cache"),
    *("node_modules/.cache", "node_modules/.vite", "node_modules/.vite-temp"),
)
_DENIED = re.compile(r"permission ?(?:denied|error)|\bEACCES\b|invalid cross-device link", re.IGNORECASE)
_NEXT_STEP = (
    "The project is read-only until a plan is accepted, which may be why a write was denied. Write "
    "throw-away files in a folder from `mktemp -d`. To change the project, read the files and call "
    f"{SUBMIT}."
)


def require_support(workspace: Workspace) -> None:
    """Make sure that lines can be confined.

    Raises:
        ValueError: They cannot. The message says why.
    """
    from agentsensors._gate import landlock  # loads ctypes

    if not isinstance(workspace, LocalWorkspace):
        lack = "the project is not on this machine"
    elif not landlock.version():
        lack = "this system has no Landlock, which takes Linux 5.13 or later with it switched on"
    else:
        return
    raise ValueError(f'explore="sandbox" cannot be enforced: {lack}. Use explore="audit" or "refuse".')


def launcher(scope: WriteScope, writes: Sequence[Write]) -> list[str]:
    """The words that confine the command after them. `writes` are those that the gate has allowed."""
    locator = scope.locator
    locator.fetch(_CACHES)
    root = locator.target(".").real
    caches = [locator.entry(name) for name in _CACHES]
    writable = [place.real for place in caches if place.kind == "folder"]
    writable += [folder for folder in scope.scratch if not root.is_relative_to(folder)]
    places = [write.place(locator) for write in writes if write.how == "content"]
    outputs = [place.real for place in places if place.relative is None and place.kind == "missing"]
    options = [*(f"--writable={path}" for path in writable), *(f"--output={path}" for path in outputs)]
    # With -I and -S, nothing of the project's or the environment's runs before the restriction.
    return [sys.executable, "-I", "-S", _LAUNCHER, str(root), *options, "--"]


def confine(call: ToolCall, lines: Sequence[str], words: list[str]) -> ToolCall:
    """`call` with each of its `lines` run by the launcher's `words`, in whatever form its arguments have."""

    def confined(line: str) -> str:
        return shlex.join([*words, "bash", "-c", line])

    def rewritten(value: Any) -> Any:
        if isinstance(value, str):
            return confined(value) if value in lines else value
        if isinstance(value, Mapping):
            return {key: rewritten(item) for key, item in value.items()}
        if not isinstance(value, list | tuple):
            return value
        texts = [item for item in value if isinstance(item, str)]
        if shlex.join(texts) in lines:  # the words of one command
            return [*words, *texts]
        if "\n".join(texts) in lines:  # the lines of one script
            return [confined("\n".join(texts))]
        return [rewritten(item) for item in value]

    return attrs.evolve(call, args=rewritten(call.args))


def is_confined(lines: Sequence[str], words: list[str]) -> bool:
    """Whether every line starts with the launcher."""
    return all(line.startswith(shlex.join(words)) for line in lines)


def advice(result: ToolResult) -> list[str]:
    """The gate's next step, if the result tells of a denied write."""
    return [_NEXT_STEP] if _DENIED.search(result.text) else []
