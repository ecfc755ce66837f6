"""The files that a conversation has edited, and the versions of them that a test run saw."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from agentsensors._effects.effects import Effects
from agentsensors._effects.targets import Step
from agentsensors._pipeline.state import State
from agentsensors._protocol import ToolCall
from agentsensors._workspace.changes import ABSENT, Changes
from agentsensors._workspace.throwaway import throwaway_names

Versions: TypeAlias = dict[str, str]
"""The fingerprints of edited files at some time. Any other file was as before the conversation."""

OTHER_FILES = "other files"
"""Stands for the files that a call edited without naming them, and for those past `_MOST_FILES`."""
TEST_FILE = re.compile(r"(?i:(?:^|[/_.-])(?:tests?|specs?)(?:[/_.-]|$))|Tests?\.\w+$")

_MOST_FILES = 200
_SOURCE = re.compile(r"\.(?:pyi?|pyx|[cm]?[jt]sx?|vue|go|rs|java|kt|cs|rb|php|[ch](?:pp)?|cc|toml|ini|cfg)$")
NOT_FOR_TESTS = re.compile(
    r"""(?ix)(?!(?:.*/)?(?:tests?|testdata|fixtures|__snapshots__)/(?!readme))  # perhaps a fixture
    (?: .*\.(?:md|mdx|markdown|rst|adoc)
      | (?:.*/)?(?:readme|licen[cs]e|copying|notice|authors|changes|changelog|news|notes|todo)(?:\.txt)?
      | (?:.*/)?docs?/.*\.txt                          # requirements and fixtures use `.txt` too
      | .*\.(?:log|out|diff|patch|bak|orig) | .*(?:patch|out|output|log)\.txt | /(?:var/)?tmp/[^/]* | /dev/.*
    )$"""
)
_HANDLES_WHOLE_FILES = re.compile(r"(?i)write|create|add file|(?<![\d&>])>(?!>)|\btee\b|\brm -r")
_MAKES_FILES = re.compile(r"(?:sed|tee|cp|mv|git|mkdir|touch|chmod) ")
_STASH = re.compile(r"git stash(?! (?:list|show|pop|apply|drop|clear|branch))")
_STASH_ALL = re.compile(r"git stash(?: push| save)?(?: -[qu]| --quiet| --include-untracked)*(?: -m [^./]*)?")
_UNSTASH = re.compile(r"git stash (?:pop|apply)")


class View(NamedTuple):
    """What a call's test run saw.

    Attributes:
        versions: The files as they were while it ran, or `None` if nobody saw them, as under `git stash`.
        is_baseline: Whether that was the code without the conversation's edits.
        is_stashed: Whether edits were put aside.
    """

    versions: Versions | None
    is_baseline: bool = False
    is_stashed: bool = False


class Timeline:
    """Each edited file's fingerprint before the conversation and now, so an edit that is put back nets out.

    Attributes:
        start: The files before the conversation.
        now: The same files now.
        stash: The command that has put edits aside, until they come back or new ones are made.
        has_committed: Whether git's last commit may hold some of the edits.
    """

    def __init__(self, state: State) -> None:
        self._state = state.shared("files")
        self._git = state.shared("git")
        paths = self._state.keys()
        self.start: Versions = {}
        self.now: Versions = {}
        for path in paths:
            self.start[path], self.now[path] = self._state.get(path)
        self.stash: str | None = self._git.get("stash")
        self.has_committed = bool(self._git.total("committed"))

    def changed(self, since: Versions, until: Versions | None = None) -> list[str]:
        """The files that differ between two times. `{}` is the start, and `until` is now by default.

        Prose, logs, saved diffs and experiments that are over do not count, since no test reads them.
        """
        then, later = self.start | since, self.now if until is None else self.start | until
        paths = [path for path in self.now if later[path] != then[path]]
        return [path for path in paths if not (NOT_FOR_TESTS.match(path) or self.is_over(path))]

    def is_over(self, path: str) -> bool:
        """Whether the file was the agent's own experiment, such as `reproduce.py`, and was run or removed."""
        return self.now[path] == self.start[path] == ABSENT and bool(_throwaway_parts(path))

    def note(self, path: str, before: str | None = None, after: str | None = None) -> None:
        """Give a file a new version. One whose fingerprint is unknown differs from all others."""
        if path not in self.now and len(self.now) >= _MOST_FILES:
            path, before, after = OTHER_FILES, None, None
        self.start.setdefault(path, "unknown" if before is None else before)
        self.now[path] = f"edit {self._state.add('edits')}" if after is None else after
        self._state.set(path, [self.start[path], self.now[path]])

    def add(
        self, call: ToolCall, effects: Effects, changes: Changes, begun: Versions
    ) -> tuple[list[str], View]:
        """Take in a call, at whose start the files were as in `begun`. Returns its edits, and its view."""
        edited = self._note_changes(call, effects, changes)
        if changes.refs or any(step.words[:2] == ("git", "commit") for step in effects.steps):
            self._git.add("committed", len(self.changed({})))
        before, _, after = split_at_tests(effects)
        self._git.set("stash", _stash_after(effects.steps, None if edited else self.stash))
        if stash := _stash_after(before, self.stash):
            # A stash goes back to the last commit, and leaves new files where they are.
            left = [path for path in self.changed({}) if self.start[path] == ABSENT]
            is_whole = _STASH_ALL.fullmatch(stash) and self.now.keys() >= set(changes.rewritten)
            is_baseline = is_whole and not self.has_committed and self._are_apart(left)
            return edited, View(None, bool(is_baseline), is_stashed=True)
        seen = dict(begun)
        for path in {*edited, *changes.rewritten, *effects.writes}:
            is_early, is_late = _may_write(before, path), _may_write(after, path)
            if path not in self.now or NOT_FOR_TESTS.match(path) or self.is_over(path):
                continue
            if is_early and not is_late:
                seen[path] = self.now[path]
            # It was written on both sides of the tests, or else by nothing in the line, so while they ran.
            elif is_early or (path in edited and not is_late):
                return edited, View(None)
        return edited, View(seen, self._are_apart(self.changed({}, seen)))

    def _note_changes(self, call: ToolCall, effects: Effects, changes: Changes) -> list[str]:
        writers, edited = _writers(effects.steps), []
        lines = [" ".join(step.words) for step in writers]
        has_stash = self.stash or any(map(_STASH.match, lines))
        if lines and has_stash and not changes.is_sure and all("git stash" in line for line in lines):
            return []  # to put edits aside and bring them back changes nothing
        named = set(map(posixpath.basename, effects.writes))
        only_tests = effects.runs_tests and all(step.writes for step in writers)
        for path, (before, after, _) in changes.items():
            is_meant = path in self.now or posixpath.basename(path) in named or _SOURCE.search(path)
            if path == "." or (not is_meant and (only_tests or before == ABSENT)):
                continue  # a command's output, such as a plot or a coverage report
            # Without a root, a test or an experiment that is written whole is taken to be the agent's own.
            may_be_own = before is None and _is_test_or_throwaway(path)
            if may_be_own and _HANDLES_WHOLE_FILES.search(f"{call.name} {call.args}"[:200]):
                before = ABSENT
            self.note(path, before, after)
            edited.append(path)
        if changes.unnamed or "." in changes:
            self.note(OTHER_FILES)
            edited.append(OTHER_FILES)
        # An experiment is not the work, so it stops counting once it has been run or removed.
        words = {word for line in lines if not _MAKES_FILES.match(line) for word in re.split("[ /]", line)}
        for path, start in self.start.items():
            if words and start == ABSENT and words.intersection(_throwaway_parts(path)):
                self.note(path, after=ABSENT)
        return edited

    def _are_apart(self, paths: Iterable[str]) -> bool:
        """Whether these are all new tests or experiments, which cannot make another test fail."""
        return all(self.start[path] == ABSENT and _is_test_or_throwaway(path) for path in paths)


