"""The tool `submit_impact_plan`: reads a plan, checks it against the project, and answers it."""

import codecs
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import groupby, islice
from typing import TYPE_CHECKING, Annotated, NotRequired

from typing_extensions import TypedDict

from agentsensors._gate import record
from agentsensors._gate.record import Plan, is_no_change, is_same_turn
from agentsensors._gate.scope import WriteScope
from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolResult
from agentsensors._text.wording import clip
from agentsensors._tools.specs import ToolSpec
from agentsensors._workspace.paths import OutOfBounds, project_path
from agentsensors._workspace.protocol import WorkspaceError

if TYPE_CHECKING:
    from agentsensors._source.uses import Usage, Uses

SUBMIT = "submit_impact_plan"

_ONE_CALL = (
    "Name the files that you will change, which unlocks them. Put this call and your edits in ONE reply, "
    "this call first, as soon as you have seen the code: do not wait for its answer. Source in a test "
    "report, or in a search with context lines, counts as seen. To add a file later, send only that file, "
    "with its edits. The answer shows where the definitions that you name are used."
)
_STRICT = (
    "Submit the plan that unlocks editing. First read every file that you will change. List too, with "
    "no_change if they need none, the non-test modules that use what will change: a rejection shows those "
    "that are missing. Edit from your next turn on, and only the planned files. To amend it, send it whole."
)
_FORM = 'module_plan must be a list of {"path": ..., "change": ...}'
_DOTTED = re.compile(r"\w+(?:\.\w+)*")
_EXAMPLE = re.compile(r"(?:^|/)(?:docs?|examples?|samples?|demos?|tutorials?)(?:_src)?/")
_MAX_ENTRIES = 1000
_BINARY_PROBE_BYTES = 8000  # as far as git looks for a null byte
# These keep an answer within about 400 tokens.
_MAX_USES, _MAX_USES_A_FILE, _LINE_LENGTH = 10, 3, 100


class PlannedChange(TypedDict):
    """What will happen to one file."""

    path: Annotated[str, "The file, relative to the project's root."]
    change: Annotated[str, "In a few words. Name the functions, classes and constants that will change."]
    no_change: NotRequired[Annotated[bool, "True for a file that you have checked and will leave as it is."]]


def submit_impact_plan(module_plan: list[PlannedChange]) -> str:
    """The tool's signature.

    Args:
        module_plan: The files that you will change, create or delete.
    """
    raise RuntimeError(f"{SUBMIT} is answered by PlanLockGate. Call it through a dispatcher.")


@cache
def submit_spec(strict: bool) -> ToolSpec:
    spec = ToolSpec.from_function(submit_impact_plan, description=_STRICT if strict else _ONE_CALL)
    entry = spec.parameters["properties"]["module_plan"]["items"]
    if not strict:
        del entry["properties"]["no_change"]
    # OpenAI's strict mode takes no optional field. A call that leaves `no_change` out is still accepted.
    entry["required"] = list(entry["properties"])
    return spec


def answer_plan(module_plan: object, scope: WriteScope, context: Context) -> Flow:
    """Accept or reject a plan. A rejection leaves the earlier plan standing."""
    options, state = scope.options, context.state

    def rejection(problems: Iterable[str], advice: str) -> ToolResult:
        head = "Refused: the plan was rejected."
        if Plan.load(state):
            head += " The earlier plan still stands."
        return ToolResult("\n- ".join([head, *problems]) + f"\n{advice}", is_error=True)

    try:
        entries = _entries(module_plan)
    except ValueError as error:
        return rejection([f"{error}."], "Submit it again in that form.")
    review = PlanReview(scope, context)
    try:
        yield Offload(review.check, entries)
    except WorkspaceError as error:
        return rejection([f"The gate could not look at the project: {error}"], "Try again, or tell the user.")
    if review.problems:
        return rejection(review.problems + review.notes, review.advice())
    if options.approve:
        answer = yield Offload(options.approve, review.standing | review.changes)
        if answer is not True:
            reason = answer if isinstance(answer, str) else ""
            return rejection([f"The user declined it. {reason}".strip()], "Revise it, or ask the user.")
    record.accept(state, review.changes, scope.turn, strict=options.strict)
    head = "Plan accepted."
    if options.strict:
        writable = ", ".join(path for path, change in review.changes.items() if not is_no_change(change))
        head += f" From your next turn on, you can change: {writable or 'no file'}."
    return ToolResult("\n".join([head, *review.notes]))


