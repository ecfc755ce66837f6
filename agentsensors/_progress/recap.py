"""Keeps the few facts that an agent needs after its history has been compacted."""

from typing import Any, ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._pipeline.history import History, begin, recorded, spelled
from agentsensors._pipeline.recent import Recent
from agentsensors._pipeline.state import State
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.wording import listed

_MOST_FILES = 30
_MOST_COMMANDS = 5
# A search that finds nothing exits with 1 or 2. From here on, the shell could not run the program.
_NOT_RUNNABLE = 126


@attrs.frozen
class Recap:
    """Adds to what `Dispatcher.forget` returns, and changes no call or result.

    It tells of the files edited, the last verdict and whether it still holds, the failures and checkers'
    errors that stand, the test command that worked and the commands that failed.
    """

    on_fault: ClassVar[str] = "pass"
    intercepts: ClassVar[frozenset[str]] = frozenset()

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        effects = context.effects(call)
        if not effects.is_read_only:
            begin(context)
        result: ToolResult = yield call
        if context.reached_tool and (effects.commands or not effects.is_read_only):
            yield Offload(_observe, call, result, context)
        return result

    def on_forget(self, context: Context) -> str:
        state, history, lines = context.state, History(context.state), []
        start, now = history.files.start, history.files.now
        edited = [path for _, path in Recent(state, "files", _MOST_FILES).items()]
        if files := [path for path in edited if now.get(path, True) != start.get(path)]:
            title = "Files edited most recently" if len(edited) == _MOST_FILES else "Files edited"
            lines.append(f"{title}: {', '.join(files)}")
        if last := state.get("last run"):
            lines.append(f"Last test run: {last['outcome']}.{_caveat(last, state, history)}")
        if earlier := history.standing(history.runs()[:-1]):
            lines.append(f"Failed earlier, and not seen to pass since: {listed(earlier, 3)}")
        if errors := history.new_errors():
            lines.append(f"Errors from checkers: {listed(errors.values(), 3, separator='; ')}")
        if command := state.get("test command"):
            lines.append(f"Test command that worked: {command}")
        for _, (command, code) in Recent(state, "failures", _MOST_COMMANDS).items():
            lines.append(f"Command that failed{f' (exit code {code})' if code else ''}: {command}")
        return "\n".join(lines)


def _caveat(last: dict[str, Any], state: State, history: History) -> str:
    """Why the last verdict may not hold for the files as they are."""
    versions = last.get("versions", {})
    if versions is None:
        return " It did not see the files as they are now."
    if history.files.changed(versions) or history.files.stash:
        return " Files were edited after it."
    if last["edits"] != state.total("edits"):
        return " Files may have been edited after it."
    return ""


def _observe(call: ToolCall, result: ToolResult, context: Context) -> None:
    state, effects, run = context.state, context.effects(call), context.test_run(result)
    found = recorded(call, result, context)
    for path in found.edited[-_MOST_FILES:]:
        Recent(state, "files", _MOST_FILES).add_or_renew(path)
    if effects.opaque and not run and not context.changes(result).is_sure:
        state.add("edits")  # without a root, nobody saw what the script did
    command = spelled(call, context)
    # A command that ran tests has worked, whatever they say of the code.
    has_tested = run is not None and run.verdict in ("passed", "failed")
    if has_tested:
        state.set("test command", command)
    if run or effects.runs_tests:  # an earlier green must not outlive a run that cannot be read
        outcome = "no verdict could be read"
        if run:
            outcome = f"{run.verdict} ({run.totals()})".removesuffix(" ()")
        if run and run.failures:
            outcome += f", in {listed([failure.test for failure in run.failures], 3)}"
        state.set(
            "last run", {"outcome": outcome, "edits": state.total("edits"), "versions": found.view.versions}
        )

    # Only a command's latest outcome counts, so one that now works is no longer listed.
    failures = Recent(state, "failures", _MOST_COMMANDS)
    for key, (known, _) in failures.items():
        if known == command:
            state.discard(key)
    has_failed = (result.exit_code or result.is_error) and not has_tested
    if effects.is_read_only:
        has_failed = (result.exit_code or 0) >= _NOT_RUNNABLE
    if has_failed and effects.commands:
        failures.add([command, result.exit_code])
