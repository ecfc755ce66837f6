"""Keeps an agent read-only until it has read and planned, and then to its plan."""

import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias, get_args

import attrs

from agentsensors._effects.catalogue import Kind
from agentsensors._gate import record
from agentsensors._gate.reads import note_reads
from agentsensors._gate.record import Plan
from agentsensors._gate.scope import StatCache, WriteScope, split_glob
from agentsensors._gate.submission import SUBMIT, answer_plan, submit_spec
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._protocol import Flow, Offload, ToolCall
from agentsensors._text.wording import one_line
from agentsensors._tools.specs import ToolSpec
from agentsensors._workspace.local import LocalWorkspace
from agentsensors._workspace.paths import project_path
from agentsensors._workspace.protocol import Workspace
from agentsensors._workspace.roots import as_workspace, existing_root

Explore: TypeAlias = Literal["refuse", "audit", "sandbox"]
Approve: TypeAlias = Callable[[dict[str, str]], bool | str | Awaitable[bool | str]]
_AnyPath: TypeAlias = str | os.PathLike[str]

_LONG_LINE = 4096
_RECAP_OF_A_CHANGE = 80


def _paths(paths: _AnyPath | Iterable[_AnyPath]) -> tuple[str, ...]:
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    return tuple(os.fspath(path) for path in paths)


@attrs.frozen
class PlanLockGate:
    """Refuses whatever could write until a plan is accepted, and then writes outside the plan.

    It stops an agent's mistakes. It is no defence against an agent that sets out to get round it.

    Attributes:
        root: The project's folder, from which the tools' relative paths start, or a `Workspace`.
        strict: Whether a plan must cover the users of what will change, holds only from the next turn, and is
            amended whole. If not, it needs only the files that change, unlocks the calls after it in the
            same reply, and adds to the earlier plan. Its answer then shows the users.
        explore: What happens before a plan to a shell line whose effects cannot be seen. `"refuse"` does
            not run it. `"audit"` runs it, and reports any change to the project. `"sandbox"` runs it with
            the project read-only, by Linux's Landlock. The last two also allow throw-away files.
        protect: Globs from the root for the files that no plan, tool or shell line may change.
        required_modules: Paths or dotted names that every plan must cover.
        approve: Asked about each plan that passes the checks, as `{path: change}`. It may be async. It
            returns `True` to accept, and `False` or a reason to decline.
        scratch: Folders in which any file may be written. Under `"refuse"`, only once there is a plan.
        allow_tests: Whether test runners run before a plan is accepted.
        max_importers: How many of a changed module's users a strict plan must cover, the most coupled first.
            With 0, users are not looked up.
        name: The key of its state.

    Raises:
        ValueError: `root` is no folder, a required module or a protected path is outside it, or the
            sandbox cannot be enforced here.
    """

    root: Path | Workspace = attrs.field(converter=existing_root)
    strict: bool = attrs.field(default=True, kw_only=True)
    explore: Explore = attrs.field(default="refuse", kw_only=True)
    protect: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    required_modules: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    approve: Approve | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.is_callable()), kw_only=True
    )
    scratch: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    allow_tests: bool = attrs.field(default=True, kw_only=True)
    max_importers: int = attrs.field(default=5, validator=attrs.validators.ge(0), kw_only=True)
    name: str = attrs.field(default="PlanLockGate", kw_only=True)

    _workspace: Workspace = attrs.field(init=False, eq=False, repr=False)

    on_fault: ClassVar[str] = "refuse"
    intercepts: ClassVar[frozenset[str]] = frozenset(get_args(Kind)) - {"read", "search"}

    def __attrs_post_init__(self) -> None:
        workspace = as_workspace(self.root)
        object.__setattr__(self, "_workspace", workspace)
        if self.explore not in get_args(Explore):
            raise ValueError(f"explore must be one of {get_args(Explore)}, not {self.explore!r}.")
        if self.explore == "sandbox":
            from agentsensors._gate import landlock  # loads ctypes

            advice = 'explore="sandbox" cannot be enforced: {}. Use explore="audit" or "refuse".'
            if not isinstance(workspace, LocalWorkspace):
                raise ValueError(advice.format("the project is not on this machine"))
            if not landlock.version():
                raise ValueError(
                    advice.format("this system has no Landlock, which takes Linux 5.13 or later")
                )
        if not isinstance(workspace, LocalWorkspace):  # another machine may not have started yet
            return
        stats = StatCache(workspace)
        for module in self.required_modules:
            path = workspace.root / project_path(module, stats.target(module))
            if path.is_dir() and not (module.isidentifier() and (path / "__init__.py").exists()):
                raise ValueError(f"The required module {module!r} is a folder. Name its files.")
        for pattern in self.protect:
            if not pattern.strip() or stats.entry(split_glob(pattern)[0]).relative is None:
                raise ValueError(
                    f"protect takes globs inside the project, such as 'tests/**', not {pattern!r}."
                )

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        if any(isinstance(value, str) and len(value) > _LONG_LINE for value in call.args.values()):
            yield Offload(context.effects, call)  # worked out once, and off the event loop
        effects = context.effects(call)
        scope = WriteScope(self, self._workspace, call, effects, context, context.state)
        if call.name == SUBMIT:
            result = yield from answer_plan(scope)
        elif effects.is_read_only:
            result = yield call
        else:
            from agentsensors._gate.guard import guard  # a hook should not pay for it on a read

            result = yield from guard(scope)
        return (yield from note_reads(scope, result))

    @property
    def watches(self) -> Workspace | None:
        """The project, if calls are audited. Under `explore="refuse"`, that is only for protected files."""
        return self._workspace if self.explore != "refuse" or self.protect else None

    def tools(self, offered: Sequence[ToolSpec], context: Context) -> list[ToolSpec]:
        """`offered` and `submit_impact_plan`."""
        return [*offered, submit_spec(self.strict)]

    def plan(self, dispatch: Dispatcher) -> dict[str, str] | None:
        """A conversation's accepted plan as `{path: change}`, or `None` while it is locked."""
        return dict(Plan.load(dispatch.state_of(self)).changes) or None

    def lock(self, dispatch: Dispatcher) -> None:
        """Forget a conversation's plan and what it has read, for its next task."""
        record.clear(dispatch.state_of(self))

    def on_prompt(self, context: Context) -> None:
        """The user has spoken, and could object to what the audit found. So that stops no further script."""
        record.forget(context.state, record.HELD)

    def on_forget(self, context: Context) -> str | None:
        """The history is gone: what was shown no longer counts as read. The plan stays, and is told again."""
        record.forget(context.state, record.READ)
        plan = Plan.load(context.state)
        if not plan:
            return f"No plan is accepted yet. Read the files that you will change, then call {SUBMIT}."
        # Every file is named, since a strict amendment must list the whole plan again.
        changes = [f"{path} ({one_line(plan.changes[path], _RECAP_OF_A_CHANGE)})" for path in plan.opened]
        text = f"Your accepted plan still stands. You can change: {', '.join(changes) or 'no file'}."
        if kept := [path for path in plan.changes if path not in plan.opened]:
            text += f" Planned as no change: {', '.join(kept)}."
        return text
