"""From functions to tool specs, and from a model's arguments to values."""
