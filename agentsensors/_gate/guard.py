"""Takes a call that may write through the gate: check it, run it, and look at what it did."""

import posixpath
import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import attrs

from agentsensors._effects.catalogue import Catalogue
from agentsensors._effects.targets import WriteTarget
from agentsensors._gate import record, scripts
from agentsensors._gate.record import Plan, is_same_turn
from agentsensors._gate.scope import StatCache, WriteScope
from agentsensors._gate.submission import SUBMIT
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._text.wording import listed
from agentsensors._workspace import git
from agentsensors._workspace.changes import ABSENT
from agentsensors._workspace.paths import glob
from agentsensors._workspace.protocol import WorkspaceError

# Claude Code's sub-agents that have no editing tools. They do have a shell, so they are audited.
_LOOKING_AGENTS = ("Explore", "Plan")
# These run lines that their arguments do not show: a skill's own, and what is typed into a process.
_HIDDEN_LINES = ("Skill", "write_stdin")
_MAX_PATCH_BYTES = 1 << 24


class _Refusal(Exception):
    """Why the call may not run, and the next step."""


class _Clearance(NamedTuple):
    """What the check before a call found. It is JSON data, since the call may end in another process.

    Attributes:
        made: The throw-away paths in the project that it makes.
        fresh: The files that it may write, and that are as the agent last saw them.
        protected: The checksums of the protected files, if the call is audited.
        launcher: The words that confine it, if it is sandboxed.
    """

    made: list[str]
    fresh: list[str]
    protected: dict[str, str]
    launcher: list[str]


def guard(scope: WriteScope) -> Flow:
    """Refuse or run a call that is not known to only read."""
    call = scope.call
    try:
        _check_call(scope)
        clearance = _Clearance(*(yield Offload(_check_writes, scope)))
        if words := clearance.launcher:
            call = scripts.confine(call, scope.effects.commands, words)
            if not all(line.startswith(shlex.join(words)) for line in scope.context.effects(call).commands):
                raise _locked(scope, "its command could not be put in the sandbox")
    except (_Refusal, WorkspaceError) as error:
        reason = str(error)
        if isinstance(error, WorkspaceError):
            reason = f"The gate could not look at the project: {error} Try again, or tell the user."
        return ToolResult(f"Refused: {call.name} was not run. {reason}", is_error=True)
    try:
        result: ToolResult = yield call
    except Exception:  # a script that timed out may still have written
        yield Offload(_look_back, scope, clearance, None)
        raise
    notes = yield Offload(_look_back, scope, clearance, result)
    if words and scripts.DENIED.search(result.text):
        notes.append(scripts.SANDBOX_ADVICE)
    if not notes:
        return result
    from agentsensors._text.json_text import add_note  # a hook should not pay for it on each call

    return attrs.evolve(result, text=add_note(result.text, "_gate", " ".join(notes), verbatim=False))


def _is_audited(scope: WriteScope) -> bool:
    """A tool that names its paths needs no audit. A line does, since its shell may be in any folder."""
    return bool(scope.options.watches) and (scope.effects.kind != "write" or scope.effects.opaque)


def _check_call(scope: WriteScope) -> None:
    """Refuse a call that must wait for a plan, whatever the project holds."""
    call, effects, explore = scope.call, scope.effects, scope.options.explore
    # A script that follows a plan was written to carry it out, so it must not run without it.
    if is_same_turn(scope.state.get(record.UNACCEPTED), call.turn) and (effects.opaque or not scope.plan):
        raise _Refusal("The plan before it was not accepted. Send it again after one that is.")
    if scope.plan:
        return
    if effects.runs_tests and not scope.options.allow_tests:
        raise _locked(scope, effects.reason or "tests may not run before then")
    if effects.kind == "agent":
        may_run = explore == "audit" and call.args.get("subagent_type") in _LOOKING_AGENTS
    elif call.name in _HIDDEN_LINES and effects.kind == "unknown":
        may_run = explore == "audit"
    elif explore == "refuse":  # even this gate must let a held file be put back
        may_run = not effects.opaque and set() < set(effects.writes) <= scope.held.keys()
    else:
        may_run = bool(effects.commands or effects.writes)
    if effects.reason and not may_run:
        raise _locked(scope, effects.reason)


