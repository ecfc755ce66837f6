"""The parts of a run as a report shows them: its notes and its failures, short and without noise."""

import re

from agentsensors._runs.checkers import read_diagnostics
from agentsensors._runs.comparisons import around_difference
from agentsensors._runs.diagnostics import FOLD_OVER, Folding, is_within
from agentsensors._runs.excerpts import (
    excerpt,
    fair_share,
    how_many_fit,
    without_chatter,
    without_noise,
)
from agentsensors._runs.model import CompilerOutput, Failure, Requested, Run
from agentsensors._runs.signs import failure_lines_in
from agentsensors._text.wording import clip

OTHER_OUTPUT = "Other output:\n"

_NOTES_LENGTH = 1400
_OTHER_LENGTH = 1200
_REQUESTED_LENGTH = 20_000
# A place with a column or a severity, since loggers print a place too; folded diagnostics; or the heading
# of a coverage report or a benchmark's result.
_WANTED = (
    r"\.\w{1,4}(?::\d+:(?:\d+:| (?:error|warning|[A-Z]+\d+)\b)|\(\d+,\d+\))|--> \S+:\d"
    r"|\d:\d+ +(?:error|warning)  "
    r"| distinct messages?:\n|Stmts ++(?:\||Miss)|Coverage summary|Lines ++Missed|time: ++\[|\(statements\)"
)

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
_EXPLANATION = r"(?m)^ *+\+  ++(.* = .*+)"  # as in `+  where 0 = discount(15000)`
_CAPTURE_TITLE = r"(?m)^-+ Captured .* -+$"
_TROUBLE = r"Traceback \(most|\b(?:ERROR|CRITICAL)\b|\w(?:Error|Exception): | Captured stderr "
_LEADING_REPEATS = r"\A\[\d+ similar lines\]\n"  # that an output's start is missing goes without saying
_CHANGED = r"(?!.{0,33} where )(\s*+)[-+][ \t]"


def run_notes(run: Run, *, keep_other_output: bool = False) -> list[str]:
    """The run's notes, shortened to share a fixed length, then what was asked for, then other output.

    Args:
        run: The run.
        keep_other_output: Whether other commands are known to have run, so that their output is wanted.

    Returns:
        The notes. Those that are `Requested` are whole, and should stay so.
    """
    brief = [note for note in run.notes if not isinstance(note, Requested | CompilerOutput)]
    whole = [_with_diagnostics_folded(note) for note in run.notes if isinstance(note, CompilerOutput)]
    whole += [note for note in run.notes if isinstance(note, Requested)]
    rest = []
    if (other := _with_diagnostics_folded(without_chatter(run.other_output))).strip():
        # It is wanted if it is a linter's, a measurement, or the failure of a runner that has no reader.
        if keep_other_output or re.search(_WANTED, other) or failure_lines_in(other):
            whole.append(OTHER_OUTPUT + other)
        else:
            rest.append(OTHER_OUTPUT + _shortened(other, _OTHER_LENGTH // 3 if brief else _OTHER_LENGTH))
    room = _NOTES_LENGTH - len("".join(rest))
    shown = brief[: max(room // 120, 1)]
    share = fair_share(list(map(len, shown)), room)
    shown = [note if len(note) <= share else _shortened(note, share) for note in shown]
    if cut := len(brief) - len(shown):
        shown.append(f"[{cut} more notes cut]")
    return [*shown, *(Requested(excerpt(note, _REQUESTED_LENGTH)) for note in whole), *rest]


def _with_diagnostics_folded(text: str) -> str:
    if is_within(text, FOLD_OVER):
        return text
    diagnostics, rest = read_diagnostics(text)
    folded = diagnostics and Folding(diagnostics, {}).largest_that_fits(lambda _: True, f"\n{rest}")
    return min(text, folded or text, key=len)


def _shortened(text: str, room: int) -> str:
    return excerpt("\n".join(without_noise(text, room)), room)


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
    lines = [line.rstrip() for line in message.split("\n") if not re.match(_SAYS_NOTHING, line)]
    if len(message) > length // 3:
        lines = _changes_only(lines)
    message = re.sub(_EXPLANATION, lambda found: re.sub(_OBJECT, r"\1", found[1][:2000]), "\n".join(lines))
    message = re.sub(r" at 0x[0-9a-fA-F]+>", ">", message)
    if len(message) > length:
        message = around_difference(message, max(length // 6, 40))
    return excerpt(message, length)


def short_output(output: str, length: int) -> str:
    """The end of a test's output, in about `length` characters."""
    lines = [
        excerpt(line, max(length // 2, 80))
        for line in without_noise(re.sub(_CAPTURE_TITLE, "", output), length)
    ]
    count = how_many_fit((len(line) + 1 for line in reversed(lines)), length)
    return re.sub(_LEADING_REPEATS, "", "\n".join(lines[-max(count, 1) :]))


def _changes_only(lines: list[str]) -> list[str]:
    """Drops the context of a diff, but for one line before each change."""
    changed = {at: len(found[1]) for at, line in enumerate(lines) if (found := re.match(_CHANGED, line))}
    if not any(lines[at].lstrip().startswith("+") for at in changed):  # only a list
        return lines
    context = re.compile(rf"\s{{{min(changed.values()) + 1}}}")
    return [
        line
        for at, line in enumerate(lines)
        if not context.match(line) or at in changed or at + 1 in changed or " = " in line
    ]
