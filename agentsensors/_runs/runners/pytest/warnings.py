"""Shortens pytest's warnings summary."""

import re
from collections import Counter

from agentsensors._runs.model import python_failure

_WARNING = re.compile(r"\n  (?:(\S.{0,400}?:\d++): )?(\w*Warning): (.*+)((?:\n++  .*+)*)")
_UP_TO_PACKAGE = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")
_ADVICE = re.compile(r"(?: - for details)?[ ,.;:(]*+(?:[Ss]ee:? )?https?://.*")
# An exception in a thread or a destructor fails no test, and pytest only warns of it.
_SWALLOWED = ("PytestUnhandledThreadExceptionWarning", "PytestUnraisableExceptionWarning")


def warning_notes(summary: str, root: str, *, in_full: bool) -> list[str]:
    """The exceptions that pytest swallowed, then the other warnings: `in_full`, or counted by kind."""
    swallowed, lines = [], []
    kinds: Counter[str] = Counter()
    for place, kind, message, rest in _WARNING.findall(summary):
        if kind in _SWALLOWED:
            raised = python_failure(rest.replace("\n  ", "\n").partition("\n\nEnable tracemalloc")[0], "")
            where = f" ({_short_path(raised.file, root)}:{raised.line})" if raised.file else ""
            error = raised.message.partition("\n")[0]
            swallowed.append(f"{message}: {error}{where}")
        else:
            kinds[kind] += 1
            lines.append(f"{_short_path(place, root)}: {kind}: {_ADVICE.sub('', message[:400])}".lstrip(": "))
    if not kinds:
        return swallowed
    if in_full:
        return [*swallowed, "\n".join(["Warnings:", *dict.fromkeys(lines)])]
    return [*swallowed, "Warnings: " + ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())]


def _short_path(path: str, root: str) -> str:
    path = _UP_TO_PACKAGE.sub("", path, count=1).replace("\\", "/")
    return path.removeprefix(f"{root}/") if root else path
