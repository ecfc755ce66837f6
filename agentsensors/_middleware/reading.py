"""Reads a tool result as a test run once, for all the sensors of a pipeline."""

import json
import re
from collections.abc import Generator, Sequence
from typing import Any

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.protocol import Context, Offload
from agentsensors._core.returns import Log, find_log
from agentsensors._effects.catalogue import Action, Catalogue
from agentsensors._middleware.effects import action_of, line_effects, only_looks
from agentsensors._runs import OTHER_OUTPUT, Run, Runner, may_be_run, parse_run, run_notes

_READING = "agentsensors.reading"
_GLANCE_LENGTH = 20_000
_SEPARATOR = re.compile(r";|&&|\n")
_SILENT = re.compile(r"\s*+(?:$|(?:cd|source|\.|export|set|unset) )")


@attrs.define
class Reading:
    """A result that is a test run.

    Attributes:
        run: The run.
        log: The raw log.
        handle: For `read_output`, or `None` if the store failed.
        notes: All that a report must show besides the failures, already shortened.
        text: The result's text at present: the tool's own, or a sensor's report.
        other_commands: The one of `notes` that holds what the call's other commands printed, if any.
        is_reported: Whether a sensor has replaced the tool's text.
    """

    run: Run
    log: Log
    handle: str | None
    notes: tuple[str, ...]
    text: str
    other_commands: str = ""
    is_reported: bool = False

    def report(self, result: ToolResult, text: str) -> ToolResult:
        """`result` with `text` in place of its own. A sensor further out still gets this reading."""
        self.text, self.is_reported = text, True
        return attrs.evolve(result, text=text)


def read_run(
    call: ToolCall, result: ToolResult, context: Context, runners: Sequence[Runner] = ()
) -> Generator[Offload, Any, Reading | None]:
    """The reading of `result`, or `None` if it is no test run. Use it with `yield from`."""
    earlier = context.scratch.get(_READING)
    if isinstance(earlier, Reading) and earlier.text == result.text:
        return earlier
    if earlier is result and not runners:
        return None
    context.scratch[_READING] = result  # stands for "no run", unless a reading replaces it
    action = action_of(call, context)
    if action.kind == "agent" or only_looks(action, context.catalogue):
        return None
    if not runners and len(result.text) < _GLANCE_LENGTH:
        is_wrapped = "{" in result.text[:64]
        if not may_be_run(find_log(result).text if is_wrapped else result.text):
            return None
    reading: Reading | None = yield Offload(_read, result, action, context, runners)
    context.scratch[_READING] = reading or result
    return reading


def _read(result: ToolResult, action: Action, context: Context, runners: Sequence[Runner]) -> Reading | None:
    log = find_log(result)
    run = parse_run(log.text, log.exit_code, runners=runners)
    if run is None or (_could_be_any_build(run) and not _runs_tests(action, context.catalogue)):
        return None
    has_others = _has_several_commands(action)
    notes = run_notes(run, keep_other_output=has_others)
    others = notes[-1] if has_others and notes and notes[-1].startswith(OTHER_OUTPUT) else ""
    if log.other_fields:
        notes.append(f"Other fields of the result: {json.dumps(log.other_fields, ensure_ascii=False)}")
    return Reading(run, log, context.store.save(log.text), tuple(notes), result.text, others)


def _could_be_any_build(run: Run) -> bool:
    """Code that does not compile looks the same under `cargo test`, `build` and `clippy`."""
    return run.runner == "cargo" and run.verdict == "error" and run.passed is None


def _runs_tests(action: Action, catalogue: Catalogue) -> bool:
    return action.kind == "test" or any(effects.runs_tests for effects in line_effects(action, catalogue))


def _has_several_commands(action: Action) -> bool:
    """Whether more than one of the call's commands may have printed something."""
    commands = (command for line in action.commands for command in _SEPARATOR.split(line))
    return sum(not _SILENT.match(command) for command in commands) > 1
