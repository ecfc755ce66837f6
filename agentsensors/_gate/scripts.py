"""What the gate does about scripts, whose writes a call does not show.

The audit reports them afterwards and reverts nothing. The sandbox prevents them. And a script that the agent
has written to edit the project is told from an experiment before it runs.
"""

import json
import posixpath
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any

import attrs

from agentsensors._effects.targets import WriteTarget
from agentsensors._gate import record
from agentsensors._gate.scope import WriteScope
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


def audit(scope: WriteScope, changes: Changes, protected_before: Mapping[str, str]) -> Iterator[str]:
    """Hold a script's unplanned changes, and yield what the model should be told.

    Who wrote is not known: the user may have saved a file meanwhile. So only a file that the call itself
    names counts as the agent's, and any other must be read before it can be overwritten or removed.
    """
    state = scope.state
    if not changes.is_sure:
        raise WorkspaceError("the project's files could not be compared.")
    # Under a plan, the agent needs no word of what its own git command did to a branch.
    is_expected = scope.plan and any(step.words[:1] == ("git",) for step in scope.effects.steps)
    if changes.refs and not is_expected and scope.options.explore != "refuse":
        refs = [f"{name} (was {before or 'absent':.12})" for name, (before, _) in changes.refs.items()]
        yield f"Git's branches or tags changed: {listed(refs)}."
    if changes.checked_out:
        yield f"Git's HEAD moved, which changed {listed(sorted(changes.checked_out))}."
    unplanned = {name for name in changes.keys() - changes.checked_out if not _is_allowed(scope, name)}
    unplanned -= _throwaways(scope, {name for name in unplanned if changes[name].how == "created"})
    held = {
        name: changes[name].before for name in sorted(unplanned) if _stops_scripts(scope, name, changes[name])
    }
    # A protected file that git ignores, such as a log, cannot be put back.
    now = scope.protected_checksums()
    unplanned.update(name for name, _ in now.items() ^ protected_before.items() if name not in changes)
    if others := sorted(unplanned.difference(held, record.get(state, record.REPORTED))):
        record.put(state, record.REPORTED, dict.fromkeys(others, True))
        yield (
            f"Changed while this call ran, by it or by someone else: {_labelled(scope, others)}. "
            "Leave that as it is, and tell the user if it matters."
        )
    if held:
        own = scope.workspace.checksums([name for name in held if _is_named(scope, name)])
        for name, before in held.items():
            state.set(record.SEEN + name, own.get(name, _NEVER_SEEN))
            state.set(record.COMMITTED + name, changes[name].was_committed)
            state.set(record.HELD + name, before)
        when = "outside the plan" if scope.plan else "before a plan was accepted"
        yield f"The project changed {when}. {demand(scope, held)}"


def _is_allowed(scope: WriteScope, name: str) -> bool:
    if scope.is_protected(name):
        return name in scope.held
    return scope.options.explore == "refuse" or scope.may_write(name) or name in scope.plan.opened


def _is_named(scope: WriteScope, name: str) -> bool:
    """Whether the call's own text spells out a path, as `python gen.py -o out.json` does."""
    text = " ".join(scope.effects.commands)
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text))


def _throwaways(scope: WriteScope, new: set[str]) -> set[str]:
    """New files with a throw-away name, and in such folders with only new files, if the call names them."""
    left = set(filterfalse(scope.is_protected, new))
    found: set[str] = set()
    for candidate in sorted({one for name in left for one in throwaway_names(name, is_folder=False)}):
        if _is_named(scope, candidate) and (left - found).issuperset(
            files := scope.files_in(candidate) or [candidate]
        ):
            found.update(files)
            scope.made.append(candidate)
            scope.state.set(record.THROWAWAY + candidate, True)
    return found


def _stops_scripts(scope: WriteScope, name: str, change: Change) -> bool:
    """What changes during a plain test run is most often the user's doing, or the tests' output."""
    if not scope.effects.reason or change.before is None:
        return False
    is_new = change.how == "created" or scope.state.get(record.REPORTED + name)
    return scope.is_protected(name) or not (is_new and any(throwaway_names(name, is_folder=False)))


def release_settled(scope: WriteScope) -> None:
    """Let go of the held files that are now planned, or as they were."""
    if not scope.held:
        return
    status = git.status(scope.workspace)
    for name, now in fingerprints(scope.workspace, list(scope.held)).items():
        # Git may convert line endings as it checks a file out, so whether that put it back is for git to say.
        is_clean = status and name not in status.paths and scope.state.get(record.COMMITTED + name)
        is_planned = name in scope.plan.opened and not scope.is_protected(name)
        if now == scope.held[name] or is_clean or is_planned:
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


def launcher(scope: WriteScope, writes: Sequence[WriteTarget]) -> list[str]:
    """The words that confine the command after them, if it needs that. `writes` have been allowed."""
    may_write_unseen = scope.effects.commands and (scope.effects.opaque or scope.effects.runs_tests)
    if scope.options.explore != "sandbox" or scope.plan or not may_write_unseen:
        return []
    writable = [str(place.real) for place in map(scope.stats.entry, _CACHES) if place.kind == "folder"]
    writable += [str(folder) for folder in scope.scratch if not scope.root.is_relative_to(folder)]
    places = [scope.stats.target(write.path) for write in writes if write.how == "content"]
    outputs = [str(place.real) for place in places if place.relative is None and place.kind == "missing"]
    # With -I and -S, nothing of the project's or the environment's runs before the restriction.
    return [sys.executable, "-I", "-S", _LAUNCHER, json.dumps([str(scope.root), writable, outputs]), "--"]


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


def edit_by_script(scope: WriteScope, written: Iterable[str]) -> str | None:
    """Why the call is an edit, if it runs a script of the agent's that rewrites a file of the project.

    Args:
        written: The files that the call writes. Those that are such scripts are noted, for when they run.
    """
    commands = scope.effects.commands
    if scripts := [name for name in written if name.endswith(".py")]:
        text = "\n".join(one for one in [*scope.call.args.values(), *commands] if isinstance(one, str))
        constants = dict(_ASSIGNMENT.findall(text))
        operands = (constants.get(opened or path, opened or path) for opened, path in _WRITE.findall(text))
        places = (scope.stats.target(operand[1:-1]) for operand in operands if operand.startswith(("'", '"')))
        names = (place.relative for place in places if place.kind == "file")
        edited = next((name for name in names if name and not scope.may_write(name)), None)
        record.put(scope.state, record.EDIT_SCRIPT, dict.fromkeys(scripts, edited))
    started = set(map(posixpath.basename, _RUN.findall("\n".join(commands))))
    for script, edited in record.get(scope.state, record.EDIT_SCRIPT).items():
        if scope.effects.opaque and posixpath.basename(script) in started:
            return f"{script} would rewrite {edited}"
    return None
