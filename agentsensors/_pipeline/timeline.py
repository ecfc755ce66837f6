"""The versions that a conversation's edits gave each file, and which of them a test run saw."""

import fnmatch
import math
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._effects.targets import Step
from agentsensors._pipeline.state import State
from agentsensors._protocol import ToolCall
from agentsensors._workspace.changes import ABSENT, Change, Changes
from agentsensors._workspace.throwaway import throwaway_names

OTHER_FILES = "other files"
"""Stands for the files that a call edited without naming them, and for those past `_MOST_FILES`."""
UNKNOWN_CHANGE = Change(None, None)

_MOST_FILES = 200
_MOST_VERSIONS = 8
_FILE = "file:"
# Set once the last commit may no longer hold the edited files as they were before the conversation.
_HEAD_DIFFERS = "head differs"

_SOURCE = re.compile(r"\.(?:pyi?|pyx|[cm]?[jt]sx?|vue|go|rs|java|kt|cs|rb|php|[ch](?:pp)?|cc|toml|ini|cfg)$")
TEST_FILE = re.compile(r"(?i:(?:^|[/_.-])(?:tests?|specs?)(?:[/_.-]|$))|Tests?\.\w+$")
# `.txt` is prose only by its name or folder, since requirements and fixtures use it too.
_NOT_FOR_TESTS = re.compile(
    r"(?i)\.(?:md|mdx|markdown|rst|adoc)$"
    r"|(?:^|/)(?:readme|licen[cs]e|copying|notice|authors|changes|changelog|news|notes|todo)(?:\.txt)?$"
    r"|(?:^|/)docs?/.*\.txt$"
    r"|\.(?:log|out|diff|patch|bak|orig)$|(?:patch|out|output|log)\.txt$|^/(?:var/)?tmp/[^/]*$|^/dev/"
)
# A file among the tests may be a fixture, whatever it looks like.
_AMONG_TESTS = re.compile(r"(?:^|/)(?:tests?|testdata|fixtures|__snapshots__)/(?!(?i:readme))")
_WRITES_WHOLE_FILE = re.compile(r"(?i)write|create|add file|(?<![\d&>])>(?!>)|\btee\b")
_STASH = re.compile(r"git stash(?! (?:list|show|pop|apply|drop|clear|branch))")
_STASH_ALL = re.compile(r"git stash(?: push| save)?(?: -[qu]| --quiet| --include-untracked)*(?: -m [^./]*)?")
_UNSTASH = re.compile(r"git stash (?:pop|apply)")


class View(NamedTuple):
    """What a call's test run saw.

    Attributes:
        moment: When the files were as it saw them. `None` if they were in no known state, or stashed.
        is_baseline: Whether it saw the code without the conversation's edits.
    """

    moment: int | None
    is_baseline: bool = False


def needs_tests(path: str) -> bool:
    """False for prose, logs and saved diffs, which cannot change what the tests say."""
    return bool(_AMONG_TESTS.search(path)) or not _NOT_FOR_TESTS.search(path)


