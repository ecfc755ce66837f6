"""What a compiler, a type checker or a linter reported, what changed since its last run, and its short form.

That form has each distinct message once, with its count, one snippet and its places.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from posixpath import commonprefix
from typing import Any, Literal, TypeAlias, get_args

import attrs

from agentsensors._runs.excerpts import excerpt, grouped_by, in_turns, without_chatter
from agentsensors._runs.frames import captured
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.fitting import Fits, largest_that_fits
from agentsensors._text.wording import clip, plural

KnownError: TypeAlias = dict[str, Any]
"""JSON with the keys `checker`, `command`, `folder`, `file`, `line`, `message` and `count`."""
Severity: TypeAlias = Literal["error", "warning", "note"]
"""From the gravest down."""

# A message may name a second place, as in "already defined on line 12", and that moves too.
_LINE_NUMBER = r"(?:(?<=line )|(?<=\w:))\d[\d:]*"
_MAX_KNOWN = 2000
_KEY_LENGTH = 200

FOLD_OVER = 1000
"""The tokens up to which a checker's output stays as it is."""

# Places fill a report up to the first limit. Only distinct messages and their snippets take it further.
_USUAL_TOKENS, _MOST_TOKENS = 1200, 4000
_TOKENS_FOR_PLACES = 300
_MOST_CHARACTERS_PER_TOKEN = 64
_SEVERITIES = get_args(Severity)
_MAX_MESSAGES = 400
_MAX_PLACES = 500
_MESSAGE_LENGTH = 400
_SNIPPET_LENGTH = 2400
_OTHER_LENGTHS = (8000, 800, 100)  # for the rest of the output, if a limit further out has no room for all
_WORTHWHILE = 0.9  # of the output's length
_ABSOLUTE_FOLDER = r"/.+/"
_NAME_OR_NUMBER = r"""[`'"‘][^`'"’]*+[`'"’]|(?<!\S)[^\s\d._]*+[\d._]\S*+"""  # noqa: RUF001 (gcc's quotes)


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
        return self.file, re.sub(_LINE_NUMBER, "N", f"{self.code} {self.message}".strip())[:_KEY_LENGTH]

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
        known: Every error that stands now, to pass to the next `compare`.
    """

    new: list[Diagnostic]
    left: list[Diagnostic]
    fixed: int
    fixed_messages: list[str]
    known: list[KnownError]

    @property
    def is_rerun(self) -> bool:
        """Whether the run checked for any error that was known."""
        return bool(self.left or self.fixed)


def compare(known: Sequence[KnownError], run: CheckerRun) -> Comparison:
    """Which errors are new, left and fixed. A known error that `run` did not check for stays known.

    Args:
        known: `Comparison.known` from the last call, or `[]`. It holds the latest 2,000 messages.
        run: The run of any checker.
    """
    unmatched: Counter[tuple[str, str]] = Counter()
    for entry in known:
        unmatched[entry["file"], entry["message"]] += entry["count"]
    new, left = [], []
    entries: dict[tuple[str, str], KnownError] = {}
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
            unchecked.append(entry)
    return Comparison(new, left, fixed.total(), list(+fixed), [*unchecked, *entries.values()][-_MAX_KNOWN:])


def _checks_for(run: CheckerRun, entry: KnownError) -> bool:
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


def is_within(text: str, tokens: int) -> bool:
    """Whether `text` takes at most so many tokens. The length of a long one answers at once."""
    return len(text) <= _MOST_CHARACTERS_PER_TOKEN * tokens and estimate_tokens(text) <= tokens


class Folding:
    """The diagnostics by message, to render at a size.

    As the size grows, each message appears, then each gets its snippet, and then all get more places.

    Args:
        diagnostics: What to fold.
        causes: The heading under which to put a diagnostic, if it has one.
    """

    def __init__(self, diagnostics: Sequence[Diagnostic], causes: Mapping[Diagnostic, str]) -> None:
        # By the rank of the severity, the cause, the code and the message.
        self._groups = grouped_by(
            diagnostics,
            lambda one: (_SEVERITIES.index(one.severity), causes.get(one, ""), one.code, one.message),
        )
        # Messages that differ only in a name are of one kind.
        turns = in_turns(
            self._groups, lambda key: key[2] + re.sub(_NAME_OR_NUMBER, "", key[3][:_MESSAGE_LENGTH])
        )
        self._by_priority = sorted(turns, key=lambda key: key[0])[:_MAX_MESSAGES]
        severities = Counter(one.severity for one in diagnostics)
        counts = ", ".join(plural(severities[name], name) for name in _SEVERITIES if severities[name])
        self._heading = f"{counts} with {plural(len(self._groups), 'distinct message')}:"
        # pyright and eslint print whole paths.
        self._folder = captured(
            re.match(_ABSOLUTE_FOLDER, commonprefix([one.file for one in diagnostics])), 0
        )
        if self._folder:
            self._heading = f"In {self._folder}, {self._heading}"

    def largest_that_fits(self, fits: Fits, below: str) -> str | None:
        """The fullest rendering within a report's limits that `fits` with the text `below` it."""
        with_snippets = 2 * len(self._by_priority)
        limit = estimate_tokens(self._render(with_snippets)) + _TOKENS_FOR_PLACES
        limit = min(max(limit, _USUAL_TOKENS), _MOST_TOKENS)
        sizes = range(with_snippets + _MAX_PLACES)
        text = largest_that_fits(
            self._render, sizes, lambda text: is_within(text, limit) and fits(text + below)
        )
        return text and text + below

    def _render(self, size: int) -> str:
        messages = len(self._by_priority)
        shown = self._by_priority[:size]
        with_snippet = set(shown[: max(size - messages, 0)])
        places = max(size - 2 * messages, 0)
        parts, last_cause = [self._heading], ""
        for key in sorted(shown, key=lambda key: (key[0], not key[1], key[1])):
            if key[1] != last_cause:
                last_cause = key[1]
                parts.append(f"\n{last_cause or 'The others:'}")
            parts.append(_entry(self._groups[key], key in with_snippet, places).replace(self._folder, ""))
        if missing := self._groups.keys() - shown:
            count = sum(len(self._groups[key]) for key in missing)
            parts.append(f"[Not shown: {plural(len(missing), 'more message')} in {plural(count, 'place')}]")
        return "\n".join(parts)


