"""Takes a call that may write through the gate: check it, run it, and look at what it did."""

import logging
import posixpath
from collections.abc import Generator, Iterable
from typing import Any

import attrs
from typing_extensions import TypedDict

from agentsensors._effects.effects import Effects
from agentsensors._gate import audit, edit_scripts, record, sandbox, targets
from agentsensors._gate.options import Options
from agentsensors._gate.record import Plan
from agentsensors._gate.scope import WriteScope
from agentsensors._gate.submission import SUBMIT
from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._workspace.protocol import WorkspaceError

logger = logging.getLogger("agentsensors")

# Claude Code's sub-agents that have no editing tools. They do have a shell, so they are audited.
_LOOKING_AGENTS = ("Explore", "Plan")
# These run lines that their arguments do not show: a skill's own, and what is typed into a process.
_HIDDEN_LINES = ("Skill", "write_stdin")


class _Clearance(TypedDict, total=False):
    """What the check before a call found. It is JSON data, since the call may end in another process.

    Attributes:
        refusal: Why the call may not run. Then there is nothing else.
        released: The files that an audit held, and no longer does.
        made: The throw-away paths that the call makes.
        scripts: For each Python file that it writes before a plan, the project's file that this rewrites.
        folders: The other folders that it makes without a plan.
        known: The files that it may write, and that are as the agent last saw them.
        before: The project, if the call is audited.
        launcher: The words that confine it, if it is sandboxed.
    """

    refusal: str
    released: list[str]
    made: list[str]
    scripts: dict[str, str | None]
    folders: list[str]
    known: list[str]
    before: audit.Before
    launcher: list[str]


