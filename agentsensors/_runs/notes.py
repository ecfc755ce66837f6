"""What a report says about a run as a whole, and about the commands around it."""

import re

from agentsensors._runs.checkers import read_diagnostics
from agentsensors._runs.excerpts import (
    excerpt,
    without_chatter,
    without_debug_flood,
    without_repeats,
)
from agentsensors._runs.folding import FOLD_OVER, Folding, is_within
from agentsensors._runs.model import CompilerOutput, Requested, Run
from agentsensors._runs.signs import failure_lines_in

OTHER_OUTPUT = "Other output:\n"

_NOTES_LENGTH = 1400
_OTHER_LENGTH = 1200
_REQUESTED_LENGTH = 20_000
# A place with a column or a severity, since loggers print a place too; folded diagnostics; or the heading
# of a coverage report or a benchmark's result.
_WANTED = re.compile(
    r"\.\w{1,4}(?::\d+:(?:\d+:| (?:error|warning|[A-Z]+\d+)\b)|\(\d+,\d+\))|--> \S+:\d"
    r"|\d:\d+ +(?:error|warning)  "
    r"| distinct messages?:\n|Stmts ++(?:\||Miss)|Coverage summary|Lines ++Missed|time: ++\[|\(statements\)"
)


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
    other = _with_diagnostics_folded(without_chatter(run.other_output))
    rest = []
    if other.strip() and (keep_other_output or _is_wanted(other)):
        whole.append(OTHER_OUTPUT + other)
    elif other.strip() and brief:
        rest = [OTHER_OUTPUT + _shortened(other, _OTHER_LENGTH // 3)]
    elif other.strip():
        rest = [OTHER_OUTPUT + _shortened(other, _OTHER_LENGTH)]
    shared = _sharing(brief, _NOTES_LENGTH - sum(map(len, rest)))
    return [*shared, *(Requested(excerpt(note, _REQUESTED_LENGTH)) for note in whole), *rest]


def _with_diagnostics_folded(text: str) -> str:
    if is_within(text, FOLD_OVER):
        return text
    diagnostics, rest = read_diagnostics(text)
    if not diagnostics:
        return text
    folded = Folding(diagnostics, {}).largest_that_fits(lambda _: True, f"\n{rest}")
    return min(text, folded or text, key=len)


def _is_wanted(other: str) -> bool:
    """Whether other output is a linter's, a measurement, or the failure of a runner that has no reader."""
    return bool(_WANTED.search(other) or failure_lines_in(other))


def _sharing(notes: list[str], room: int) -> list[str]:
    """Short notes stay whole, and the long ones share what room is left."""
    most = max(room // 120, 1)
    shown, cut = notes[:most], len(notes) - most
    for rank, index in enumerate(sorted(range(len(shown)), key=lambda index: len(shown[index]))):
        share = room // (len(shown) - rank)
        shown[index] = shown[index] if len(shown[index]) <= share else _shortened(shown[index], share)
        room -= len(shown[index])
    if cut > 0:
        shown.append(f"[{cut} more notes cut]")
    return shown


def _shortened(text: str, room: int) -> str:
    lines = [line for line in text.split("\n") if line.strip()]
    if len(text) > room:
        lines = without_repeats(without_debug_flood(lines))
    return excerpt("\n".join(lines), room)
