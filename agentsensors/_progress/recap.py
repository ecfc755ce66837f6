"""Keeps the few facts that an agent needs after its history has been compacted."""

import posixpath
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.recent import Recent
from agentsensors._pipeline.state import State
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult

if TYPE_CHECKING:
    from agentsensors._runs.model import Run

_MOST_FILES = 30
_MOST_COMMANDS = 5
_MOST_TESTS = 3
_LONGEST_TEXT = 300
# A search that finds nothing exits with 1 or 2. From here on, the shell could not run the program.
_NOT_RUNNABLE = 126


@attrs.frozen
class Recap:
    """Adds to what `Dispatcher.forget` returns, and changes no call or result.

    It tells of the files edited, the last verdict, the test command that worked and the commands that
    failed. A call that a middleware refused does not count. Commands are kept as they reach it, in the
    conversation's state, so list it before any middleware that adds a secret to them.
    """

    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        if not context.reached_tool:
            return result
        effects, state = context.effects(call), context.state
        # A shell line that fails may have written all the same, as `sed -i ... && pytest` does.
        if effects.commands or not result.is_error:
            _note_edits(state, effects)
        if effects.commands or effects.runs_tests or effects.kind == "unknown":
            run = None if effects.is_read_only else (yield Offload(context.test_run, result))
            command = _spelled(call, effects)
            if run or effects.runs_tests:
                _note_run(state, command, run)
            if effects.commands:
                _note_command(state, command, _has_failed(effects, result, run), result.exit_code)
        return result

    def on_forget(self, context: Context) -> str:
        state, lines = context.state, []
        if files := [path for _, path in _files(state).items()]:
            title = "Files edited most recently" if len(files) == _MOST_FILES else "Files edited"
            lines.append(f"{title}: {', '.join(files)}")
        if last := state.get("last run"):
            since = "" if last["edits"] == state.total("edits") else " Files were edited after it."
            lines.append(f"Last test run: {last['outcome']}.{since}")
        if command := state.get("test command"):
            lines.append(f"Test command that worked: {command}")
        for _, (command, code) in _failures(state).items():
            lines.append(f"Command that failed{f' (exit code {code})' if code else ''}: {command}")
        return "\n".join(lines)


def _files(state: State) -> Recent:
    return Recent(state, "files", _MOST_FILES)


def _failures(state: State) -> Recent:
    return Recent(state, "failures", _MOST_COMMANDS)


def _note_edits(state: State, effects: Effects) -> None:
    changes = [target for target in effects.targets if target.how != "folder"]
    # The other targets, such as that of `git stash`, name no file. They still outdate a verdict.
    paths = [target.path for target in changes if target.how in ("content", "entry")]
    for path in paths[-_MOST_FILES:]:
        _files(state).add_or_renew(_on_one_line(posixpath.normpath(path)))
    if changes or effects.kind == "write":
        state.add("edits")


def _note_run(state: State, command: str, run: "Run | None") -> None:
    if _ran_tests(run):
        state.set("test command", command)
    # An earlier green must not outlive a run that cannot be read.
    outcome = _outcome(run) if run else "no verdict could be read"
    state.set("last run", {"outcome": outcome, "edits": state.total("edits")})


def _note_command(state: State, command: str, has_failed: bool, exit_code: int | None) -> None:
    """Only a command's latest outcome counts, so one that now works is no longer listed."""
    failures = _failures(state)
    for key, (known, _) in failures.items():
        if known == command:
            failures.discard(key)
    if has_failed:
        failures.add([command, exit_code])


def _ran_tests(run: "Run | None") -> bool:
    """A command that ran tests has worked, whatever they say of the code."""
    return run is not None and run.verdict in ("passed", "failed")


def _has_failed(effects: Effects, result: ToolResult, run: "Run | None") -> bool:
    if effects.is_read_only:
        return (result.exit_code or 0) >= _NOT_RUNNABLE
    return bool(result.exit_code or result.is_error) and not _ran_tests(run)


def _outcome(run: "Run") -> str:
    """Such as `failed (1 failed, 165 passed), in tests/test_fees.py::test_tier`."""
    counts = {"failed": run.failed, "errors": run.errors, "passed": run.passed}
    text: str = run.verdict
    if known := [f"{count} {name}" for name, count in counts.items() if count]:
        text += f" ({', '.join(known)})"
    if failing := [_on_one_line(failure.test) for failure in run.failures[:_MOST_TESTS]]:
        text += f", in {', '.join(failing)}{' and others' if run.failures[_MOST_TESTS:] else ''}"
    return text


def _spelled(call: ToolCall, effects: Effects) -> str:
    if effects.commands:
        return _on_one_line("; ".join(effects.commands))
    return _on_one_line(f"{call.name}({', '.join(f'{name}={value!r}' for name, value in call.args.items())})")


def _on_one_line(text: str) -> str:
    text = text.strip().replace("\n", "\\n")
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
