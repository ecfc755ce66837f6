"""What a report says about a run as a whole, and about the commands around it."""

import re

from agentsensors._runs.excerpts import excerpt, has_diagnostics, without_debug_flood, without_repeats
from agentsensors._runs.model import Run

OTHER_OUTPUT = "Other output:\n"

_NOTES_LENGTH = 1400
_OTHER_LENGTH = 1200
_WANTED_OTHER_LENGTH = 20_000
_WRAPPER_CHATTER = (
    r"(?m)^(?:> \S+@\S+ \S+.*+\n> .*+|yarn run v.*+|Done in [\d.]+m?s.*+|g?make"
    r"(?:\[\d+\])?: \w+ing directory.*+"
    r"|\S+: (?:install_\w+|_optional_hooks|get_requires_\w+|build_\w+|freeze)>.*+|\S+: exit \d+ \(.*+"
    r"|\S+: (?:OK ✔|FAIL ✖) in .*+|  congratulations :\).*+"
    r"|(?:Requirement already satisfied:|Collecting|  Downloading|  Using cached|go: downloading) .*+"
    r"| ++(?:Compiling|Downloading|Downloaded|Updating|Locking|Finished|Blocking|Fresh) .*+"
    r"|\S*/site-packages/\S+ \w*Warning: (?:.*+\n){1,4}?  warnings\.warn\(.*+|bringing up nodes\.\.\."
    r")(?:\n|\Z)"
)


def run_notes(run: Run, *, keep_other_output: bool = False) -> list[str]:
    """The run's notes, shortened to share a fixed length, then what other commands printed.

    Args:
        run: The run.
        keep_other_output: Whether other commands are known to have run, so that their output is wanted.
    """
    other = re.sub(_WRAPPER_CHATTER, "", run.other_output).strip("\n") if run.other_output else ""
    room = _NOTES_LENGTH
    if other.strip() and (keep_other_output or has_diagnostics(other)):
        other = excerpt(other, _WANTED_OTHER_LENGTH)
    elif other.strip():
        other = excerpt(_folded(other, 0), _OTHER_LENGTH if not run.notes else _OTHER_LENGTH // 3)
        room -= len(other)
    notes = _sharing(list(run.notes), room)
    return [*notes, OTHER_OUTPUT + other] if other.strip() else notes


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
