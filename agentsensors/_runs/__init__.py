"""Reads a test runner's output into a `Run`. Each runner's module loads when its output is first seen.

Patterns here start with a newline rather than `^`, which lets the engine skip from line to line, so readers
are given text that starts with one. Possessive repeats keep them linear, but are never applied to a group:
before Python 3.11.5 those match wrongly.
"""

from agentsensors._runs.display import failure_lines
from agentsensors._runs.model import Failure, Frame, Run, Runner, is_library_path
from agentsensors._runs.notes import OTHER_OUTPUT, run_notes
from agentsensors._runs.parse import may_be_run, parse_run
from agentsensors._runs.report import Report

__all__ = [
    "OTHER_OUTPUT",
    "Failure",
    "Frame",
    "Report",
    "Run",
    "Runner",
    "failure_lines",
    "is_library_path",
    "may_be_run",
    "parse_run",
    "run_notes",
]
