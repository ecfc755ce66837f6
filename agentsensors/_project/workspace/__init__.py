"""Access to the project's files. Paths go in; bytes, listings and git's output come out.

`protocol` is the contract. `local` keeps it with system calls, and `shell` with scripts that `channel`
carries to another machine.
"""

from agentsensors._project.workspace.local import LocalWorkspace
from agentsensors._project.workspace.protocol import FileChange, PathInfo, Workspace, WorkspaceError
from agentsensors._project.workspace.roots import Root, as_workspace, existing_root, kept_root
from agentsensors._project.workspace.shell import ShellWorkspace

__all__ = [
    "FileChange",
    "LocalWorkspace",
    "PathInfo",
    "Root",
    "ShellWorkspace",
    "Workspace",
    "WorkspaceError",
    "as_workspace",
    "existing_root",
    "kept_root",
]
