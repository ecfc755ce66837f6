"""Calls and test runs in a few words, for notes to the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentsensors._effects.effects import Effects
from agentsensors._protocol import ToolCall

if TYPE_CHECKING:
    from agentsensors._runs.model import Run

_NEW_TEXT_ARGUMENTS = ("new_string", "new_str", "new_text", "newText", "new")


def clipped(text: str, length: int = 100) -> str:
    """The start of `text`, on one line."""
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 3] + "..."


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def describe_call(call: ToolCall, effects: Effects) -> str:
    return f"`{clipped('; '.join(effects.commands), 200) or call.name}`"


def describe_edit(call: ToolCall, effects: Effects) -> str:
    if effects.commands:
        return f"ran {describe_call(call, effects)}"
    new = next((call.args[name] for name in _NEW_TEXT_ARGUMENTS if call.args.get(name)), None)
    return f"edited {listed(effects.writes, 3)}" + (f" to `{clipped(str(new), 60)}`" if new else "")


def describe_run(run: "Run") -> str:
    if run.verdict == "passed":
        return "the tests passed"
    if not run.failures:
        return f"the run's verdict was {run.verdict}"
    first = run.failures[0]
    count = max((run.failed or 0) + (run.errors or 0), len(run.failures))
    return f"{count} failed, first {clipped(first.test)}" + (
        f": {clipped(first.message)}" * bool(first.message)
    )
