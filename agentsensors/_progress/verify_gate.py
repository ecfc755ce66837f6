"""Keeps an agent from finishing on work that no test run has verified."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.state import State
from agentsensors._progress import edits
from agentsensors._progress.changes import Changes
from agentsensors._progress.failures import StandingFailures
from agentsensors._progress.wording import describe_call, listed
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._workspace.protocol import Workspace, WorkspaceError
from agentsensors._workspace.roots import Root, as_workspace, kept_root

if TYPE_CHECKING:
    from agentsensors._runs.model import Run

_FINISHING_TOOLS = (
    *("finish", "submit", "final_answer", "attempt_completion"),
    *("task_complete", "complete_task", "task_done", "end_task", "done"),
)
# How mini-swe-agent and SWE-agent finish, since they have only a shell.
_FINISHING_LINE = re.compile(
    r"\b(?:echo|printf)\W++(?:COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT|\A\s*+submit\s*+\Z"
)
_MOST_TESTS = 5
_STASH = re.compile(r"\bgit\s++stash\b(?:\s++(pop|apply|list|show|drop|clear))?")


def _root(root: Root | None) -> Path | Workspace | None:
    return None if root is None else kept_root(root)


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@attrs.frozen
class VerifyGate:
    """Objects to finishing while edits are untested, or while tests fail that did not fail before them.

    It refuses a host's finishing tool with its objection. A loop that ends when the model stops calling
    tools asks `objection` itself.

    Attributes:
        root: The project. With it, the gate also sees what scripts change, and names the affected tests.
        max_objections: After this many it gives way, so that an agent can report that it failed.
        finishing: The names of the tools with which an agent finishes.
        name: The key of its state, if not the name of the class.
    """

    root: Path | Workspace | None = attrs.field(default=None, converter=_root)
    max_objections: int = attrs.field(default=3, validator=attrs.validators.ge(1), kw_only=True)
    finishing: tuple[str, ...] = attrs.field(default=_FINISHING_TOOLS, converter=_names, kw_only=True)
    name: str | None = attrs.field(default=None, kw_only=True)

    # It guards no file, and a fault must not keep an agent from working or from ever finishing.
    on_fault: ClassVar[str] = "pass"

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        effects = context.effects(call)
        if self._finishes(call, effects) and (objection := (yield Offload(self._object, context.state))):
            return ToolResult(f"Refused: {objection}", is_error=True)
        edits_before, snapshot = Changes(context.state).count(), None
        if effects.opaque and self.root is not None:
            snapshot = yield Offload(edits.snapshot, as_workspace(self.root))
        result: ToolResult = yield call
        if context.reached_tool and not effects.is_read_only:
            yield Offload(self._observe, call, result, context, edits_before, snapshot)
        return result

    def objection(self, dispatch: Dispatcher) -> str | None:
        """Why the work is not verified, worded for the model, or `None` if the agent may finish.

        Each objection counts toward `max_objections`, so ask once each time that the agent wants to finish.
        """
        return self._object(dispatch.state_of(self))

    def _finishes(self, call: ToolCall, effects: Effects) -> bool:
        tool = call.name.rpartition("__")[2]  # hosts put an MCP server's name first
        return bool({call.name, tool} & set(self.finishing)) or any(
            map(_FINISHING_LINE.search, effects.commands)
        )

    def _object(self, state: State) -> str | None:
        untested, failing = Changes(state).untested(), StandingFailures(state).new()
        with state.atomic():
            made = state.get("objections", 0) if untested or failing else None
            state.set("objections", None if made is None else made + 1)
        if made is None or made >= self.max_objections:
            return None
        lines = ["The work is not verified."]
        if untested:
            since = "since the last complete test run" if state.get("command") else "and no tests have run"
            lines.append(f"Changed {since}: {listed(untested, 10)}. {self._what_to_run(state)}")
        if failing:
            commands = listed(list(dict.fromkeys(failing.values())), 3)
            lines.append(f"Still failing: {listed(list(failing), 10)}. Fix that, and run {commands} again.")
        return "\n".join([*lines, "If you cannot, finish by saying plainly what is untested or failing."])

    def _what_to_run(self, state: State) -> str:
        command = state.get("command")
        advice = f"Run the tests again, as with {command}." if command else "Run the tests that cover this."
        tests = [shlex.quote(test) for test in self._affected_tests()]
        return f"{advice} Affected, the most direct first: {listed(tests, _MOST_TESTS)}." if tests else advice

    def _affected_tests(self) -> list[str]:
        """Nothing if no test can be singled out. The objection stands without them."""
        from agentsensors._impact.selection import affected_tests

        with suppress(ValueError, WorkspaceError):
            if self.root is not None and not (tests := affected_tests(self.root)).is_everything:
                return tests
        return []

    def _observe(
        self, call: ToolCall, result: ToolResult, context: Context, edits_before: int, snapshot: str | None
    ) -> None:
        state, effects, run = context.state, context.effects(call), context.test_run(result)
        stash_verbs = _STASH.findall("\n".join(effects.commands))
        # To put the edits aside and bring them back changes nothing.
        if stash_verbs or not edits.took_effect(effects, result, context):
            edited = []
        elif self.root is None:
            edited = edits.seen_edits(effects)
        else:
            edited = edits.observed_edits(effects, as_workspace(self.root), snapshot)
        with state.atomic():
            changes = Changes(state)
            is_alone = changes.count() == edits_before
            if removed := changes.add(edited, effects):
                StandingFailures(state).drop_files(removed)
            if edited:
                state.set("stashed", None)
                if state.get("objections", 0) > self.max_objections:  # it gave way, and new work has begun
                    state.set("objections", None)
            was_stashed = _follow_stash(stash_verbs, state)
            if run and was_stashed:
                StandingFailures(state).excuse(run)
            elif run:
                # A line that edits and tests, as in `sed -i ... && pytest`, edits first.
                _add_run(call, run, context, changes.count() if is_alone else edits_before)


def _follow_stash(verbs: list[str], state: State) -> bool:
    """Whether the edits were in `git stash` during a call. Agents do that to test the code without them."""
    is_stashed = was_stashed = state.get("stashed", False)
    for verb in verbs:
        if not verb:
            is_stashed = was_stashed = True
        elif verb not in ("list", "show"):
            is_stashed = False
    state.set("stashed", is_stashed or None)
    return bool(was_stashed)


def _add_run(call: ToolCall, run: "Run", context: Context, edits_seen: int) -> None:
    state, effects = context.state, context.effects(call)
    command = describe_call(call, effects)
    words = " ".join(effects.commands or map(str, call.args.values()))
    StandingFailures(state).add_run(run, command, words, is_before_edits=not Changes(state).paths())
    # Tests that ran beside a file that could not be loaded have still run.
    if run.verdict in ("passed", "failed") or (run.verdict == "error" and run.passed):
        Changes(state).mark_tested(edits_seen)
        state.set("command", command)
