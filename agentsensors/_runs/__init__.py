"""A test command's output comes in, and a `Run` goes out.

`cleaning` and `streams` undo what terminals and task runners did to the text. `signs` tells which of the
`runners` should read it, with the help of `stacks`. `parse` leads those steps, and lets a green verdict stand
only if `unexplained` finds no failure that the readers passed over. `render` makes a `Run` short text again.

Patterns here start with a newline rather than `^`, which lets the engine skip from line to line, so readers
are given text that starts with one. Possessive repeats keep them linear, but are never applied to a group:
before Python 3.11.5 those match wrongly.
"""

from agentsensors._runs.frames import Frame, is_library_path
from agentsensors._runs.model import Failure, Run, Runner
from agentsensors._runs.parse import parse_run
from agentsensors._runs.render.failures import failure_lines
from agentsensors._runs.render.json_report import JsonReport, short_form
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
    "parse_run",
    "run_notes",
    "short_form",
]
