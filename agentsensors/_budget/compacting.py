"""What `TokenBudget` does to a result before it measures it: tell its kind, and drop what says nothing."""

import attrs

from agentsensors._budget.cutting.cut import LONGEST_STRUCTURED, Source
from agentsensors._budget.cutting.diffs import DiffCut
from agentsensors._budget.cutting.numbering import without_padding
from agentsensors._budget.cutting.progress import drop_progress
from agentsensors._budget.cutting.searches import SearchCut
from agentsensors._budget.sources import ResultKind
from agentsensors._pipeline.context import Context
from agentsensors._protocol import ToolResult
from agentsensors._text.json_text import add_note

# Agents know a tool's plain output best, so it stays unless this many characters can go.
_LEAST_SAVING = 200
# A space of padding is worth more than most characters, as it is often a token by itself.
_LEAST_PADDING = 60


def kind_of(text: str, source: Source) -> ResultKind | None:
    """Which of the kinds in `per_kind` a result is, if any."""
    if source.kind == "file":
        return "file"
    if len(text) > LONGEST_STRUCTURED:
        return None
    if DiffCut(text).is_recognised:
        return "diff"
    return "search" if source.kind == "lookup" and SearchCut(text).is_recognised else None


def tightened(text: str, kind: ResultKind | None) -> str:
    """The same lines in fewer tokens: a search with each path written once, a file without padding."""
    if len(text) > LONGEST_STRUCTURED or kind not in ("search", "file"):
        return text
    if kind == "search":
        short, least = SearchCut(text).grouped(), _LEAST_SAVING
    else:
        short, least = without_padding(text), _LEAST_PADDING
    return short if len(text) - len(short) >= least else text


def without_progress(result: ToolResult, context: Context) -> ToolResult:
    """A command's own output, less the middle frames of its progress meters."""
    if len(result.text) > LONGEST_STRUCTURED or context.original(result) is not result:
        return result
    text = drop_progress(result.text)
    if len(result.text) - len(text) < _LEAST_SAVING or not (handle := context.store.save(result.text)):
        return result
    note = f'Progress updates cut. Read them with read_output("{handle}").'
    return attrs.evolve(result, text=add_note(text, "_progress", note, verbatim=False))
