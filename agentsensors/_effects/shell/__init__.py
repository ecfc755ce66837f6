"""From a shell line to its effects, without running it."""

from agentsensors._effects.shell.paths import Target, matches
from agentsensors._effects.shell.programs.runners import writing_test_flag
from agentsensors._effects.shell.reader import Effects, read_line

__all__ = ["Effects", "Target", "matches", "read_line", "writing_test_flag"]