@attrs.frozen
class Timeline:
    """Each call that edits is a *moment*. A file's key holds `[moment, fingerprint]` for its versions.

    The first version, at moment 0, is the file before the conversation. So an edit that is put back nets out.
    """

    _state: State

    def now(self) -> int:
        return self._state.total("moments")

    def paths(self) -> list[str]:
        keys = self._state.keys()
        return [key.removeprefix(_FILE) for key in keys if key.startswith(_FILE)]

    def version(self, path: str, moment: float = math.inf) -> str | None:
        """The file's fingerprint at that moment or now, or `None` if it was never edited."""
        versions = self._state.get(_FILE + path, [[0, None]])
        found: str | None = [one for when, one in versions if when <= moment][-1]
        return found

    def changed(self, since: int = 0, until: float = math.inf) -> list[str]:
        """The files that tests could read, and that differ between two moments."""
        paths = filter(needs_tests, self.paths())
        return [path for path in paths if self.version(path, since) != self.version(path, until)]

    def is_throwaway(self, path: str) -> bool:
        """Whether the agent made the file, and named it as an experiment such as `reproduce.py`."""
        return self.version(path, 0) == ABSENT and bool(_throwaway_parts(path))

    def note(self, edits: Mapping[str, Change]) -> None:
        """Give these files new versions, at a new moment."""
        moment, known = self._state.add("moments"), set(self.paths())
        for path, change in edits.items():
            if path not in known and len(known) >= _MOST_FILES:
                path, change = OTHER_FILES, UNKNOWN_CHANGE
            known.add(path)
            first, *later = self._state.get(_FILE + path, [[0, _or_unknown(change.before, 0)]])
            later.append([moment, _or_unknown(change.after, moment)])
            if len(later) > _MOST_VERSIONS:
                later[:2] = [[later[0][0], "forgotten"]]
            self._state.set(_FILE + path, [first, *later])

    def add(self, call: ToolCall, effects: Effects, changes: Changes, begun: int) -> tuple[list[str], View]:
        """Take in a call that began at the moment `begun`. Returns the files that it edited, and its view."""
        before, _, after = split_at_tests(effects)
        stash = self._state.get("stash")
        edits = self._edits(call, effects, changes)
        is_alone = self.now() == begun
        if edits:
            self.note(edits)
        self._drop_throwaways(effects)
        self._state.set("stash", _stash_after(effects.steps, None if edits else stash))
        commits = any(step.words[:2] == ("git", "commit") for step in effects.steps)
        if (commits or changes.refs) and self.changed():
            self._state.set(_HEAD_DIFFERS, True)

        if stash := _stash_after(before, stash):
            return list(edits), View(None, self._stash_shows_baseline(stash))
        touched = [*edits, *changes.rewritten, *effects.writes]
        touched = [path for path in touched if needs_tests(path) and not self.is_throwaway(path)]
        is_early, is_late = _may_write(before, touched), _may_write(after, touched)
        # Written both before and after the tests, or else by nothing in the line, so while they ran.
        if is_early == is_late and (is_early or not edits.keys().isdisjoint(touched)):
            return list(edits), View(None)
        moment = self.now() if is_alone and not is_late else begun
        return list(edits), View(moment, all(map(self._is_apart, self.changed(0, moment))))

    def _edits(self, call: ToolCall, effects: Effects, changes: Changes) -> dict[str, Change]:
        """The changes, less a command's output: a file that is no source, and that it made or tests wrote."""
        named, writers = set(map(posixpath.basename, effects.writes)), _writers(effects.steps)
        only_tests = effects.runs_tests and all(step.writes for step in writers)
        edits = {}
        for path, change in changes.items():
            is_known = self.version(path) is not None
            if change.before is None and self._seems_new(path, change, call):
                change = change._replace(before=ABSENT)
            is_meant = is_known or posixpath.basename(path) in named or _SOURCE.search(path)
            if is_meant or not (only_tests or change.how == "created"):
                edits[path] = change
            if change.before and not (is_known or change.was_committed) and needs_tests(path):
                self._state.set(_HEAD_DIFFERS, True)
        lines = [" ".join(step.words) for step in writers]
        has_stash = self._state.get("stash") or any(map(_STASH.match, lines))
        if changes.unnamed and not (has_stash and lines and all("git stash" in line for line in lines)):
            edits[OTHER_FILES] = UNKNOWN_CHANGE
        return edits

    def _seems_new(self, path: str, change: Change, call: ToolCall) -> bool:
        """Without a root, a test or an experiment that is written whole is taken to be the agent's own."""
        if not (_throwaway_parts(path) or TEST_FILE.search(path)):
            return False
        if change.how == "deleted":
            return any(one.startswith(f"{path}/") and self.is_throwaway(one) for one in self.paths())
        return bool(_WRITES_WHOLE_FILE.search(f"{call.name} {call.args.get('command', call.args)!s:.300}"))

    def _drop_throwaways(self, effects: Effects) -> None:
        """An experiment is not the work, so it stops counting once it has been run or removed."""
        steps = [step for step in _writers(effects.steps) if step.words[:1] == ("rm",) or not step.writes]
        words = {part for step in steps for word in step.words for part in word.split("/")}
        for path in filter(self.is_throwaway, self.paths()):
            if self.version(path) == ABSENT or not words.isdisjoint(_throwaway_parts(path)):
                self._state.set(_FILE + path, [[0, ABSENT]])

    def _stash_shows_baseline(self, stash: str) -> bool:
        """A stash goes back to the last commit, and leaves new files where they are."""
        if not _STASH_ALL.fullmatch(stash) or self._state.get(_HEAD_DIFFERS):
            return False
        return all(self._is_apart(path) for path in self.changed() if self.version(path, 0) == ABSENT)

    def _is_apart(self, path: str) -> bool:
        """Whether the file is a new test or experiment, which cannot make another test fail."""
        is_test = TEST_FILE.search(posixpath.basename(path))
        return self.is_throwaway(path) or bool(is_test and self.version(path, 0) == ABSENT)


def split_at_tests(effects: Effects) -> tuple[list[Step], list[Step], list[Step]]:
    """A line's steps before its last test command, those commands, and the steps after the first of them.

    If no step is known to run tests, the last script is taken to have printed the run.
    """
    steps = list(effects.steps)
    places = [place for place, step in enumerate(steps) if step.runs_tests]
    if not places:
        places = [place for place, step in enumerate(steps) if _is_script(step)][-1:]
    if not places:
        return steps, [], []
    return steps[: places[-1]], [steps[place] for place in places], steps[places[0] + 1 :]


def _is_script(step: Step) -> bool:
    return step.may_write and not step.writes and step.words[:1] != ("git",)


def _writers(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if (step.may_write or step.writes) and not step.runs_tests]


def _may_write(steps: Iterable[Step], paths: Sequence[str]) -> bool:
    """Whether a step names one of the paths, or a folder or pattern that may hold one, or could write any."""
    written = [posixpath.basename(one) for step in _writers(steps) for one in step.writes or ["*"]]
    names = {part for path in paths for part in (".", *path.split("/"))}
    return any(fnmatch.filter(names, pattern) for pattern in written)


def _stash_after(steps: Iterable[Step], stash: str | None) -> str | None:
    """The command that has put the edits aside once these steps have run, if one has."""
    for line in (" ".join(step.words) for step in steps):
        if _STASH.match(line):
            stash = line
        elif _UNSTASH.match(line):
            stash = None
    return stash


def _or_unknown(fingerprint: str | None, moment: int) -> str:
    if fingerprint is None:
        return f"unknown at {moment}"
    return fingerprint


def _throwaway_parts(path: str) -> list[str]:
    """Those of the file's name and its folders' names that mark it as throw-away."""
    if posixpath.isabs(path):  # without a root, it does not say how deep in the project it is
        path = f"project/{posixpath.basename(path)}"
    return [posixpath.basename(name) for name in throwaway_names(path, is_folder=False)]
