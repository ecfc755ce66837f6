"""Keeps the markers of a conversation's cuts, such as `[lines 4-90 cut]`, out of the project's files.

A marker is remembered by its fingerprint, which is short and gives no text away.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from zlib import crc32

from agentsensors._pipeline.exchange import Exchange
from agentsensors._pipeline.recent import Recent, pack, unpack
from agentsensors._pipeline.state import State
from agentsensors._protocol import ToolCall

_MOST_MARKERS = 4_000
# A patch's line that takes a marker out of a file does not count.
_BRACKETED = re.compile(r"\[(?<!^-\[)[^][\n]{6,300}\]", re.MULTILINE)
_OUR_WORDS = re.compile(r" cut\b| shown\b|read_output|lines like this|times in a row")
_OLD_TEXT = re.compile(r"(?:old|search|find)_?(?:text|str|string|content)?", re.IGNORECASE)
# Shorter lines, such as `...`, are too common in code to be told from a marker.
_MARKER_LENGTHS = range(8, 300)
_LONGEST_SEARCHED = 4_000_000


def note_markers(state: State, call: ToolCall, exchange: Exchange) -> None:
    """Remember the markers that this call's result gained."""
    for record in exchange.records:
        if record.layer.cuts and record.received and record.returned and record.has_changed_text:
            is_file = not record.layer.parses
            with suppress(Exception):  # a faulty rule, which the middleware that cut has logged
                is_file = is_file and bool(exchange.effects(call).reads)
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


def added_markers(original: str, shown: str, *, is_file: bool) -> list[int]:
    """The fingerprints of the markers in `shown`, which is a short form of `original`.

    Args:
        original: The whole text. What it holds itself is no marker.
        shown: What the model gets.
        is_file: Whether it is a file's text. Any line that was added is then a marker, in whatever words.
    """
    found = [span for span in _BRACKETED.findall(shown) if _OUR_WORDS.search(span)]
    searched = original[:_LONGEST_SEARCHED]
    if is_file:
        found += sorted({*_lines(shown)} - {*_lines(searched)})
    return [_fingerprint(one) for one in dict.fromkeys(found) if one not in searched]


def marker_refusal(arguments: Mapping[str, object], handles: Mapping[int, str | None]) -> str | None:
    """Why a write with these arguments must not run, or `None` if its new text holds no marker.

    Args:
        arguments: The call's arguments.
        handles: For the fingerprint of each marker of the conversation, the handle of the whole text.
    """
    for text in _new_texts(arguments):
        for candidate in (*_BRACKETED.findall(text), *_lines(text)):
            if (fingerprint := _fingerprint(candidate)) in handles:
                way = "by reading that range again"
                if handle := handles[fingerprint]:
                    way = f'with read_output("{handle}")'
                return (
                    f"Refused, and nothing was written: the new text holds `{candidate}`. That is a marker "
                    "for text that you were not shown, so writing it would lose that text. "
                    f"Edit only the lines that change, or get the missing lines {way}."
                )
    return None


def _lines(text: str) -> list[str]:
    """Each line that could be a marker, without the `+` of a patch."""
    lines = (line.removeprefix("+").strip() for line in text.split("\n"))
    return [line for line in lines if len(line) in _MARKER_LENGTHS]


def _new_texts(value: object) -> Iterator[str]:
    """The strings in a call's arguments, but for the text that an edit replaces."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _new_texts([item for key, item in value.items() if not _OLD_TEXT.fullmatch(str(key))])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _new_texts(item)


def _fingerprint(text: str) -> int:
    return crc32(text.encode("utf-8", "surrogatepass"))
