"""Keeps an agent read-only until it has read and planned, and then to its plan."""

import os
import textwrap
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias, get_args

import attrs

from agentsensors._gate import record, sandbox
from agentsensors._gate.guard import Guard, listed
from agentsensors._gate.locator import Locator
from agentsensors._gate.options import Explore, Options
from agentsensors._gate.protection import fixed_start
from agentsensors._gate.reads import noting_reads
from agentsensors._gate.record import Plan, Turn
from agentsensors._gate.scope import WriteScope
from agentsensors._gate.submission import SUBMIT, entries, is_no_change, submit_spec
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.state import State
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._tools.specs import ToolSpec
from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.paths import project_path
from agentsensors._workspace.protocol import Workspace, WorkspaceError
from agentsensors._workspace.roots import as_workspace, existing_root

if TYPE_CHECKING:
    from agentsensors._gate.review import Review

Approve: TypeAlias = Callable[[dict[str, str]], bool | str | Awaitable[bool | str]]
_AnyPath: TypeAlias = str | os.PathLike[str]

_LONG_LINE = 4096
_RECAP_OF_A_CHANGE = 80
_MEND = (
    "Read what is unread, by its full path (a search hit is no read), add what is missing, if only as "
    '"no change", and submit the whole plan again.'
)


def _paths(paths: _AnyPath | Iterable[_AnyPath]) -> tuple[str, ...]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return tuple(os.fspath(path) for path in listed)


