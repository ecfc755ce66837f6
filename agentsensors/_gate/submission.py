"""The tool `submit_impact_plan`: reads a plan, checks it against the project, and answers it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from typing import TYPE_CHECKING, Annotated, NotRequired

from typing_extensions import TypedDict

from agentsensors._gate import record
from agentsensors._gate.record import Plan, is_no_change
from agentsensors._gate.scope import WriteScope
from agentsensors._pipeline.state import State
from agentsensors._protocol import Flow, Offload, ToolResult
from agentsensors._text.wording import clip
from agentsensors._tools.returns import decode
from agentsensors._tools.specs import ToolSpec
from agentsensors._workspace.paths import OutOfBounds, project_path
from agentsensors._workspace.protocol import WorkspaceError

if TYPE_CHECKING:
    from agentsensors._source.uses import Uses, UseSite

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
_READ = "Files whose lines are shown here count as read. Read any other unread one: a search hit is no read."
_MEND = f"{_READ} In your next reply, send the plan again, followed by your edits."
_MEND_STRICT = f'{_READ} Add what is missing, if only as "no change", and submit the whole plan again.'
_FORM = 'module_plan must be a list of {"path": ..., "change": ...}'
_DOTTED = re.compile(r"\w+(?:\.\w+)*")
_MAX_ENTRIES = 1000
_MAX_BYTES = 1 << 18
_MAX_EXCERPTS, _EXCERPT_LINES = 10, 12
# These keep an answer within about 400 tokens.
_MAX_USES, _MAX_USES_A_FILE, _LINE_LENGTH = 10, 3, 120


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


def answer_plan(scope: WriteScope) -> Flow:
    """Accept or reject a plan. A rejection leaves the earlier plan standing."""
    options, state, review = scope.options, scope.state, PlanReview(scope)
    state.set(record.UNACCEPTED, scope.call.turn)
    try:
        yield Offload(review.check)
    except _BadForm as error:
        return _rejection(f"{error}.\nSubmit it again in that form.", state)
    except WorkspaceError as error:
        return _rejection(
            f"The gate could not look at the project: {error}\nTry again, or tell the user.", state
        )
    if review.problems:
        advice = _MEND_STRICT if options.strict else _MEND
        return _rejection("\n- ".join(review.problems + review.notes) + f"\n{advice}", state)
    if options.approve:
        answer = yield Offload(options.approve, review.standing | review.changes)
        if answer is not True:
            return _rejection(f"The user declined it. {answer or ''}\nRevise it, or ask the user.", state)
    record.accept(state, review.changes, scope.call.turn, strict=options.strict)
    head = "Plan accepted. Edit from your next turn on." if options.strict else "Plan accepted."
    return ToolResult("\n".join([head, *review.notes]))


def _rejection(reasons: str, state: State) -> ToolResult:
    head = "Refused: the plan was rejected."
    if Plan.load(state):
        head += " The earlier plan still stands."
    return ToolResult(f"{head}\n- {reasons}", is_error=True)


class _BadForm(Exception):
    """A plan has no form that can be read. The message is for the model."""


def _entries(module_plan: object) -> list[tuple[str, str]]:
    """Each path with its change, from a list, one entry, a `{path: change}` mapping, or any as JSON text."""
    match module_plan:
        case str():
            with suppress(ValueError, RecursionError):
                return _entries(json.loads(module_plan))
            raise _BadForm(f"{_FORM}, and this text is not JSON")
        case {"path": _, "change": _} | {"path": _, "no_change": _}:
            return [_entry(module_plan)]
        case {**changes}:
            return _entries([{"path": path, "change": changes[path]} for path in changes])
        case [*items] if len(items) > _MAX_ENTRIES:
            raise _BadForm(f"A plan can list at most {_MAX_ENTRIES} files. Split the task")
        case [*items]:
            return list(map(_entry, items))
    raise _BadForm(f"{_FORM}, not {module_plan!r:.80}")


def _entry(item: object) -> tuple[str, str]:
    if isinstance(item, Mapping):
        path, change = item.get("path"), item.get("change") or ""
        if isinstance(path, str) and path.strip() and isinstance(change, str):
            # The field wins over the words, so that a reason such as "but see b.py" cannot undo it.
            if item.get("no_change") in (True, "true") and not is_no_change(change):
                change = "no change"
            return path.strip(), change.strip()
    raise _BadForm(f"{_FORM}, and {item!r:.80} is not such an entry")


class PlanReview:
    """The check of one submission.

    Attributes:
        standing: The entries of the earlier plan that this one adds to. A strict plan adds to none.
        changes: The submitted entries, with one name for each file.
        problems: All that keeps it from being accepted.
        notes: What the model should know either way.
    """

    def __init__(self, scope: WriteScope) -> None:
        self.standing = {} if scope.options.strict else dict(scope.plan.changes)
        self.changes: dict[str, str] = {}
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._scope, self._options, self._stats = scope, scope.options, scope.stats

    def check(self) -> None:
        entries, options = _entries(self._scope.call.args.get("module_plan")), self._options
        self._stats.fetch(path for path, _ in entries)
        for path, change in entries:
            try:
                self._add(path, change)
            except OutOfBounds as error:
                self.problems.append(f"{error}, so no plan can include it.")
        if not self.changes and not self.problems:
            self.problems.append("The plan lists no file of the project.")
        required = [path for module in options.required_modules for path in self._require(module)]
        changing = {path: change for path, change in self.changes.items() if not is_no_change(change)}
        self._require_reads([*(self.changes if options.strict else changing), *required])
        for path, change in changing.items():
            if not change:
                self.problems.append(f'{path} has no description: say what will change, or "no change".')
            if self._scope.is_protected(path):
                self.problems.append(f"{path} is protected, so no plan can change it. Meet it as it stands.")
            if options.strict:
                self._require_users(path, change)
        if not (options.strict or self.problems):
            self._note_uses(changing)

    @cached_property
    def _uses(self) -> "Uses":
        # A hook should not pay for these on each call.
        from agentsensors._source.files import Files
        from agentsensors._source.uses import Uses

        return Uses(Files(self._scope.workspace))

    def _meanings(self, module: str) -> list[str]:
        """The files that a path or a dotted name may mean. A name that matches none is a new file's path."""
        place = self._stats.entry(module)
        path = project_path(module, place)
        if place.kind == "file" or not _DOTTED.fullmatch(module) or module.endswith(".py"):
            return [path]
        return self._uses.files.meant_by(module) or [path]

    def _add(self, module: str, change: str) -> None:
        if self._scope.is_in(self._stats.entry(module).real, self._scope.scratch):
            return
        path, *others = self._meanings(module)
        if others:
            self.problems.append(f"{module} could be {' or '.join([path, *others])}: give its path.")
        elif self._stats.entry(path).kind == "folder" or module.endswith("/") or "*" in module:
            self.problems.append(f"{module} is not one file: list each file.")
        else:  # a file may be listed twice, and then what changes it counts
            both = [text for text in (self.changes.get(path, ""), change) if text]
            self.changes[path] = "; ".join([text for text in both if not is_no_change(text)] or both[:1])

    def _require(self, module: str) -> Iterator[str]:
        """Ask for a required module. Yields its files that must have been read."""
        for path in self._meanings(module):
            place, stem = self._stats.target(path), module.replace(".", "/")
            if place.kind == "missing":
                endings = (f"/{path}", f"/{stem}.py", f"/{stem}/__init__.py")
                if not any(f"/{planned}".endswith(endings) for planned in self.standing | self.changes):
                    self.problems.append(f"{path} is required (as a new file), but is not in the plan.")
            elif (name := place.relative or path) not in self.standing:
                if name not in self.changes:
                    self.problems.append(f"{name} is required, but is not in the plan.")
                yield name

    def _require_reads(self, paths: Sequence[str]) -> None:
        """To read a link is to read its target. A file that the agent may write already needs no read."""
        scope, reads = self._scope, record.get(self._scope.state, record.READ)
        self._stats.fetch([*reads, *paths])
        known = {
            *record.get(scope.state, record.THROWAWAY),
            *scope.held,
            *Plan.load(scope.state).opened,
            None,
        }
        known.update(
            self._stats.target(path).relative
            for path in reads
            if record.was_seen(reads[path], scope.call.turn)
        )
        unread = [path for path in paths if self._stats.target(path).relative not in known]
        for number, (path, data) in enumerate(scope.workspace.read(unread, limit=_MAX_BYTES).items()):
            if "\0" in (text := decode(data)):  # a binary file holds nothing that a model could read
                continue
            lines = [f"{path} has not been read."]
            if path in reads:
                lines = [f"{path} was read only in this turn, before you could see it."]
            elif number < _MAX_EXCERPTS and not self._options.strict:
                lines += self._excerpt(path, text)
            self.problems.append("\n".join(lines))

    def _excerpt(self, path: str, text: str) -> list[str]:
        """The code around a name that the plan gives, which spares the model a read."""
        own, every = self.changes.get(path, ""), " ".join(self.changes.values())
        defined, used = ("|".join(re.findall(r"\w{3,}", said)) or "(?!)" for said in (own, every))
        text = self._scope.context.redact(text)
        found = re.search(rf"(?:def|class) (?:{defined})\b", text) or re.search(
            rf"\b(?:{used})(?:\(| =)", text
        )
        if not found:
            return []
        first = max(text.count("\n", 0, found.start()) - 2, 0)
        lines = enumerate(text.split("\n")[first : first + _EXCERPT_LINES], first + 1)
        return [self._quote(path, number, line) for number, line in lines if line.strip()]

    def _require_users(self, path: str, change: str) -> None:
        """Ask for the modules that use what will change, and show their lines so that they need no read."""
        most = self._options.max_importers
        users = self._users(path, change, most + 1)
        if len(users) > most:
            self.notes.append(f"{path} is widely used, so only its {most} most coupled users are asked for.")
        for uses in users[:most]:
            user = uses[0].scope.file
            if user not in self.changes and not self._scope.is_free(user):
                lines = [self._quote(user, use.line, use.text) for use in uses[:_MAX_USES_A_FILE]]
                self.problems.append("\n".join([f"{user} imports {path}, but is not in the plan:", *lines]))

    def _note_uses(self, changing: Mapping[str, str]) -> None:
        """Show where the definitions that the plan names are used. The files share the lines equally."""
        users: list[list[UseSite]] = []
        for path, change in changing.items():
            users += self._users(path, change, _MAX_USES + 1 - len(users))
        shown = [use for uses in users[:_MAX_USES] for use in uses[: max(_MAX_USES // len(users), 1)]]
        if shown:
            self.notes += ["Used at:", *(self._quote(use.scope.file, use.line, use.text) for use in shown)]
        if more := sum(map(len, users)) - len(shown):
            self.notes.append(f"and at least {more:,} more")

    def _users(self, path: str, change: str, most: int) -> "list[list[UseSite]]":
        """The uses of what `change` names, in each of the `most` files that are most coupled.

        If it names nothing in the file, a strict gate takes all of the file to be at stake.
        """
        if self._options.max_importers and path.endswith(".py") and path in self._uses.files.paths:
            named = self._uses.named(path, change)
            if named or self._options.strict:
                return [*islice(self._uses.of(path, named), most)]
        return []

    def _quote(self, path: str, number: int, line: str) -> str:
        """A line with its place. Once it reaches the model, its file counts as read."""
        line = clip(self._scope.context.redact(line).rstrip(), _LINE_LENGTH)
        self._scope.context.scratch.setdefault("shown_source", {}).setdefault(path, []).append(line)
        return f"{path}:{number}: {line}"
