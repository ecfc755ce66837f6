"""What the gate does about scripts, whose writes a call does not show.

The audit reports them afterwards and reverts nothing. The sandbox prevents them. And a script that the agent
has written to edit the project is told from an experiment before it runs.
"""

import posixpath
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._gate import record
from agentsensors._gate.scope import Write, WriteScope
from agentsensors._gate.submission import SUBMIT
from agentsensors._protocol import ToolCall
from agentsensors._text.wording import listed
from agentsensors._workspace import git
from agentsensors._workspace.changes import ABSENT, Change, Changes
from agentsensors._workspace.protocol import WorkspaceError
from agentsensors._workspace.throwaway import throwaway_names
from agentsensors._workspace.watch import fingerprints

_MAX_NAMED = 10
_NEVER_SEEN = ""  # equals no checksum, so that the file must be read before it is written


@attrs.frozen
class Audit:
    """Judges what changed while one call ran.

    Who wrote is not known: the user may have saved a file meanwhile. So only a file that the call itself
    names counts as the agent's, and any other must be read before it can be overwritten or removed.

    Attributes:
        notes: What to tell the model, which `judge` adds to.
        made: New throw-away files and folders, likewise.
    """

    scope: WriteScope
    effects: Effects
    notes: list[str]
    made: list[str]

    def judge(self, changes: Changes, protected_before: Mapping[str, str]) -> None:
        """Hold a script's unplanned changes, and report those that should stop nothing."""
        scope, state = self.scope, self.scope.state
        if not changes.is_sure:
            raise WorkspaceError("the project's files could not be compared.")
        self._note_refs(changes)
        unplanned = {
            name: change
            for name, change in changes.items()
            if name not in changes.checked_out and name not in scope.held and not self._is_allowed(name)
        }
        self._take_out_throwaways(unplanned)
        held = {
            name: change.before for name, change in unplanned.items() if self._stops_scripts(name, change)
        }
        # A protected file that git ignores, such as a log, cannot be put back.
        now = scope.protected_checksums()
        ignored = {name for name, _ in now.items() ^ protected_before.items() if name not in changes}
        others = sorted((unplanned.keys() - held.keys()) | ignored)
        if others := [name for name in others if not state.get(record.REPORTED + name)]:
            record.put(state, record.REPORTED, dict.fromkeys(others, True))
            self.notes.append(
                f"Changed while this call ran, by it or by someone else: {_labelled(scope, others)}. "
                "Leave that as it is, and tell the user if it matters."
            )
        if held:
            own = scope.workspace.checksums(list(filter(self._is_named, held)))
            record.put(state, record.SEEN, dict.fromkeys(held, _NEVER_SEEN) | own)
            record.put(state, record.COMMITTED, {name: changes[name].was_committed for name in held})
            record.put(state, record.HELD, held)
            when = "outside the plan" if scope.plan else "before a plan was accepted"
            self.notes.append(f"The project changed {when}. {demand(scope, held)}")

    def _note_refs(self, changes: Changes) -> None:
        """Under a plan, the agent needs no word of what its own git command did to a branch."""
        is_expected = self.scope.plan and any(step.words[:1] == ("git",) for step in self.effects.steps)
        if changes.refs and not is_expected and self.scope.options.explore != "refuse":
            refs = [f"{name} (was {before or 'absent':.12})" for name, (before, _) in changes.refs.items()]
            self.notes.append(f"Git's branches or tags changed: {listed(refs)}.")
        if changes.checked_out:
            self.notes.append(f"Git's HEAD moved, which changed {listed(sorted(changes.checked_out))}.")

    def _is_allowed(self, name: str) -> bool:
        scope = self.scope
        if scope.is_protected(name):
            return False
        return (
            scope.options.explore == "refuse" or _is_planned(scope, name) or scope.is_free(scope.root / name)
        )

    def _is_named(self, name: str) -> bool:
        """Whether the call's own text spells out a path, as `python gen.py -o out.json` does."""
        text = " ".join(self.effects.commands)
        return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text))

    def _take_out_throwaways(self, unplanned: dict[str, Change]) -> None:
        """New files with a throw-away name, and such folders with only new files, if the call names them."""
        scope = self.scope
        new = {
            name for name in unplanned if unplanned[name].how == "created" and not scope.is_protected(name)
        }
        candidates = {one for name in new for one in throwaway_names(name, is_folder=False)}
        for candidate in filter(self._is_named, sorted(candidates)):
            if new.issuperset(files := scope.files_in(candidate) or [candidate]):
                new.difference_update(files)
                self.made.append(candidate)
                scope.state.set(record.THROWAWAY + candidate, True)
                for name in files:
                    del unplanned[name]

    def _stops_scripts(self, name: str, change: Change) -> bool:
        """What changes during a plain test run is most often the user's doing, or the tests' output."""
        if not self.effects.reason or change.before is None:
            return False
        is_new = change.how == "created" or self.scope.state.get(record.REPORTED + name)
        return self.scope.is_protected(name) or not (is_new and any(throwaway_names(name, is_folder=False)))


def release_settled(scope: WriteScope) -> None:
    """Let go of the held files that are now planned, or as they were."""
    if not scope.held:
        return
    status = git.status(scope.workspace)
    for name, now in fingerprints(scope.workspace, list(scope.held)).items():
        # Git may convert line endings as it checks a file out, so whether that put it back is for git to say.
        is_clean = status and name not in status.paths and scope.state.get(record.COMMITTED + name)
        if now == scope.held[name] or is_clean or _is_planned(scope, name):
            scope.state.set(record.HELD + name, None)
            del scope.held[name]


