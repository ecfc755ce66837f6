"""Moved to `facts`."""

from agentsensors._source.facts import feeders, names_read

__all__ = ["feeders", "names_read"]
