"""Keeps the markers of a conversation's cuts out of the project's files, whichever middleware cut."""

from agentsensors._pipeline.exchange import Exchange
from agentsensors._pipeline.recent import Recent, pack, unpack
from agentsensors._pipeline.state import State
from agentsensors._protocol import ToolCall
from agentsensors._text.markers import added_markers, marker_refusal

_MOST_MARKERS = 4_000


def note_markers(state: State, call: ToolCall, exchange: Exchange) -> None:
    """Remember the markers that this call's result gained."""
    for record in exchange.records:
        if record.layer.cuts and record.received and record.returned and record.has_changed_text:
            is_file = bool(exchange.effects(call).reads) and not record.layer.parses
            found = added_markers(record.received.text, record.returned.text, is_file=is_file)
            if found := found[:_MOST_MARKERS]:
                entry = [exchange.handle_of(record.received), pack(found)]
                Recent(state, "markers", _MOST_MARKERS).add(entry, len(found))


def refusal(state: State, call: ToolCall, exchange: Exchange) -> str | None:
    """Why `call` must not run, if it would write one of those markers."""
    effects = exchange.effects(call)
    if effects.kind == "agent" or not (effects.writes or effects.opaque):
        return None
    entries = Recent(state, "markers", _MOST_MARKERS).items()
    return marker_refusal(
        call.args, {one: handle for _, (handle, packed) in entries for one in unpack(packed)}
    )
