"""What a compiler, a type checker or a linter reported, and what changed since its last run."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs

Severity: TypeAlias = Literal["error", "warning", "note"]
"""From the gravest down."""

# A message may name a second place, as in "already defined on line 12", and that moves too.
_LINE_NUMBER = re.compile(r"(?:(?<=line )|(?<=\w:))\d[\d:]*")
_MAX_KNOWN = 2000
_KEY_LENGTH = 200


@attrs.frozen
class Diagnostic:
    """One finding of a checker.

    Attributes:
        checker: The tool that reported it, such as `"mypy"` or `"go vet"`.
        file: The path as the checker printed it, with forward slashes.
        line: Counted from 1.
        column: Counted from 1, or `None` if the checker prints none.
        severity: A finding of a checker that has no severities, such as flake8, is an error.
        code: The rule, such as `"TS2339"` or `"attr-defined"`, or `""`.
        message: One line. It includes the detail that tells two findings with one heading apart.
        text: All that the checker printed for it: heading, snippet and notes.
    """

    checker: str
    file: str
    line: int
    column: int | None
    severity: Severity
    code: str
    message: str
    text: str = attrs.field(default="", repr=False)

    @property
    def key(self) -> tuple[str, str]:
        """The file and the message, which stay the same when an edit moves the line."""
        return self.file, _LINE_NUMBER.sub("N", f"{self.code} {self.message}".strip())[:_KEY_LENGTH]

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: " + f"{self.code} {self.message}".strip()


@attrs.frozen(kw_only=True)
class CheckerRun:
    """The outcome of a command that ran checkers, or that may have, such as `make`.

    Attributes:
        diagnostics: The findings, in the order printed.
        other_output: The rest of the output, with the checkers' own totals.
        exit_code: The command's status, if it is known.
        command: The checkers and scripts that ran, without their flags, such as `"npm run lint"`.
        folder: Where it ran, after any `cd`.
        scope: For each checker that is seen to have run, the paths that it checked. `"."` is all.
        partial: Whether findings may be missing, since the output was cut or the checker gave up.
    """

    diagnostics: tuple[Diagnostic, ...] = ()
    other_output: str = attrs.field(default="", repr=False)
    exit_code: int | None = None
    command: str = ""
    folder: str = "."
    scope: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict, hash=False)
    partial: bool = False

    @property
    def checkers(self) -> tuple[str, ...]:
        """The checkers that are seen to have run. A script that succeeds in silence has none."""
        return tuple(self.scope)

    @property
    def errors(self) -> list[Diagnostic]:
        """The diagnostics without the warnings and notes."""
        return [one for one in self.diagnostics if one.severity == "error"]


@attrs.frozen
class Comparison:
    """A run's errors beside those that were known before it.

    Attributes:
        new: The run's errors that were not known.
        left: The run's errors that were, perhaps on other lines.
        fixed: How many known errors the run checked for and did not find.
        fixed_messages: Their messages.
        known: Every error that stands now, as JSON to pass to the next `compare`. Each has the keys
            `checker`, `command`, `folder`, `file`, `line`, `message` and `count`.
    """

    new: list[Diagnostic]
    left: list[Diagnostic]
    fixed: int
    fixed_messages: list[str]
    known: list[dict[str, Any]]

    @property
    def is_rerun(self) -> bool:
        """Whether the run checked for any error that was known."""
        return bool(self.left or self.fixed)


def compare(known: Sequence[Mapping[str, Any]], run: CheckerRun) -> Comparison:
    """Which errors are new, left and fixed. A known error that `run` did not check for stays known.

    Args:
        known: `Comparison.known` from the last call, or `[]`. It holds the latest 2,000 messages.
        run: The run of any checker.
    """
    unmatched: Counter[tuple[str, str]] = Counter()
    for entry in known:
        unmatched[entry["file"], entry["message"]] += entry["count"]
    new, left = [], []
    entries: dict[tuple[str, str], dict[str, Any]] = {}
    for error in run.errors:
        file, message = key = error.key
        if unmatched[key]:
            unmatched[key] -= 1
            left.append(error)
        else:
            new.append(error)
        entry = {"checker": error.checker, "command": run.command, "folder": run.folder, "file": file}
        entries.setdefault(key, entry | {"line": error.line, "message": message, "count": 0})["count"] += 1
    fixed: Counter[str] = Counter()
    unchecked = []
    for entry in known:
        key = (entry["file"], entry["message"])
        if _checks_for(run, entry):
            fixed[entry["message"]] += unmatched.pop(key, 0)
        elif key in entries:
            entries[key]["count"] += unmatched.pop(key, 0)
        else:
            unchecked.append(dict(entry))
    return Comparison(new, left, fixed.total(), list(+fixed), [*unchecked, *entries.values()][-_MAX_KNOWN:])


def _checks_for(run: CheckerRun, entry: Mapping[str, Any]) -> bool:
    """Whether `run` would have reported a known error, had it still been there."""
    # Agents start some lines with `cd /the/project` and not others.
    folders = sorted({run.folder, entry["folder"]})
    if run.partial or (len(folders) > 1 and (folders[0] != "." or not posixpath.isabs(folders[1]))):
        return False
    # In `mypy && ruff check`, the errors of the first keep the second from running.
    is_same_command = set(entry["command"].split(" && ")) <= set(run.command.split(" && "))
    if is_same_command and (entry["checker"] in run.scope or not run.errors):
        return True
    paths = run.scope.get(entry["checker"], ())
    return any(path == "." or f"/{path}/".replace("//", "/") in f"/{entry['file']}/" for path in paths)