def _check_writes(scope: WriteScope) -> _Clearance:
    """Refuse a call whose writes stray from the plan, or could lose someone else's work."""
    effects = scope.effects
    if not (effects.reason or _is_audited(scope)):  # a plain test run needs no look at the project
        return _Clearance([], [], {}, [])
    scripts.release_settled(scope)
    writes = _expand(effects.targets, scope.stats)
    if violations := dict.fromkeys(filter(None, map(scope.violation, writes))):
        raise _straying(scope, violations)
    if scope.held and effects.opaque:
        raise _Refusal(f"Files changed outside any plan. {scripts.demand(scope, scope.held)}")
    named: dict[str, str] = {}  # how each file is written, those in a folder that is moved or removed too
    for write in writes:
        place = scope.stats.written(write)
        if place.relative and write.how in ("content", "entry"):
            names = scope.files_in(place.relative) if place.kind == "folder" else [place.relative]
            named |= dict.fromkeys(names, write.how)
    if not scope.plan and (reason := scripts.edit_by_script(scope, named)):
        raise _locked(scope, reason)
    _check_for_uncommitted_work(scope, named)
    fresh = _check_for_lost_work(scope, named)
    protected = scope.protected_checksums() if _is_audited(scope) else {}
    record.put(scope.state, record.THROWAWAY, made := dict.fromkeys(scope.made, True))
    # While the call runs, a parallel one must not take its change for someone else's.
    record.put(scope.state, record.SEEN, dict.fromkeys(fresh))
    inside = [path for path in made if not path.startswith("/")]
    return _Clearance(inside, fresh, protected, scripts.launcher(scope, writes))


def _check_for_lost_work(scope: WriteScope, named: dict[str, str]) -> list[str]:
    """Refuse to replace what the agent has not seen. Returns the files that are as it last saw them."""
    watched = {*scope.held, *scope.plan.opened}
    if not scope.effects.opaque:
        watched.intersection_update(named)
    # A file that is gone, or whose earlier contents are not known, holds nothing that could be lost.
    now = scope.workspace.checksums(sorted(watched))
    stale = {name for name in now if scope.state.get(record.SEEN + name) not in (None, now[name])}
    if overwritten := sorted(stale.intersection(named)):
        raise _Refusal(
            f"{listed(overwritten)} changed after you last read it. Someone else may have edited it. "
            "Read it again, and then make your change to what is there now."
        )
    return sorted(watched - stale)


def _check_for_uncommitted_work(scope: WriteScope, named: dict[str, str]) -> None:
    """A held file may be removed or replaced only if git has what it held, or it is new and no moved file."""
    removed = [name for name in scope.held if named.get(name) == "entry"]
    for name, before in scope.held.items():
        if removed and before != ABSENT and not scope.state.get(record.COMMITTED + name):
            is_gone = scope.stats.entry(name).kind == "missing"
            if is_gone and name not in named:
                raise _Refusal(
                    f"{name} is gone, and git does not have it. It may have been moved: put it back first."
                )
            if name in removed and not is_gone:
                raise _Refusal(f"{name} may hold work that git does not have. Undo the change by an edit.")


def _look_back(scope: WriteScope, clearance: _Clearance, result: ToolResult | None) -> list[str]:
    """Record what the call did, and return what the model should be told of it."""
    notes: list[str] = []
    scope = attrs.evolve(scope, made=clearance.made)  # what it knew of the project is out of date
    try:
        if clearance.fresh:
            record.put(scope.state, record.SEEN, scope.workspace.checksums(clearance.fresh))
        if _is_audited(scope):
            notes += scripts.audit(scope, scope.context.changes(result), clearance.protected)
    except WorkspaceError as error:  # the call has run, so a refusal would be a lie
        notes.append(f"The gate could not check what this call changed: {error}")
    if scope.made:
        notes.append(f"Taken as throw-away: {listed(scope.made)}. Delete it before you finish, or plan it.")
    return notes


def _straying(scope: WriteScope, violations: Collection[str]) -> _Refusal:
    if not scope.plan:
        return _locked(scope, listed(violations, 3, separator="; "))
    step = "with only that file, and this call after it in the same reply"
    if scope.options.strict:
        step = "with the whole amended plan"
    lines = listed(violations, 10, separator="\n- ")
    return _Refusal(
        f"It does not keep to the plan:\n- {lines}\nRelative paths start at the project's root. To "
        f"change another file of the project, once you have read it, call {SUBMIT} {step}."
    )