@attrs.frozen
class PlanLockGate:
    """Refuses whatever could write until a plan is accepted, and then writes outside the plan.

    It stops an agent's mistakes. It is no defence against an agent that sets out to get round it.

    Attributes:
        root: The project's folder, from which the tools' relative paths start, or a `Workspace`.
        explore: What happens before a plan to a shell line whose effects cannot be seen. `"refuse"` does
            not run it. `"audit"` runs it, and reports any change to the project. `"sandbox"` runs it with
            the project read-only, by Linux's Landlock. The last two also allow throw-away files.
        protect: Globs from the root for the files that no plan, tool or shell line may change.
        required_modules: Paths or dotted names that every plan must cover.
        approve: Asked about each plan that passes the checks, as `{path: change}`. It may be async. It
            returns `True` to accept, and `False` or a reason to decline.
        scratch: Folders in which any file may be written. Under `"refuse"`, only once there is a plan.
        allow_tests: Whether test runners run before a plan is accepted.
        hide_write_tools: Whether write tools are left out of the tool list before then.
        max_importers: How many of a changed module's importers the plan must cover, the most coupled first.
        name: The key of its state.

    Raises:
        ValueError: `root` is no folder, a required module or a protected path is outside it, or the
            sandbox cannot be enforced here.
    """

    root: Path | Workspace = attrs.field(converter=existing_root)
    explore: Literal["refuse", "audit", "sandbox"] = attrs.field(default="refuse", kw_only=True)
    protect: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    required_modules: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    approve: Approve | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.is_callable()), kw_only=True
    )
    scratch: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    allow_tests: bool = attrs.field(default=True, kw_only=True)
    hide_write_tools: bool = attrs.field(default=False, kw_only=True)
    max_importers: int = attrs.field(default=5, validator=attrs.validators.ge(0), kw_only=True)
    name: str = attrs.field(default="PlanLockGate", kw_only=True)

    _options: Options = attrs.field(init=False, eq=False, repr=False)

    on_fault: ClassVar[str] = "refuse"

    def __attrs_post_init__(self) -> None:
        if self.explore not in get_args(Explore):
            raise ValueError(f"explore must be one of {get_args(Explore)}, not {self.explore!r}.")
        workspace = as_workspace(self.root)
        if self.explore == "sandbox":
            sandbox.require_support(workspace)
        if isinstance(workspace, LocalWorkspace):  # another machine may not have started yet
            _check_paths(workspace, self.required_modules, self.protect)
        options = Options(
            workspace, self.explore, self.protect, self.scratch, self.required_modules, self.allow_tests
        )
        object.__setattr__(self, "_options", options)

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        if call.name == SUBMIT:
            return (yield from self._submit(call, context.state))
        is_long = any(isinstance(value, str) and len(value) > _LONG_LINE for value in call.args.values())
        effects = (yield Offload(context.effects, call)) if is_long else context.effects(call)
        flow = (
            _passed_on(call) if effects.is_read_only else Guard(self._options, call, effects, context).run()
        )
        return (yield from noting_reads(flow, call, effects, context, self._options.workspace))

    def tools(self, offered: Sequence[ToolSpec], context: Context) -> list[ToolSpec]:
        """`offered` and `submit_impact_plan`, less any write tools that are hidden."""
        if self.hide_write_tools and not Plan.load(context.state):
            offered = [spec for spec in offered if not _always_writes(spec, context)]
        return [*offered, submit_spec()]

    def plan(self, dispatch: Dispatcher) -> dict[str, str] | None:
        """A conversation's accepted plan as `{path: change}`, or `None` while it is locked."""
        plan = Plan.load(dispatch.state_of(self))
        return dict(plan.changes) if plan else None

    def lock(self, dispatch: Dispatcher) -> None:
        """Forget a conversation's plan and what it has read, for its next task."""
        record.clear(dispatch.state_of(self))

    def on_forget(self, context: Context) -> str | None:
        """The history is gone: what was shown no longer counts as read. The plan stays, and is told again."""
        record.forget_reads(context.state)
        plan = Plan.load(context.state)
        if plan is None:
            return f"No plan is accepted yet. Read the files that you will change, then call {SUBMIT}."
        # Every file is named, since an amendment must list the whole plan again.
        changes = [f"{path} ({_shortened(plan.changes[path])})" for path in plan.opened]
        kept = ", ".join(path for path in plan.changes if path not in plan.opened)
        text = f"Your accepted plan still stands. You can change: {', '.join(changes) or 'no file'}."
        return f"{text} Planned as no change: {kept}." if kept else text

    def _submit(self, call: ToolCall, state: State) -> Flow:
        try:
            submitted = entries(call.args.get("module_plan"))
        except ValueError as error:
            return _rejection([str(error)], "Submit it again in that form.", state)
        try:
            review: Review = yield Offload(self._review, submitted, state, call.turn)
        except WorkspaceError as error:
            problem = f"The gate could not look at the project: {str(error).rstrip('.')}"
            return _rejection([problem], "Try again, or tell the user.", state)
        if review.problems:
            return _rejection(review.problems + review.notes, _MEND, state)
        answer = (yield Offload(self.approve, dict(review.changes))) if self.approve else True
        if answer is not True:
            reason = f": {answer.rstrip('.')}" if isinstance(answer, str) and answer else ""
            return _rejection([f"The user declined it{reason}"], "Revise it, or ask the user.", state)
        record.accept(state, review.changes, call.turn)
        writable = ", ".join(path for path, change in review.changes.items() if not is_no_change(change))
        text = f"Plan accepted. From your next turn on, you can change: {writable or 'no file'}.\n"
        return ToolResult((text + listed(review.notes)).rstrip())

    def _review(self, submitted: list[tuple[str, str]], state: State, turn: Turn) -> "Review":
        from agentsensors._gate.review import Review  # loads the graph

        # A file that the agent has made itself, or may write already, needs no read.
        standing = Plan.load(state)
        own = [*(standing.opened if standing else ()), *record.throwaways(state)]
        review = Review(WriteScope(self._options, state, turn), record.reads(state) | dict.fromkeys(own))
        review.check(submitted, self.max_importers)
        return review


def _check_paths(workspace: LocalWorkspace, required: Sequence[str], protect: Sequence[str]) -> None:
    for module, place in zip(required, workspace.stat(required), strict=True):
        path = workspace.root / project_path(module, place)
        if place.kind == "folder" and not (module.isidentifier() and (path / "__init__.py").exists()):
            raise ValueError(f"The required module {module!r} is a folder. Name its files.")
    for pattern in protect:
        if not pattern.strip() or Locator(workspace).entry(fixed_start(pattern)).relative is None:
            raise ValueError(f"protect takes globs inside the project, such as 'tests/**', not {pattern!r}.")


def _passed_on(call: ToolCall) -> Flow:
    result: ToolResult = yield call
    return result


def _shortened(change: str) -> str:
    return textwrap.shorten(change, _RECAP_OF_A_CHANGE, placeholder="...")


def _always_writes(spec: ToolSpec, context: Context) -> bool:
    try:
        return context.catalogue.classify(ToolCall(spec.name)).kind == "write"
    except Exception:  # a user's rule that needs arguments to decide
        return False


def _rejection(problems: Iterable[str], advice: str, state: State) -> ToolResult:
    standing = " The earlier plan still stands." if Plan.load(state) else ""
    return ToolResult(f"Refused: the plan was rejected.{standing}\n{listed(problems)}{advice}", is_error=True)
