"""Cuts text by what it means."""

from agentsensors._outputs.cutting.cutter import Cutter, add_note

__all__ = ["Cutter", "add_note"]
