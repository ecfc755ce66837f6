"""Every `root` argument is a path or a workspace. These functions take either."""

import os
from pathlib import Path
from typing import TypeAlias

from agentsensors._protocol import logger
from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.protocol import Workspace

Root: TypeAlias = str | os.PathLike[str] | Workspace

_ELSEWHERE = "If the project is in a container or on another machine, give ShellWorkspace(run, root)."


def as_workspace(root: Root) -> Workspace:
    """The workspace for a `root` argument: itself if it is one, or else a `LocalWorkspace`.

    Raises:
        TypeError: `root` is neither a path nor a workspace.
    """
    if isinstance(root, str | os.PathLike):
        return LocalWorkspace(root)
    if not isinstance(root, Workspace):
        raise TypeError(f"root must be the project's folder or a Workspace, not {root!r:.60}.")
    return root


def kept_root(root: Root) -> Path | Workspace:
    """What a sensor keeps as its `.root`: an absolute path or the workspace. Warns of a missing folder."""
    workspace = as_workspace(root)
    if isinstance(workspace, LocalWorkspace) and not os.path.isdir(workspace.root):  # noqa: PTH112
        logger.warning(
            "The root %s does not exist as a folder here, so no source can be read. %s",
            workspace.root,
            _ELSEWHERE,
        )
    if isinstance(root, str | os.PathLike):
        return Path(root).expanduser().absolute()
    return workspace


def existing_root(root: Root) -> Path | Workspace:
    """What a gate or a tool keeps as its `.root`: a path with its links followed, or the workspace.

    A workspace is not asked anything yet, since its machine may start later.

    Raises:
        ValueError: `root` is local, and no folder.
    """
    workspace = as_workspace(root)
    if not isinstance(workspace, LocalWorkspace):
        return workspace
    if not workspace.root.is_dir():
        raise ValueError(
            f"root must be the project's folder, and {str(workspace.root)!r} is no folder. {_ELSEWHERE}"
        )
    return workspace if root is workspace else workspace.root