def split_at_tests(effects: Effects) -> tuple[Sequence[Step], list[Step], Sequence[Step]]:
    """A line's steps before its last test command, those commands, and the steps after the first of them.

    If no step is known to run tests, the last script is taken to have printed the run.
    """
    steps = effects.steps
    scripts = [place for place, step in enumerate(steps) if step.may_write and not step.writes]
    places = [place for place, step in enumerate(steps) if step.runs_tests] or scripts[-1:]
    if not places:
        return steps, [], ()
    return steps[: places[-1]], [steps[place] for place in places], steps[places[0] + 1 :]


def _writers(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if step.may_write and not step.runs_tests]


def _may_write(steps: Iterable[Step], path: str) -> bool:
    """Whether a step names the file, or a folder or pattern that may hold it, or could write any file."""
    written = [posixpath.basename(one) for step in _writers(steps) for one in step.writes or ["*"]]
    return any(fnmatch.filter([".", *path.split("/")], pattern) for pattern in written)


def _stash_after(steps: Iterable[Step], stash: str | None) -> str | None:
    for line in (" ".join(step.words) for step in steps):
        if _STASH.match(line):
            stash = line
        elif _UNSTASH.match(line):
            stash = None
    return stash


def _is_test_or_throwaway(path: str) -> bool:
    return bool(TEST_FILE.search(posixpath.basename(path)) or _throwaway_parts(path))


def _throwaway_parts(path: str) -> list[str]:
    """Those of the file's name and its folders' names that mark it as throw-away."""
    if posixpath.isabs(path):  # without a root, it does not say how deep in the project it is
        path = f"project/{posixpath.basename(path)}"
    return [posixpath.basename(name) for name in throwaway_names(path, is_folder=False)]
