"""Folds a checker's output: each distinct message once, with its count, one snippet and its places."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from posixpath import commonprefix
from typing import get_args

from agentsensors._runs.diagnostics import CheckerRun, Diagnostic, Severity
from agentsensors._runs.excerpts import excerpt, without_chatter
from agentsensors._runs.frames import captured
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.fitting import Fits, largest_that_fits
from agentsensors._text.wording import clip, plural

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
_ABSOLUTE_FOLDER = re.compile(r"/.+/")
_NAME_OR_NUMBER = re.compile(r"""[`'"‘][^`'"’]*+[`'"’]|(?<!\S)[^\s\d._]*+[\d._]\S*+""")  # noqa: RUF001 (gcc's quotes)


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
        groups: dict[tuple[int, str, str, str], list[Diagnostic]] = {}
        for one in diagnostics:
            key = (_SEVERITIES.index(one.severity), causes.get(one, ""), one.code, one.message)
            groups.setdefault(key, []).append(one)
        # Messages that differ only in a name take turns with the others, so that a hundred of one kind
        # cannot crowd out the only one of another.
        seen: Counter[tuple[int, str, str]] = Counter()
        turns = {}
        for key in groups:
            severity, _, code, message = key
            kind = (severity, code, _NAME_OR_NUMBER.sub("", message[:_MESSAGE_LENGTH]))
            turns[key] = (severity, seen[kind])
            seen[kind] += 1
        self._groups = groups
        self._by_priority = sorted(groups, key=turns.__getitem__)[:_MAX_MESSAGES]
        severities = Counter(one.severity for one in diagnostics)
        counts = ", ".join(plural(severities[name], name) for name in _SEVERITIES if severities[name])
        self._heading = f"{counts} with {plural(len(groups), 'distinct message')}:"
        # pyright and eslint print whole paths.
        self._folder = captured(_ABSOLUTE_FOLDER.match(commonprefix([one.file for one in diagnostics])), 0)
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
    lines: dict[str, dict[str, None]] = {}
    for one in group[1 : places + 1]:
        lines.setdefault(one.file, {})[str(one.line)] = None
    listed = [f"{file}:{','.join(numbers)}" for file, numbers in lines.items()]
    if listed and (rest := len(group[places + 1 :])):
        listed.append(f"and {rest:,} more")
    also = f", also at {'; '.join(listed)}" if listed else ""
    return f"{text}\n  [{len(group):,} times{also}]"


def checker_report(
    run: CheckerRun, folding: Folding, raw: str, handle: str | None, fits: Fits, *, note: str = ""
) -> str | None:
    """The folded diagnostics and the rest of the output, or `raw` if folding saves little.

    Args:
        run: The run.
        folding: Its diagnostics.
        raw: The output as it would be shown otherwise.
        handle: Where the whole output is kept. Without one, nothing is cut.
        fits: The limit from further out.
        note: A line to add.
    """
    other = without_chatter(run.other_output)
    ending = f'Whole output: read_output("{handle}")]'
    if run.exit_code is not None:
        ending = f"Exit code {run.exit_code}. {ending}"
    for length in (len(other), *_OTHER_LENGTHS):
        below = "\n".join(filter(None, [excerpt(other, length), note, f"[{ending}"]))
        if handle and (text := folding.largest_that_fits(fits, f"\n{below}")):
            return raw if len(text) > _WORTHWHILE * len(raw) and fits(raw) else text
    return None