def _entry(group: list[Diagnostic], with_snippet: bool, places: int) -> str:
    first = group[0]
    text = f"{first.file}:{first.line}: {first.severity}: " + f"{first.code} {first.message}".strip()
    text = clip(text, _MESSAGE_LENGTH, tail=_MESSAGE_LENGTH // 4)
    if with_snippet:
        text = excerpt(first.text.lstrip(" "), _SNIPPET_LENGTH)
    if len(group) == 1:
        return text
    files = grouped_by(group[1 : places + 1], lambda one: one.file)
    listed = [
        f"{file}:{','.join(dict.fromkeys(str(one.line) for one in own))}" for file, own in files.items()
    ]
    if listed and (rest := len(group[places + 1 :])):
        listed.append(f"and {rest:,} more")
    also = f", also at {'; '.join(listed)}" if listed else ""
    return f"{text}\n  [{len(group):,} times{also}]"


def checker_report(
    run: CheckerRun,
    causes: Mapping[Diagnostic, str],
    raw: str,
    handle: str | None,
    fits: Fits,
    *,
    note: str = "",
) -> str | None:
    """The folded diagnostics and the rest of the output, or `raw` if folding saves little.

    Args:
        run: The run.
        causes: The heading under which to put a diagnostic, if it has one.
        raw: The output as it would be shown otherwise.
        handle: Where the whole output is kept. Without one, nothing is cut.
        fits: The limit from further out.
        note: A line to add.
    """
    folding, other = Folding(run.diagnostics, causes), without_chatter(run.other_output)
    ending = f'Whole output: read_output("{handle}")]'
    if run.exit_code is not None:
        ending = f"Exit code {run.exit_code}. {ending}"
    for length in (len(other), *_OTHER_LENGTHS):
        below = "\n".join(filter(None, [excerpt(other, length), note, f"[{ending}"]))
        if handle and (text := folding.largest_that_fits(fits, f"\n{below}")):
            return raw if len(text) > _WORTHWHILE * len(raw) and fits(raw) else text
    return None
