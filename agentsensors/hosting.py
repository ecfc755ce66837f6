"""Helpers for writing an adapter for a host. The host's calls themselves go through a `Dispatcher`."""

from agentsensors._pipeline.state import merge_state, state_changes
from agentsensors._text.characters import encodable
from agentsensors._tools.returns import error_result, media_blocks, to_result, with_exit_code

__all__ = [
    "encodable",
    "error_result",
    "media_blocks",
    "merge_state",
    "state_changes",
    "to_result",
    "with_exit_code",
]
