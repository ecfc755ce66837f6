"""Names that have moved to `fitting`."""

from agentsensors._text.fitting import Count, Meter, tokens_by

__all__ = ["Count", "Meter", "tokens_by"]
