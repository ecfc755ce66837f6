"""Helpers for writing an adapter for a host. The host's calls themselves go through a `Dispatcher`."""

from agentsensors._core.returns import error_result, media_blocks, to_result, with_exit_code
from agentsensors._core.state import merge_state, state_changes
from agentsensors._outputs.characters import encodable

__all__ = [
    "encodable",
    "error_result",
    "media_blocks",
    "merge_state",
    "state_changes",
    "to_result",
    "with_exit_code",
]
