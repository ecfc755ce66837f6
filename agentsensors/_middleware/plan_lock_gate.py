"""Keeps an agent read-only until it has read and planned, and then to its plan."""

import os
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import attrs

from agentsensors import Context, Dispatcher, Flow, Offload, State, ToolCall, ToolResult, ToolSpec
from agentsensors._middleware.gate import record
from agentsensors._middleware.gate.intent import Intent, intent_of
from agentsensors._middleware.gate.reads import pass_and_note
from agentsensors._middleware.gate.record import Plan, Turn, is_same_turn
from agentsensors._middleware.gate.submission import SUBMIT, entries, is_no_change, submit_spec
from agentsensors._middleware.gate.territory import WriteScope
from agentsensors._project.edits import existing_folder, locate, resolve

if TYPE_CHECKING:
    from agentsensors._middleware.gate.review import Review

Approve: TypeAlias = Callable[[dict[str, str]], bool | str | Awaitable[bool | str]]
_AnyPath: TypeAlias = str | os.PathLike[str]

_LONG_LINE = 4096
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

    It stops an agent's mistakes, and is no sandbox.

    Attributes:
        root: The project's folder, from which the tools' relative paths start.
        required_modules: Paths or dotted names that every plan must cover.
        approve: Asked about each plan that passes the checks, as `{path: change}`. It may be async. It
            returns `True` to accept, and `False` or a reason to decline.
        scratch: Folders in which any file may be written once a plan is accepted.
        allow_tests: Whether test runners run before then.
        hide_write_tools: Whether write tools are left out of the tool list before then.
        max_importers: How many of a changed module's importers the plan must cover, the most coupled first.
        name: The key of its state.

    Raises:
        ValueError: `root` is no folder, or a required module is outside it.
    """

    root: Path = attrs.field(converter=existing_folder)
    required_modules: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    approve: Approve | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.is_callable()), kw_only=True
    )
    scratch: tuple[str, ...] = attrs.field(default=(), converter=_paths, kw_only=True)
    allow_tests: bool = attrs.field(default=True, kw_only=True)
    hide_write_tools: bool = attrs.field(default=False, kw_only=True)
    max_importers: int = attrs.field(default=5, validator=attrs.validators.ge(0), kw_only=True)
    name: str = attrs.field(default="PlanLockGate", kw_only=True)

    on_fault: ClassVar[str] = "refuse"

    def __attrs_post_init__(self) -> None:
        for module in self.required_modules:
            path = self.root / locate(self.root, module)
            if path.is_dir() and not (module.isidentifier() and (path / "__init__.py").exists()):
                raise ValueError(f"The required module {module!r} is a folder. Name its files.")

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        if call.name == SUBMIT:
            return (yield from self._submit(call, context.state))
        action = context.catalogue.classify(call)
        shown: Sequence[str] = action.paths if action.kind == "read" else ()
        if action.kind not in ("read", "search", "bookkeeping"):
            given = (call, action, context.catalogue, self.root, self.allow_tests)
            is_long = sum(map(len, action.commands)) > _LONG_LINE
            intent: Intent = (yield Offload(intent_of, *given)) if is_long else intent_of(*given)
            if intent.objection:
                refusal = yield from self._refusal(call, intent, context.state)
                if refusal:
                    return ToolResult(f"Refused: {call.name} was not run. {refusal}", is_error=True)
            shown = intent.shown
        result: ToolResult = (
            (yield from pass_and_note(call, context, self.root, shown)) if shown else (yield call)
        )
        return result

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

    def _territory(self) -> WriteScope:
        return WriteScope(self.root, tuple(resolve(self.root, folder) for folder in self.scratch))

    def _refusal(self, call: ToolCall, intent: Intent, state: State) -> Generator[Offload, Any, str | None]:
        plan = Plan.load(state)
        if plan is None:
            covering = f", covering {', '.join(self.required_modules)}" if self.required_modules else ""
            plainly = " To only look, use plain commands such as cat, grep and ls." if intent.is_shell else ""
            return (
                f"Editing is locked until a plan is accepted, and {intent.objection}. Read the files that "
                f"you will change and the modules that import them, then call {SUBMIT}{covering}.{plainly}"
            )
        if is_same_turn(plan.turn, call.turn):
            return "The plan was accepted only in this turn. Send this call again in your next."
        if not (intent.paths or intent.targets):
            return None
        strays = yield Offload(self._territory().strays, intent.written(), plan, call.turn)
        if not strays:
            return None
        return (
            f"It does not keep to the plan:\n{_listed(strays)}Relative paths start at the project's root. "
            f"To change another file of the project, read it and call {SUBMIT} with the whole amended plan."
        )

    def _submit(self, call: ToolCall, state: State) -> Flow:
        try:
            submitted = entries(call.args.get("module_plan"))
        except ValueError as error:
            return _rejection([str(error)], "Submit it again in that form.", state)
        review: Review = yield Offload(self._review, submitted, state, call.turn)
        if review.problems:
            return _rejection(review.problems + review.notes, _MEND, state)
        answer = (yield Offload(self.approve, dict(review.changes))) if self.approve else True
        if answer is not True:
            reason = f": {answer.rstrip('.')}" if isinstance(answer, str) and answer else ""
            return _rejection([f"The user declined it{reason}"], "Revise it, or ask the user.", state)
        record.accept(state, review.changes, call.turn)
        writable = ", ".join(path for path, change in review.changes.items() if not is_no_change(change))
        text = f"Plan accepted. From your next turn on, you can change: {writable or 'no file'}.\n"
        return ToolResult((text + _listed(review.notes)).rstrip())

    def _review(self, submitted: list[tuple[str, str]], state: State, turn: Turn) -> "Review":
        from agentsensors._middleware.gate.review import Review  # loads the graph

        # A file that the agent has made under the standing plan needs no read.
        standing = Plan.load(state)
        reads = record.reads(state) | dict.fromkeys(standing.opened if standing else ())
        review = Review(self._territory(), reads, turn)
        review.check(submitted, self.required_modules, self.max_importers)
        return review


def _always_writes(spec: ToolSpec, context: Context) -> bool:
    try:
        return context.catalogue.classify(ToolCall(spec.name)).kind == "write"
    except Exception:  # a user's rule that needs arguments to decide
        return False


def _rejection(problems: Iterable[str], advice: str, state: State) -> ToolResult:
    standing = " The earlier plan still stands." if Plan.load(state) else ""
    return ToolResult(
        f"Refused: the plan was rejected.{standing}\n{_listed(problems)}{advice}", is_error=True
    )


def _listed(sentences: Iterable[str]) -> str:
    return "".join(f"- {sentence}.\n" for sentence in sentences)