def _entries(module_plan: object) -> list[tuple[str, str]]:
    """Each path with its change, from a list, a `{path: change}` mapping, or either as JSON text.

    Raises:
        ValueError: It has none of these forms. The message is for the model.
    """
    if isinstance(module_plan, str):
        try:
            module_plan = json.loads(module_plan)
        except (ValueError, RecursionError):
            raise ValueError(f"{_FORM}, and this text is not JSON") from None
    if isinstance(module_plan, Mapping):
        if {"path"} < module_plan.keys() <= {"path", "change", "no_change"}:
            module_plan = [module_plan]
        else:
            module_plan = [{"path": path, "change": change} for path, change in module_plan.items()]
    if not isinstance(module_plan, list | tuple):
        raise ValueError(f"{_FORM}, not {module_plan!r:.80}")
    if len(module_plan) > _MAX_ENTRIES:
        raise ValueError(f"A plan can list at most {_MAX_ENTRIES} files. Split the task")
    return [_entry(item) for item in module_plan]


def _entry(item: object) -> tuple[str, str]:
    if isinstance(item, Mapping):
        path, change = item.get("path"), item.get("change") or ""
        if isinstance(path, str) and path.strip() and isinstance(change, str):
            # The field wins over the words, so that a reason such as "but see b.py" cannot undo it.
            if item.get("no_change") in (True, "true") and not is_no_change(change):
                change = "no change"
            return path.strip(), change.strip()
    raise ValueError(f"{_FORM}, and {item!r:.80} is not such an entry")


