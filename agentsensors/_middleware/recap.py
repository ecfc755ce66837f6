"""Keeps the few facts that an agent needs after its history has been compacted."""

from typing import ClassVar

import attrs

from agentsensors import Context, Effects, Flow, Offload, Run, State, ToolCall, ToolResult
from agentsensors._middleware.recent import Recent

_MOST_FILES = 30
_MOST_COMMANDS = 5
_MOST_TESTS = 3
_LONGEST_COMMAND = 300
# A search that finds nothing exits with 1 or 2. From here on, the shell could not run the program.
_NOT_RUNNABLE = 126


@attrs.frozen
class Recap:
    """Adds to what `Dispatcher.forget` returns, and changes no call or result.

    It tells of the files edited, the last verdict, the test command that worked and the commands that
    failed. List it last, so that it sees only calls that really ran.
    """

    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        effects, state = context.effects(call), context.state
        # A shell line that fails may have written all the same, as `sed -i ... && pytest` does.
        if effects.writes and (effects.commands or not result.is_error):
            for path in effects.writes[-_MOST_FILES:]:
                _move_to_end(_files(state), path, "")
            state.add("edits")
        if effects.commands or effects.runs_tests or effects.kind == "unknown":
            run = None if effects.is_read_only else (yield Offload(context.test_run, result))
            _note_outcome(state, _spelled(call, effects), effects, result, run)
        return result

    def on_forget(self, context: Context) -> str:
        state, lines = context.state, []
        if files := [path for _, (path, _) in _files(state).items()]:
            lines.append(f"Files edited{' most recently' * (len(files) == _MOST_FILES)}: {', '.join(files)}")
        if last := state.get("last run"):
            is_stale = last["edits"] != state.total("edits")
            lines.append(f"Last test run: {last['outcome']}.{' Files were edited after it.' * is_stale}")
        if command := state.get("test command"):
            lines.append(f"Test command that worked: {command}")
        lines += [f"Command that failed{why}: {command}" for _, (command, why) in _failures(state).items()]
        return "\n".join(lines)


def _files(state: State) -> Recent:
    return Recent(state, "files", _MOST_FILES)


def _failures(state: State) -> Recent:
    return Recent(state, "failures", _MOST_COMMANDS)


def _move_to_end(recent: Recent, subject: str, detail: str | None) -> None:
    """Replace what is known of `subject` with `detail`, or with nothing."""
    for key, (known, _) in recent.items():
        if known == subject:
            recent.discard(key)
    if detail is not None:
        recent.add([subject, detail])


def _note_outcome(state: State, command: str, effects: Effects, result: ToolResult, run: Run | None) -> None:
    # A command that ran tests has worked, whatever they say of the code.
    ran_tests = run is not None and run.verdict in ("passed", "failed")
    if ran_tests:
        state.set("test command", command)
    if run or effects.runs_tests:  # an earlier green must not outlive a run that cannot be read
        outcome = _outcome(run) if run else "no verdict could be read"
        state.set("last run", {"outcome": outcome, "edits": state.total("edits")})
    code = result.exit_code
    has_failed = bool(code or result.is_error) and not ran_tests
    if effects.is_read_only and (code or 0) < _NOT_RUNNABLE:
        has_failed = False
    if effects.commands:
        _move_to_end(
            _failures(state), command, (f" (exit code {code})" if code else "") if has_failed else None
        )


def _outcome(run: Run) -> str:
    counts = {"failed": run.failed, "errors": run.errors, "passed": run.passed}
    details = [f"{count} {name}" for name, count in counts.items() if count]
    failing = [failure.test[:_LONGEST_COMMAND] for failure in run.failures[:_MOST_TESTS]]
    return (
        run.verdict
        + f" ({', '.join(details)})" * bool(details)
        + f", in {', '.join(failing)}" * bool(failing)
    )


def _spelled(call: ToolCall, effects: Effects) -> str:
    """The call on one line."""
    text = (
        "; ".join(effects.commands) or f"{call.name}({', '.join(f'{k}={v!r}' for k, v in call.args.items())})"
    )
    text = text.strip().replace("\n", "\\n")
    return text if len(text) <= _LONGEST_COMMAND else f"{text[:_LONGEST_COMMAND]}…"
