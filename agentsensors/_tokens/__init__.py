"""Cuts text by what it means."""

from agentsensors._tokens.cutting import Cutter, add_note

__all__ = ["Cutter", "add_note"]