@attrs.frozen
class Guard:
    """One call that is not known to only read."""

    options: Options
    call: ToolCall
    effects: Effects
    context: Context

    def run(self) -> Flow:
        state = self.context.state
        if refusal := self._refusal_on_sight():
            return self._refused(refusal)
        if not (self.effects.reason or self._is_audited):  # a plain test run, and nothing to watch
            plain: ToolResult = yield self.call
            return plain
        try:
            clearance: _Clearance = yield Offload(self._clear)
        except WorkspaceError as error:
            return self._refused(
                f"The gate could not look at the project: {error} Try again, or tell the user."
            )
        if "refusal" in clearance:
            return self._refused(clearance["refusal"])
        call = self.call
        if words := clearance.get("launcher"):
            call = sandbox.confine(call, self.effects.commands, words)
            if not sandbox.is_confined(self.context.effects(call).commands, words):
                return self._refused(self._locked("its command could not be put in the sandbox"))
        record.release(state, clearance["released"])
        record.add_throwaways(state, clearance["made"])
        record.set_edit_scripts(state, clearance["scripts"])
        # While the call runs, a parallel one must not take its change for someone else's.
        record.set_seen(state, dict.fromkeys(clearance["known"]))
        try:
            result: ToolResult = yield call
        except Exception:  # a script that timed out may still have written
            yield from self._look_back(clearance)
            raise
        notes = (yield from self._look_back(clearance)) + (sandbox.advice(result) if words else [])
        if not notes:
            return result
        from agentsensors._text.json_text import add_note  # a hook should not pay for it on each call

        return attrs.evolve(result, text=add_note(result.text, "_gate", " ".join(notes), verbatim=False))

    @property
    def _is_audited(self) -> bool:
        """A tool that names its paths needs no audit. A line does, since its shell may be in any folder."""
        is_watching = self.options.explore != "refuse" or bool(self.options.protect)
        return is_watching and (self.effects.kind != "write" or self.effects.opaque)

    def _scope(self) -> WriteScope:
        return WriteScope(self.options, self.context.state, self.call.turn)

    def _refusal_on_sight(self) -> str | None:
        """Why the call must wait for a plan, whatever the project holds."""
        effects, explore = self.effects, self.options.explore
        if Plan.in_force(self.context.state, self.call.turn):
            return None
        if effects.runs_tests and not self.options.allow_tests:
            return self._locked(effects.reason or "tests may not run before then")
        if effects.kind == "agent":
            may_run = explore == "audit" and self.call.args.get("subagent_type") in _LOOKING_AGENTS
        elif self.call.name in _HIDDEN_LINES and effects.kind == "unknown":
            may_run = explore == "audit"
        else:
            can_be_judged = bool(effects.commands or effects.writes)
            may_run = can_be_judged and (explore != "refuse" or self._puts_back())
        return self._locked(effects.reason) if effects.reason and not may_run else None

    def _puts_back(self) -> bool:
        """Whether it writes only files that an audit holds, which even a locked gate must let be mended."""
        held = record.held(self.context.state)
        return not self.effects.opaque and all(path in held for path in self.effects.writes) and bool(held)

    def _clear(self) -> _Clearance:
        scope, state, effects = self._scope(), self.context.state, self.effects
        writes = targets.expand(effects.targets, scope.locator)
        if violations := scope.violations(writes):
            return {"refusal": self._straying(violations, scope)}
        held = audit.still_held(scope)
        if held and effects.opaque:
            return {"refusal": f"An earlier call changed files outside any plan. {audit.demand(scope, held)}"}

        places = [(write.how, write.place(scope.locator)) for write in writes]
        named = [place.relative for how, place in places if place.relative and how in ("content", "entry")]
        scripts = {} if scope.plan else self._scripts_written(scope, named)
        if not scope.plan and (reason := self._edit_by_script(scripts)):
            return {"refusal": self._locked(reason)}
        planned = scope.plan.opened if scope.plan else {}
        known, stale = self._sort_by_freshness([*named, *(planned if effects.opaque else ())], planned)
        if overwritten := [name for name in stale if name in named and name not in held]:
            return {
                "refusal": f"{audit.named(overwritten)} changed after you last read it. Someone else may "
                "have edited it. Read it again, and then make your change to what is there now."
            }
        new_folders = [place.relative for how, place in places if how == "folder" and place.kind == "missing"]
        clearance: _Clearance = {
            "released": [name for name in record.held(state) if name not in held],
            "made": list(dict.fromkeys(scope.made)),
            "scripts": scripts,
            "folders": [] if scope.plan or scope.made else [name for name in new_folders if name],
            "known": known,
        }
        if self._is_audited:
            clearance["before"] = audit.before(scope)
        may_write_unseen = effects.commands and (effects.opaque or effects.runs_tests)
        if self.options.explore == "sandbox" and not scope.plan and may_write_unseen:
            clearance["launcher"] = sandbox.launcher(scope, writes)
        return clearance

    def _scripts_written(self, scope: WriteScope, names: list[str]) -> dict[str, str | None]:
        """Each Python file among `names`, with a file of the project that the call's own text rewrites."""
        scripts = [name for name in names if name.endswith(".py")]
        edited = scope.first_own_file(edit_scripts.written_by(self.call)) if scripts else None
        return dict.fromkeys(scripts, edited)

    def _edit_by_script(self, written_now: dict[str, str | None]) -> str | None:
        """Why the call is an edit, if it runs a script of the agent's that rewrites a file of the project."""
        started = edit_scripts.run_by(self.effects.commands) if self.effects.opaque else set()
        for script, edited in (record.edit_scripts(self.context.state) | written_now).items():
            if edited and posixpath.basename(script) in started:
                return f"{script} would rewrite {edited}"
        return None

    def _sort_by_freshness(self, names: list[str], planned: Iterable[str]) -> tuple[list[str], list[str]]:
        """Of the planned files among `names`: those that are as the agent last saw them, and the others."""
        names = sorted(set(names).intersection(planned))
        now = self.options.workspace.checksums(names) if names else {}
        # A file that is gone, or whose earlier contents are not known, holds nothing that could be lost.
        stale = [name for name in now if record.seen(self.context.state, name) not in (None, now[name])]
        return [name for name in names if name not in stale], stale

    def _look_back(self, clearance: _Clearance) -> Generator[Offload, Any, list[str]]:
        """Record what the call did, and return what the model should be told of it."""
        state = self.context.state
        findings = audit.Findings({}, [], [])
        try:
            if clearance["known"]:
                record.set_seen(state, (yield Offload(self.options.workspace.checksums, clearance["known"])))
            if "before" in clearance:
                findings = yield Offload(audit.after, self._scope(), clearance["before"])
        except WorkspaceError as error:  # the call has run, so a refusal would be a lie
            logger.warning("The gate could not check what %s changed: %s", self.call.name, error)
            return [f"The gate could not check what this call changed: {error}"]
        record.hold(state, findings.strays)
        record.add_throwaways(state, findings.made)
        notes = findings.notes
        if made := [path for path in clearance["made"] + findings.made if not path.startswith("/")]:
            notes.append(
                f"Taken as throw-away: {audit.named(made)}. Delete it before you finish, or plan it."
            )
        if clearance["folders"]:
            notes.append(f"Made {audit.named(clearance['folders'])}. Files in it need a plan.")
        return notes

    def _straying(self, violations: list[str], scope: WriteScope) -> str:
        if not scope.plan:
            return self._locked("; ".join(violations[:3]))
        return (
            f"It does not keep to the plan:\n{listed(violations)}Relative paths start at the project's root. "
            f"To change another file of the project, read it and call {SUBMIT} with the whole amended plan."
        )

    def _locked(self, reason: str) -> str:
        if Plan.load(self.context.state):
            return "The plan was accepted only in this turn. Send this call again in your next."
        required = self.options.required_modules
        covering = f", covering {', '.join(required)}" if required else ""
        if self.options.explore == "refuse":
            hint = " To only look, use plain commands such as cat, grep and ls." * (
                self.effects.kind == "shell"
            )
        else:
            name = ", or name it repro_*" if self.options.explore == "audit" else ""
            hint = f" To try something out first, put a new file in a temporary folder{name}."
        return (
            f"Editing is locked until a plan is accepted, and {reason}. Read the files that you will change "
            f"and the modules that import them, then call {SUBMIT}{covering}.{hint}"
        )

    def _refused(self, reason: str) -> ToolResult:
        return ToolResult(f"Refused: {self.call.name} was not run. {reason}", is_error=True)


def listed(sentences: Iterable[str]) -> str:
    """One sentence on each line, as a list."""
    return "".join(f"- {sentence}.\n" for sentence in sentences)
