"""Reads a test runner's output into a `Run`. Each runner's module loads when its output is first seen.

Patterns here start with a newline rather than `^`, which lets the engine skip from line to line, so readers
are given text that starts with one. Possessive repeats keep them linear, but are never applied to a group:
before Python 3.11.5 those match wrongly.
"""

from agentsensors._runs.frames import Frame, is_library_path
from agentsensors._runs.model import Failure, Run, Runner
from agentsensors._runs.parse import may_be_run, parse_run
from agentsensors._runs.render.failures import failure_lines
from agentsensors._runs.render.json_report import JsonReport
from agentsensors._runs.render.notes import OTHER_OUTPUT, run_notes

__all__ = [
    "OTHER_OUTPUT",
    "Failure",
    "Frame",
    "JsonReport",
    "Run",
    "Runner",
    "failure_lines",
    "is_library_path",
    "may_be_run",
    "parse_run",
    "run_notes",
]
