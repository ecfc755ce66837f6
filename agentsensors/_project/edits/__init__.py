"""Changes to many files, all or nothing."""

from agentsensors._project.edits.paths import OutOfBounds, existing_folder, locate, resolve
from agentsensors._project.edits.tool import batch_patch_tool

__all__ = ["OutOfBounds", "batch_patch_tool", "existing_folder", "locate", "resolve"]
