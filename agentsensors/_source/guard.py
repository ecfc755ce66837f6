"""Moved to `outline`."""

from agentsensors._source.outline import parse_ast

__all__ = ["parse_ast"]