class PlanReview:
    """The check of one submission.

    Attributes:
        standing: The entries of the earlier plan that this one adds to. A strict plan adds to none.
        changes: The submitted entries, with one name for each file.
        problems: All that keeps it from being accepted.
        notes: What the model should know either way.
    """

    def __init__(self, scope: WriteScope, context: Context) -> None:
        self.standing: dict[str, str] = {}
        self.changes: dict[str, str] = {}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._scope, self._options, self._stats = scope, scope.options, scope.stats
        self._context = context
        self._required: list[str] = []
        self._unread: dict[str, str] = {}  # what is amiss with each file that needs a read

    def check(self, entries: Sequence[tuple[str, str]]) -> None:
        options = self._options
        if not options.strict and self._scope.plan:
            self.standing.update(self._scope.plan.changes)
        self._stats.fetch([*(path for path, _ in entries), *options.required_modules])
        for path, change in entries:
            try:
                self._add(path, change)
            except OutOfBounds as error:
                self.problems.append(f"{error}, so no plan can include it.")
        if not self.changes and not self.problems:
            self.problems.append("The plan lists no file of the project.")
        for module in options.required_modules:
            self._require(module)
        changing = {path: change for path, change in self.changes.items() if not is_no_change(change)}
        self._find_unread([*(self.changes if options.strict else changing), *self._required])
        for path, change in self.changes.items():
            self._check_entry(path, change)
        for path in filter(self._is_missing, self._required):
            self.problems.append(
                f"{path} is required, but is not in the plan. {self._unread.get(path, '')}".strip()
            )
        if options.max_importers and options.strict:
            for path, change in changing.items():
                self._require_users(path, change)
        elif options.max_importers and not self.problems:
            self._note_uses(changing)

    def advice(self) -> str:
        """The next step after a rejection."""
        steps = []
        if self._unread:
            steps.append("Read what is unread, by its full path. A search hit is no read.")
        if self._options.strict:
            steps.append('Add what is missing, if only as "no change", and submit the whole plan again.')
        else:
            steps.append("In a later reply, send the plan again, followed by your edits.")
        if self._context.scratch.get("shown_source"):
            steps.append("The files whose lines are shown here count as read.")
        return " ".join(steps)

    @cached_property
    def _uses(self) -> "Uses":
        from agentsensors._source.uses import Uses  # a hook should not pay for it on each call

        return Uses(self._options.workspace)

    def _located(self, paths: Sequence[str]) -> set[str]:
        self._stats.fetch(paths)
        return {name for path in paths if (name := self._stats.target(path).relative)}

    def _meanings(self, module: str) -> list[str]:
        """The files that a path or a dotted name may mean. A name that matches none is a new file's path."""
        place = self._stats.entry(module)
        path = project_path(module, place)
        if place.kind == "file" or not _DOTTED.fullmatch(module) or module.endswith(".py"):
            return [path]
        return sorted(self._located(self._uses.files.meant_by(module))) or [path]

    def _add(self, module: str, change: str) -> None:
        if self._scope.is_scratch(self._stats.entry(module).real):
            return
        path, *others = self._meanings(module)
        if others:
            self.problems.append(f"{module} could be {' or '.join([path, *others])}: give its path.")
        elif self._stats.entry(path).kind == "folder" or module.endswith("/") or "*" in module:
            self.problems.append(f"{module} is not one file: list each file.")
        else:  # a file may be listed twice, and then what changes it counts
            both = [text for text in (self.changes.get(path, ""), change) if text]
            self.changes[path] = "; ".join([text for text in both if not is_no_change(text)] or both[:1])

    def _require(self, module: str) -> None:
        for path in self._meanings(module):
            place = self._stats.target(path)
            if place.kind != "missing":
                self._required.append(place.relative or path)
            elif not any(
                _is_module(planned, module) or planned == path for planned in self.standing | self.changes
            ):
                self.problems.append(f"{path} is required (as a new file), but is not in the plan.")

    def _is_missing(self, path: str) -> bool:
        is_listed = path in self.changes or path in self.standing
        return not is_listed and not self._scope.is_free(self._stats.target(path).real)

    def _find_unread(self, paths: Sequence[str]) -> None:
        """To read a link is to read its target. A file that the agent may write already needs no read."""
        state, turn = self._context.state, self._scope.turn
        reads = record.reads(state)
        now = self._located([path for path in reads if is_same_turn(reads[path], turn)])
        known = self._located([path for path in reads if not is_same_turn(reads[path], turn)])
        known.update(record.get(state, record.THROWAWAY), self._scope.held)
        if plan := Plan.load(state):
            known.update(plan.opened, self.standing.keys() & self._required)
        self._stats.fetch(paths)
        places = {path: self._stats.target(path) for path in paths}
        unread = [path for path, place in places.items() if place.relative and place.relative not in known]
        for path, start in self._options.workspace.read(unread, limit=_BINARY_PROBE_BYTES).items():
            if b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                continue  # a binary file holds nothing that a model could read
            self._unread[path] = f"{path} has not been read."
            if places[path].relative in now:
                self._unread[path] = f"{path} was read only in this turn, before you could see it."

    def _check_entry(self, path: str, change: str) -> None:
        if not change:
            self.problems.append(f'{path} has no description: say what will change, or "no change".')
        if path in self._unread:
            self.problems.append(self._unread[path])
        if is_no_change(change):
            return
        if self._scope.is_protected(path):
            self.problems.append(f"{path} is protected, so no plan can change it. Meet it as it stands.")
        target = self._stats.target(path)
        if target.is_link and target.relative not in self.changes:
            self.notes.append(
                f"{path} is a link. To change what it leads to, plan that file by its own path."
            )

    def _require_users(self, path: str, change: str) -> None:
        """Ask for the modules that use what will change, and show their lines so that they need no read."""
        most = self._options.max_importers
        users = self._users(path, change, most + 1)
        if len(users) > most:
            self.notes.append(
                f"{path} is widely used, so only the {most} most coupled modules are asked for."
            )
        for user in filter(self._is_missing, list(users)[:most]):
            lines = map(self._quote, users[user][:_MAX_USES_A_FILE])
            self.problems.append("\n    ".join([f"{user} imports {path}, but is not in the plan:", *lines]))

    def _note_uses(self, changing: Mapping[str, str]) -> None:
        """Show where the definitions that the plan names are used. The files share the lines equally."""
        groups: list[list[Usage]] = []
        for path, change in changing.items():
            groups += self._users(path, change, _MAX_USES + 1 - len(groups)).values()
        if groups:
            share = max(_MAX_USES // len(groups), 1)
            shown = [use for group in groups[:_MAX_USES] for use in group[:share]]
            self.notes += ["Used at:", *dict.fromkeys(map(self._quote, shown))]
            if more := sum(map(len, groups)) - len(shown):
                self.notes.append(f"and at least {more:,} more")

    def _users(self, path: str, change: str, most: int) -> "dict[str, list[Usage]]":
        """The uses of what `change` names, in the `most` files that are most coupled.

        If it names nothing in the file, a strict gate takes all of the file to be at stake.
        """
        from agentsensors._source.files import is_test_path

        if not (most and path.endswith(".py") and self._stats.target(path).kind == "file"):
            return {}
        names = self._uses.named(path, change)
        if not (names or self._options.strict):
            return {}
        uses = self._uses.of(
            path, names, among=lambda file: not (is_test_path(file) or _EXAMPLE.search(file))
        )
        return {file: list(group) for file, group in islice(groupby(uses, lambda use: use.file), most)}

    def _quote(self, use: "Usage") -> str:
        """A line with its place. Once it reaches the model, its file counts as read."""
        text = clip(self._context.redact(use.text).strip(), _LINE_LENGTH)
        self._context.scratch.setdefault("shown_source", {}).setdefault(use.file, []).append(text)
        return f"{use.file}:{use.line}: {text}"


def _is_module(path: str, dotted: str) -> bool:
    stem = "/" + dotted.replace(".", "/")
    return f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py"))
