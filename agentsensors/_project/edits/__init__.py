"""Changes to many files, all or nothing."""

from agentsensors._project.edits.tool import batch_patch_tool

__all__ = ["batch_patch_tool"]
