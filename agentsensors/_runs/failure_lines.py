"""The parts of a failure as a reader wants them: short, and without what says nothing."""

import re
from itertools import compress

from agentsensors._runs.excerpts import around_difference, excerpt, without_debug_flood, without_repeats
from agentsensors._runs.model import Failure
from agentsensors._text.wording import clip

# Blank lines, and pytest's advice, its pointers under a diff, and where it found a function.
_SAYS_NOTHING = (
    r"\s*+(?:$|\? [ ^+-]*+$|Use -v+ to get|Omitting \d+ identical|Full diff:|\+ +where <[^=]*> = [\w.]+$"
    r"|\.\.\.Full output truncated)"
)
# Under -vv, pytest lists all that two values share before it lists what differs.
_COMMON_ITEMS = (
    r"\n *+(?:Common items|Matching attributes):(?:\n(?! *+(?:Differing|Left|Right|Full diff)).*+)*"
)
# `<function price at 0x7f>` and `<bound method Cart.total of <Cart>>`, of which the name is enough.
_OBJECT = (
    r"<(?:function|bound method|built-in method) (?:[\w<>]+\.)*(\w+) (?:of [^<>]*+(?:<[^<>]*+>)?|at 0x\w+)>"
)
_CAPTURE_TITLE = r"-+ Captured .* -+$"
_TROUBLE = r"Traceback \(most|\b(?:ERROR|CRITICAL)\b|\w(?:Error|Exception): | Captured stderr "
_LEADING_REPEATS = r"\A\[\d+ similar lines\]\n"  # that an output's start is missing goes without saying
_MAX_PAIRS = 3  # pytest shows the values in the assertion, in how it got them, and in a diff
_CHANGED = ("- ", "+ ", "-\t", "+\t")


def failure_lines(failure: Failure, *, length: int = 240) -> list[str]:
    """A failure in a few lines: its place and source, its message in about `length` characters, its cause.

    The end of its output follows if that tells of an error, as when the code caught and logged one.
    """
    place = f"{failure.file}:{failure.line}" if failure.line else failure.file or ""
    lines = [f"{place}  {clip(failure.assertion, 120)}".strip()]
    lines += short_message(failure.message, length).split("\n")
    lines += [f"from {short_message(cause, length // 2)}".split("\n")[0] for cause in failure.causes[:2]]
    if length and re.search(_TROUBLE, failure.output):
        lines += [f"| {line}" for line in short_output(failure.output, length // 2).split("\n") if line]
    return [line for line in lines if line]


def short_message(message: str, length: int) -> str:
    """A message without advice, addresses or the unchanged part of a diff, in about `length` characters."""
    message = re.sub(_COMMON_ITEMS, "", message.replace("AssertionError: assert ", "assert ", 1))
    says_nothing = re.compile(_SAYS_NOTHING)
    lines = [line.rstrip() for line in message.split("\n") if not says_nothing.match(line)]
    if len(message) > length // 3:
        lines = _changes_only(lines)
    for index, line in enumerate(lines):
        if line.lstrip().startswith("+  ") and " = " in line:
            lines[index] = re.sub(_OBJECT, r"\1", line[:2000].lstrip("+ "))
    message = re.sub(r" at 0x[0-9a-fA-F]+>", ">", "\n".join(lines))
    for _ in range(_MAX_PAIRS):
        if len(message) > length:
            message = around_difference(message, max(length // 16, 16))
    return excerpt(message, length)


def short_output(output: str, length: int) -> str:
    """The end of a test's output, in about `length` characters."""
    lines = [line for line in output.split("\n") if line.strip() and not re.match(_CAPTURE_TITLE, line)]
    if len(output) > length:
        lines = without_repeats(without_debug_flood(lines))
    kept: list[str] = []
    for line in reversed(lines):
        line = excerpt(line, max(length // 2, 80))
        length -= len(line) + 1
        if length < 0 and kept:
            break
        kept.append(line)
    return re.sub(_LEADING_REPEATS, "", "\n".join(reversed(kept)))


def _changes_only(lines: list[str]) -> list[str]:
    """Drops the context of a diff, but for one line before each change."""
    margins = [len(line) - len(line.lstrip()) for line in lines]
    changed = [line.lstrip().startswith(_CHANGED) and " where " not in line[:40] for line in lines]
    if not any(line.lstrip().startswith("+") for line in compress(lines, changed)):  # only a list
        return lines
    margin = min(margin for margin, is_changed in zip(margins, changed, strict=True) if is_changed)
    return [
        line
        for index, line in enumerate(lines)
        if margins[index] <= margin or changed[index] or any(changed[index + 1 : index + 2]) or " = " in line
    ]
