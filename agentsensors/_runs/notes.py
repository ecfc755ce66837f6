"""What a report says about a run as a whole, and about the commands around it."""

import re

from agentsensors._runs.checkers import read_diagnostics
from agentsensors._runs.excerpts import (
    excerpt,
    has_diagnostics,
    without_chatter,
    without_debug_flood,
    without_repeats,
)
from agentsensors._runs.folding import FOLD_OVER, Folding, is_within
from agentsensors._runs.model import CompilerOutput, Requested, Run
from agentsensors._runs.unexplained import failure_lines_in

OTHER_OUTPUT = "Other output:\n"

_NOTES_LENGTH = 1400
_OTHER_LENGTH = 1200
_REQUESTED_LENGTH = 20_000
# The heading of a coverage report or a benchmark's result, from a tool that ran beside the tests.
_MEASUREMENTS = re.compile(r"Stmts ++(?:\||Miss)|Coverage summary|Lines ++Missed|time: ++\[|\(statements\)")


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
        whole.append(Requested(OTHER_OUTPUT + other))
    elif other.strip():
        rest = [OTHER_OUTPUT + excerpt(_folded(other, 0), _OTHER_LENGTH // 3 if brief else _OTHER_LENGTH)]
    shared = _sharing(brief, _NOTES_LENGTH - sum(map(len, rest)))
    return [*shared, *(Requested(excerpt(note, _REQUESTED_LENGTH)) for note in whole), *rest]


def _with_diagnostics_folded(text: str) -> str:
    if is_within(text, FOLD_OVER) or not has_diagnostics(text):
        return text
    diagnostics, rest = read_diagnostics(text)
    if not diagnostics:
        return text
    return min(text, f"{Folding(diagnostics).largest_that_fits(lambda _: True)}\n{rest}".rstrip(), key=len)


def _is_wanted(other: str) -> bool:
    """Whether other output is a linter's, a measurement, or the failure of a runner that has no reader."""
    return bool(has_diagnostics(other) or _MEASUREMENTS.search(other) or failure_lines_in(other))


def _sharing(notes: list[str], room: int) -> list[str]:
    """Short notes stay whole, and the long ones share what room is left."""
    most = max(room // 120, 1)
    shown, cut = notes[:most], len(notes) - most
    for rank, index in enumerate(sorted(range(len(shown)), key=lambda index: len(shown[index]))):
        share = room // (len(shown) - rank)
        shown[index] = excerpt(_folded(shown[index], share), share)
        room -= len(shown[index])
    return [*shown, f"[{cut} more notes cut]"] if cut > 0 else shown


def _folded(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    lines = without_debug_flood([line for line in text.split("\n") if line.strip()])
    return "\n".join(lines if has_diagnostics("\n".join(lines[:200])) else without_repeats(lines))
