"""Decides whether a tool's result is a test run."""

import json
import re
from collections.abc import Sequence

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._protocol import ToolResult
from agentsensors._runs.model import Run, Runner
from agentsensors._runs.parse import parse_run
from agentsensors._tools.returns import find_log

# mocha then runs nothing, and reports that every test has passed.
_DRY_RUN = re.compile(r"(?:mocha|test)\b[^;&|\n]{0,999} --dry-run\b")


def read_run(result: ToolResult, effects: Effects, runners: Sequence[Runner]) -> Run | None:
    """The run in the result of a call with these effects. Its log may be wrapped in the tool's own JSON."""
    if effects.picks_lines:
        return None  # after grep, no verdict can be trusted, and every line is one that the agent asked for
    if any(_DRY_RUN.search(line) for line in effects.commands):
        return None
    log = find_log(result)
    run = parse_run(log.text, log.exit_code, runners=runners)
    if run is None or (_could_be_any_build(run) and not effects.runs_tests):
        return None
    if log.other_fields:
        note = f"Other fields of the result: {json.dumps(log.other_fields, ensure_ascii=False)}"
        return attrs.evolve(run, notes=(*run.notes, note))
    return run


def _could_be_any_build(run: Run) -> bool:
    """Code that does not compile or start looks the same under `cargo build` or `manage.py migrate`."""
    return run.runner in ("cargo", "django") and run.verdict == "error" and run.passed is None
