"""The parts of a failure as a reader wants them: short, and without what says nothing."""

import re
from itertools import compress

from agentsensors._runs.excerpts import clip, clip_pair, excerpt, without_debug_flood, without_repeats
from agentsensors._runs.model import Failure

_SAYS_NOTHING = (
    r"\s*+(?:$|\? [ ^+-]*+$|Use -v+ to get|Omitting \d+ identical|Full diff:|\+ +where <[^=]*> = [\w.]+$"
    r"|\.\.\.Full output truncated)"
)
_COMMON_ITEMS = (
    r"\n *+(?:Common items|Matching attributes):(?:\n(?! *+(?:Differing|Left|Right|Full diff)).*+)*"
)
_OBJECT = (
    r"<(?:function|bound method|built-in method) (?:[\w<>]+\.)*(\w+) (?:of [^<>]*+(?:<[^<>]*+>)?|at 0x\w+)>"
)
_CAPTURE_TITLE = r"-+ Captured .* -+$"
_TROUBLE = r"Traceback \(most|\b(?:ERROR|CRITICAL)\b|\w(?:Error|Exception): | Captured stderr "
_LEADING_REPEATS = r"\A\[\d+ similar lines\]\n"  # that an output's start is missing goes without saying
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
    width = max(length // 4, 60)
    for index, line in enumerate(lines):
        if line.lstrip().startswith("+  ") and " = " in line:
            lines[index] = re.sub(_OBJECT, r"\1", line[:2000].lstrip("+ "))
        elif line.startswith("assert ") and len(line) > width and " == " in line:
            lines[index] = "assert " + " == ".join(clip_pair(*_halves(line[len("assert ") :]), width // 2))
        elif index and len(line) > width and _are_counterparts(lines[index - 1], line):
            lines[index - 1 : index + 1] = _clip_counterparts(lines[index - 1], line, width)
    return excerpt(re.sub(r" at 0x[0-9a-fA-F]+>", ">", "\n".join(lines)), length)


def short_output(output: str, length: int) -> str:
    """The end of a test's output, in about `length` characters."""
    lines = [line for line in output.split("\n") if line.strip() and not re.match(_CAPTURE_TITLE, line)]
    if len(output) > length:
        lines = without_repeats(without_debug_flood(lines))
    kept: list[str] = []
    for line in reversed(lines):
        line = clip(line, max(length // 2, 80))
        length -= len(line) + 1
        if length < 0 and kept:
            break
        kept.append(line)
    return re.sub(_LEADING_REPEATS, "", "\n".join(reversed(kept)))


def _halves(comparison: str) -> tuple[str, str]:
    left, _, right = comparison.partition(" == ")
    return left, right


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


def _are_counterparts(one: str, other: str) -> bool:
    starts = {one.lstrip().partition(" ")[0], other.lstrip().partition(" ")[0]}
    return starts in ({"-", "+"}, {"left:", "right:"}, {"Expected:", "Received:"}, {"got:", "want:"})


def _clip_counterparts(one: str, other: str, width: int) -> list[str]:
    (one_label, _, one), (other_label, _, other) = one.lstrip().partition(" "), other.lstrip().partition(" ")
    one, other = clip_pair(one, other, width)
    return [f"{one_label} {one}", f"{other_label} {other}"]
