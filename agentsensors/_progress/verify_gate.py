"""Keeps an agent from finishing on work that no test run has verified."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import ClassVar

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.history import History, PastRun, begin, recorded
from agentsensors._pipeline.state import State
from agentsensors._pipeline.timeline import OTHER_FILES, TEST_FILE
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.wording import listed
from agentsensors._workspace import git
from agentsensors._workspace.paths import SKIP_ALL_BUT_SOURCE
from agentsensors._workspace.protocol import Workspace, WorkspaceError
from agentsensors._workspace.roots import as_workspace, kept_root

_FINISHING_TOOLS = (
    "finish submit final_answer attempt_completion task_complete complete_task task_done end_task done"
)
# How mini-swe-agent and SWE-agent finish, since they have only a shell.
_FINISHING_LINE = re.compile(
    r"\b(?:echo|printf)\W++(?:COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT|\A\s*+submit\s*+\Z"
)
_MOST_NAMED = 10
# By a file's suffix, the runners that test its language. Any run may test other files.
_RUNNERS = {
    r"\.py$": "pytest|unittest|sympy",
    r"\.go$": r"\bgo\b",
    r"\.rs$": "cargo|nextest",
    r"\.[cm]?[jt]sx?$": "jest|vitest|mocha|node|tap",
}
_ANY_LANGUAGE = re.compile("|".join(_RUNNERS.values()))
# Tests that are started in a folder of their own, as Django's are, test the project around it.
_TESTS_FOLDER = re.compile(r"(?:^|/)(?:tests?|build)(?:/.*)?$")
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test[^/]*|[^/]*_test)\.py$")


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(names.split() if isinstance(names, str) else names)


@attrs.frozen
class VerifyGate:
    """Objects to finishing while edits are untested, or while tests or checkers fail that did not before.

    A run vouches only for the files as they were while it ran, in its own folder and language. The gate
    refuses a host's finishing tool with its objection. A loop that ends when the model stops calling tools
    asks `objection` itself.

    Attributes:
        root: The project. With it, the gate sees what scripts change, and asks for the affected tests.
        max_objections: After this many it gives way, so that an agent can report that it failed.
        finishing: The names of the tools with which an agent finishes.
        name: The key of its state, if not the name of the class.
    """

    root: Path | Workspace | None = attrs.field(default=None, converter=attrs.converters.optional(kept_root))
    max_objections: int = attrs.field(default=3, validator=attrs.validators.ge(1), kw_only=True)
    finishing: tuple[str, ...] = attrs.field(default=_FINISHING_TOOLS, converter=_names, kw_only=True)
    name: str | None = attrs.field(default=None, kw_only=True)

    # It guards no file, and a fault must not keep an agent from working or from ever finishing.
    on_fault: ClassVar[str] = "pass"
    intercepts: ClassVar[frozenset[str]] = frozenset({"shell", "test", "bookkeeping", "unknown"})

    @property
    def watches(self) -> Path | Workspace | None:
        return self.root

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        effects = context.effects(call)
        _adopt_old_state(context.state)
        tool = call.name.rpartition("__")[2]  # hosts put an MCP server's name first
        finishes = {call.name, tool} & set(self.finishing) or any(
            map(_FINISHING_LINE.search, effects.commands)
        )
        if finishes and (objection := (yield Offload(self._object, context.state))):
            return ToolResult(f"Refused: {objection}", is_error=True)
        if not effects.is_read_only:
            begin(context)
        result: ToolResult = yield call
        if context.reached_tool and (effects.commands or not effects.is_read_only):
            yield Offload(self._observe, call, result, context)
        return result

    def objection(self, dispatch: Dispatcher) -> str | None:
        """Why the work is not verified, worded for the model, or `None` if the agent may finish.

        Each objection counts toward `max_objections`, so ask once each time that the agent wants to finish.
        """
        _adopt_old_state(dispatch.state_of(self))
        return self._object(dispatch.state_of(self))

    def _observe(self, call: ToolCall, result: ToolResult, context: Context) -> None:
        state, edited = context.state, recorded(call, result, context).edited
        if edited and state.get("objections", 0) > self.max_objections:  # it gave way, and new work has begun
            state.set("objections", None)
        # Counts miss a test that is deleted as another is added, so look for its name when its file changes.
        history = History(state)
        for test, run in history.standing(history.runs()).items():
            file, names = run.failing[test], re.findall(rb"\b[Tt]est\w*", test.partition("[")[0].encode())
            # An inherited test's name was never there.
            if (
                file in edited
                and names
                and names[-1] in (context.changes(result).old_source(file) or names[-1])
            ):
                state.set("watched", state.get("watched", {}) | {test: [file, names[-1].decode()]})

    def _object(self, state: State) -> str | None:
        history, others = History(state), state.shared("objections")
        lines = list(chain.from_iterable(map(others.get, others.keys())))
        if changed := history.files.changed({}):
            lines = [*self._untested(state, history, changed), *self._failing(state, history), *lines]
        with state.atomic():
            made = state.get("objections", 0)
            state.set("objections", made + 1 if lines else None)
        if not lines or made >= self.max_objections:
            return None
        advice = "If you cannot, finish by saying plainly what is untested or failing."
        return "\n".join(["The work is not verified.", *lines, advice])

    def _untested(self, state: State, history: History, changed: list[str]) -> Iterator[str]:
        current, advice, named = [], "Run the tests that cover this.", []
        for run in history.runs():
            unseen = [path for path in history.files.changed(run.versions) if _reaches(run, path)]
            if run.vouches and unseen:
                advice, named = f"Run the tests again, as with `{run.command}`.", unseen
            elif run.vouches:
                current.append(run)
        untested = [path for path in changed if not any(_reaches(run, path) for run in current)]
        if untested and self._has_no_tests(history):
            if not history.runs() and state.add("asked") == 1:
                yield f"Changed: {listed(untested)}. No tests were found, so check it in another way."
            return
        if untested:
            names = sorted(untested, key=lambda path: path not in named)
            yield f"No test run has seen the latest changes to {listed(names, _MOST_NAMED)}. {advice}"
        if missed := [
            test for test in self._affected(history, changed, current) if not _has_run(test, current)
        ]:
            arguments = listed(list(map(shlex.quote, missed)), _MOST_NAMED, separator=" ")
            yield f"Affected tests that have not run since, the most direct first: {arguments}"

    def _failing(self, state: State, history: History) -> Iterator[str]:
        if failing := history.standing(history.runs()):
            commands = listed(dict.fromkeys(f"`{run.command}`" for run in failing.values()), 3)
            yield f"Still failing: {listed(failing, _MOST_NAMED)}. Fix that, and run {commands} again."
        if any(run.may_be_removed for run in failing.values()):
            yield (
                "A later run had fewer tests or more skips. To delete or disable a test is not to fix it: "
                "run it by name to show that it passes, or tell the user."
            )
        for test, (file, name) in state.get("watched", {}).items():
            if self.root and not history.files.is_over(file):
                source = as_workspace(self.root).read([file]).get(file, b"")
                if not re.search(rf"\b{name}\b".encode(), source):
                    yield f"{test} was deleted or renamed while it failed. Put it back, or tell the user why."
        if errors := history.new_errors():
            yield f"A checker reports: {listed(errors.values(), separator='; ')}. Fix that, and run it again."

    def _affected(self, history: History, changed: list[str], current: list[PastRun]) -> list[str]:
        """The Python tests that most directly reach the changes. If none can be ruled out, all test files."""
        if not self.root or _has_run("any.py", current) or not any(one.endswith(".py") for one in changed):
            return []
        from agentsensors._impact.selection import affected_tests

        with suppress(ValueError, WorkspaceError):
            # Git tells which definitions changed, if the edits are what differs from its last commit.
            status = git.status(as_workspace(self.root))
            is_in_diff = status and set(changed) <= set(status.paths) and not history.files.has_committed
            tests = affected_tests(self.root, None if is_in_diff else changed)
            if not tests.is_everything:
                return tests[:_MOST_NAMED]
        tests_found = filter(_PYTHON_TEST.search, sorted(self._files()))
        return [test for test in tests_found if any(_reaches(run, test) for run in current)]

    def _has_no_tests(self, history: History) -> bool:
        runs, files = history.runs(), self._files()
        if any(run.verdict != "empty" for run in runs):
            return False
        # Rust keeps its tests in the source files, so only a run can tell.
        if not files or any(path.endswith(".rs") for path in files):
            return _has_run(".", runs)
        return not any(map(TEST_FILE.search, [*files, *history.files.now]))

    def _files(self) -> dict[str, str]:
        return as_workspace(self.root).walk(skip=SKIP_ALL_BUT_SOURCE) if self.root else {}


def _reaches(run: PastRun, path: str) -> bool:
    """Whether a run could have tested the file, going by its language and its folder."""
    runners = next((names for suffix, names in _RUNNERS.items() if re.search(suffix, path)), "")
    if _ANY_LANGUAGE.search(run.runner) and not re.search(runners, run.runner):
        return False
    if path == OTHER_FILES or posixpath.isabs(path) != posixpath.isabs(run.folder):
        return True  # nothing tells how the two lie to each other
    if run.runner == "go" and runners:  # Go runs whole packages, and each is a folder
        return run.picks_all(path)
    folder = _TESTS_FOLDER.sub("", run.folder)
    return folder in ("", ".") or path.startswith(f"{folder}/")


def _has_run(test: str, runs: Iterable[PastRun]) -> bool:
    return any(_reaches(run, test) and run.picks_all(test) and run.lets_through(test) for run in runs)


def _adopt_old_state(state: State) -> None:
    """Move into the shared history what releases before 0.3 kept here: numbered edits and failed runs."""
    if state.get("adopted") or not (state.total("edits") or state.get("failed_runs")):
        return
    state.set("adopted", True)
    history, keys = History(state), state.keys()
    numbers = {key.removeprefix("changed:"): state.get(key) for key in keys if key.startswith("changed:")}
    tested = PastRun(command=state.get("command", "").strip("`"), picks=["."], vouches=True)
    for path in filter(numbers.get, numbers):
        history.files.note(path)
        if numbers[path] <= state.get("tested", 0):
            tested.versions[path] = history.files.now[path]
    if tested.command:
        history.keep(tested)
    for run in state.get("failed_runs", []):
        failed = PastRun(command=run["command"].strip("`"), total=run["total"], skipped=run["skipped"])
        failed.picks, failed.failing = run["selection"] or ["."], dict.fromkeys(run["tests"], "")
        failed.old = [*state.get("excused", []), *filter(run["tests"].get, run["tests"])]
        history.keep(failed)
