"""What `TokenBudget(compact=True)` does to a result of any size."""

import attrs

from agentsensors import Context, ToolCall, ToolResult
from agentsensors._middleware.budget.sources import kind_of
from agentsensors._outputs.cutting.cut import LONGEST_STRUCTURED
from agentsensors._outputs.cutting.cutter import add_note
from agentsensors._outputs.cutting.progress import drop_progress
from agentsensors._outputs.cutting.searches import SearchCut

# Agents know a tool's plain output best, so it stays unless the saving is worth having.
_LEAST_SAVING = 200


def as_search(call: ToolCall, result: ToolResult, context: Context) -> str | None:
    """The text of a search or a listing with each path written once, or `None` for any other result."""
    effects, text = context.effects(call), result.text
    if kind_of(effects) != "lookup" or effects.kind == "bookkeeping" or len(text) > LONGEST_STRUCTURED:
        return None
    if not (search := SearchCut(text)).is_recognised:
        return None
    grouped = search.grouped()
    return grouped if len(text) - len(grouped) >= _LEAST_SAVING else text


def without_progress(call: ToolCall, result: ToolResult, context: Context) -> ToolResult:
    """A command's own output, less the middle frames of its progress meters."""
    is_raw_log = kind_of(context.effects(call)) == "log" and context.original(result) is result
    if not is_raw_log or len(result.text) > LONGEST_STRUCTURED:
        return result
    text = drop_progress(result.text)
    if len(result.text) - len(text) < _LEAST_SAVING or not (handle := context.store.save(result.text)):
        return result
    note = f'Progress updates cut. Read them with read_output("{handle}").'
    return attrs.evolve(result, text=add_note(text, "_progress", note, verbatim=False))