def demand(scope: WriteScope, held: Mapping[str, str | None]) -> str:
    """Names the held files, and the ways to go on."""
    new = [name for name in held if held[name] == ABSENT]
    text = f"Changed: {_labelled(scope, held, new)}. No further script runs until each is as it was"
    if not all(map(scope.is_protected, held)):
        text += f", or is named in {SUBMIT}"
    return f"{text}. Someone else may have saved a file meanwhile: undo only what you did, or ask the user."


def _labelled(scope: WriteScope, names: Iterable[str], new: Sequence[str] = ()) -> str:
    labels = dict.fromkeys(new, " (new)") | dict.fromkeys(filter(scope.is_protected, names), " (protected)")
    return listed([name + labels.get(name, "") for name in names], _MAX_NAMED)


def _is_planned(scope: WriteScope, name: str) -> bool:
    return scope.plan is not None and name in scope.plan.opened and not scope.is_protected(name)


# The sandbox.

_LAUNCHER = str(Path(__file__).resolve().with_name("landlock.py"))
# Where these exist in the project they stay writable, since the tools that own them fail otherwise.
_CACHES = (
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".cache"),
    *("node_modules/.cache", "node_modules/.vite", "node_modules/.vite-temp"),
)
DENIED = re.compile(r"permission ?(?:denied|error)|\bEACCES\b|invalid cross-device link", re.IGNORECASE)
SANDBOX_ADVICE = (
    "The project is read-only until a plan is accepted, which may be why a write was denied. Write "
    f"throw-away files in a folder from `mktemp -d`. To change the project, read the files and call {SUBMIT}."
)


def launcher(scope: WriteScope, writes: Sequence[Write]) -> list[str]:
    """The words that confine the command after them. `writes` are those that the gate has allowed."""
    writable = [place.real for place in map(scope.stats.entry, _CACHES) if place.kind == "folder"]
    writable += [folder for folder in scope.scratch if not scope.root.is_relative_to(folder)]
    places = [scope.stats.written(write) for write in writes if write.how == "content"]
    outputs = [place.real for place in places if place.relative is None and place.kind == "missing"]
    options = [*(f"--writable={path}" for path in writable), *(f"--output={path}" for path in outputs)]
    # With -I and -S, nothing of the project's or the environment's runs before the restriction.
    return [sys.executable, "-I", "-S", _LAUNCHER, str(scope.root), *options, "--"]


def confine(call: ToolCall, lines: Sequence[str], words: list[str]) -> ToolCall:
    """`call` with each of its `lines` run by the launcher's `words`, in whatever form its arguments have."""

    def rewritten(value: Any) -> Any:
        if value in lines:
            return shlex.join([*words, "bash", "-c", value])
        if isinstance(value, Mapping):
            return {key: rewritten(item) for key, item in value.items()}
        if not isinstance(value, list | tuple):
            return value
        texts = [item for item in value if isinstance(item, str)]
        if shlex.join(texts) in lines:  # the words of one command
            return [*words, *texts]
        if "\n".join(texts) in lines:  # the lines of one script
            return [rewritten("\n".join(texts))]
        return [rewritten(item) for item in value]

    return attrs.evolve(call, args=rewritten(call.args))


# Edit scripts. An agent with only a shell often edits by writing `apply_fix.py` and running it. The name
# passes for throw-away, but the text names the file that it rewrites. What this misses, the audit reports.

# The script may be inside a here-document, so it is searched as text and not parsed.
_PATH = r"""(?:'[^'\n]{1,300}'|"[^"\n]{1,300}")"""
_PATH_OR_NAME = rf"({_PATH}|\b\w{{1,80}})"
# `open(X, "w")` in any mode that writes, and `X.write_text(` or `Path(X).write_text(`.
_WRITE = re.compile(
    rf"""\bopen\( *{_PATH_OR_NAME} *, *(?:mode *= *)?['"](?:[wa]|r\+)"""
    rf"|{_PATH_OR_NAME}\)?\.write_(?:text|bytes)\("
)
_ASSIGNMENT = re.compile(rf"^[ \t]*+(\w++) *= *(?:[\w.]*Path\()?({_PATH})\)? *$", re.MULTILINE)
_RUN = re.compile(r"(?:\bpython[\d.]* +(?:-\w +)*|(?<![^\s;&|])(?=\./))([\w./-]{1,300}\.py)\b")


def edit_by_script(call: ToolCall, effects: Effects, written: Iterable[str], scope: WriteScope) -> str | None:
    """Why the call is an edit, if it runs a script of the agent's that rewrites a file of the project.

    Args:
        written: The files that the call writes. Those that are such scripts are noted, for when they run.
    """
    if scripts := [name for name in written if name.endswith(".py")]:
        text = "\n".join(
            value for value in [*call.args.values(), *effects.commands] if isinstance(value, str)
        )
        constants = dict(_ASSIGNMENT.findall(text))
        operands = (constants.get(opened or path, opened or path) for opened, path in _WRITE.findall(text))
        places = (scope.stats.target(operand[1:-1]) for operand in operands if operand.startswith(("'", '"')))
        names = (place.relative for place in places if place.kind == "file")
        edited = next((name for name in names if name and not scope.may_write(name)), None)
        record.put(scope.state, record.EDIT_SCRIPT, dict.fromkeys(scripts, edited))
    started = set(map(posixpath.basename, _RUN.findall("\n".join(effects.commands))))
    for script, edited in record.get(scope.state, record.EDIT_SCRIPT).items():
        if effects.opaque and posixpath.basename(script) in started:
            return f"{script} would rewrite {edited}"
    return None