def _locked(scope: WriteScope, reason: str) -> _Refusal:
    options = scope.options
    if Plan.load(scope.state):
        return _Refusal("The plan was accepted only in this turn. Send this call again in your next.")
    text = (
        f"Editing is locked until a plan is accepted, and {reason}. Once you have read the files that you "
        f"will change, call {SUBMIT}"
    )
    if options.required_modules:
        text += f", covering {', '.join(options.required_modules)}"
    text += "." if options.strict else ", and this call after it in the same reply."
    if scope.effects.kind == "unknown":
        name = scope.call.name
        text += (
            f' If this tool only reads, the user can declare it: Catalogue(tools={{"{name}": "search"}}), or '
            f'tools."{name}" = "search" under [tool.agentsensors] in pyproject.toml.'
        )
    elif options.explore != "refuse":
        text += " To try something out first, put a new file in a temporary folder."
    elif scope.effects.kind == "shell":
        text += " To only look, use plain commands such as cat, grep and ls."
    return _Refusal(text)


def _expand(targets: Sequence[WriteTarget], stats: StatCache) -> list[WriteTarget]:
    """The plain paths of `targets`, with wildcards matched, copies placed, patches read and git asked."""
    # The root is always asked for, so that no script runs while the workspace cannot be reached.
    stats.fetch([".", *(path for one in targets if not one.is_pattern for path in (one.path, *one.sources))])
    writes = list(dict.fromkeys(write for target in targets for write in _writes(target, stats)))
    stats.fetch(write.path for write in writes)
    return writes


def _writes(target: WriteTarget, stats: StatCache) -> Iterator[WriteTarget]:
    def matches(path: str) -> list[str]:
        if not target.is_pattern:
            return [path]
        if path.startswith("~/"):
            path = f"{stats.target('~').real}/{path[2:]}"
        found = glob(stats.workspace, path)
        stats.fetch(found)
        return found

    sources = [found for source in target.sources for found in matches(source)]
    paths = matches(target.path)
    if not paths or (target.sources and not sources):
        # Nothing matches yet, but an earlier part of the line may make something that does.
        yield WriteTarget(posixpath.dirname(target.path.partition("*")[0]) or ".", "some")
    for path in paths:
        if target.how in ("changed", "untracked", "unversioned"):
            yield from _picked_by_git(path, target.how, stats)
        elif target.how == "patch":
            # Git and `patch -p1` take a patch's paths from the top of the project, wherever the patch is.
            patch = b"".join(stats.workspace.read([path], limit=_MAX_PATCH_BYTES).values())
            call = ToolCall("apply_patch", {"input": patch.decode(errors="replace")})
            yield from [*map(WriteTarget, Catalogue().classify(call).paths)] or [WriteTarget(".", "some")]
        elif target.sources:
            yield from (WriteTarget(copy, target.how) for copy in _copies(sources, path, stats))
        else:
            yield WriteTarget(path, target.how)


def _copies(sources: list[str], destination: str, stats: StatCache) -> Iterator[str]:
    for source in sources:
        copy = destination
        if destination.endswith("/") or stats.target(destination).kind == "folder":
            copy = posixpath.join(destination, posixpath.basename(source.rstrip("/")))
        # Outside the project one folder is as good as all its files, and a whole checkout may be copied.
        if stats.target(source).kind != "folder" or stats.target(copy).relative is None:
            yield copy
        else:
            entries = stats.workspace.walk(str(stats.target(source).real))
            yield from (f"{copy}/{path}" for path in entries if entries[path] != "folder")


def _picked_by_git(path: str, how: str, stats: StatCache) -> Iterator[WriteTarget]:
    place = stats.target(path)
    if place.relative is None:
        yield WriteTarget(path, "some")
    elif (names := git.listed(stats.workspace, how, place.relative)) is not None:
        yield from (WriteTarget(name, "entry") for name in names)
    elif how == "changed" and place.kind != "missing":  # git cannot say which, so it could be all
        yield WriteTarget(path, "entry")
