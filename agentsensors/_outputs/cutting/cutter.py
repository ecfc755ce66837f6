"""Chooses how a text is cut, and words the marker that says so."""

import json
from collections.abc import Callable
from functools import cached_property, partial

from agentsensors._outputs.characters import count_lines, range_end
from agentsensors._outputs.cutting.data import DataCut, parse
from agentsensors._outputs.cutting.logs import LogCut
from agentsensors._outputs.fitting import Fits, largest_that_fits
from agentsensors._outputs.read_output import READ_OUTPUT

_MOST_CHARACTERS_PER_TOKEN = 12
_SIZES_TRIED = 256


class Cutter:
    """Cuts one text, which it reads only once however often it is asked.

    Args:
        text: The whole text.
        handle: Where `read_output` finds it, or `None` if it could not be stored.
        limit: The most tokens that a cut will be given.
        is_file: The text is, or wraps, the contents of a file, so what is kept of it must be verbatim.
        is_wrapped: It is JSON around the file's contents, rather than the file itself.
    """

    def __init__(self, text: str, handle: str | None, limit: int, *, is_file: bool, is_wrapped: bool) -> None:
        self._text = text
        self._handle = handle
        self._most = min(limit * _MOST_CHARACTERS_PER_TOKEN, 2 * len(text))
        self._is_file = is_file
        self._is_wrapped = is_wrapped

    def cut(self, fits: Fits) -> str | None:
        """The fullest cut that fits, its marker included, or `None` if none does."""
        return largest_that_fits(self._render, range(1, self._most + 1, self._most // _SIZES_TRIED + 1), fits)

    def stubs(self) -> list[str]:
        """Ever shorter markers, for a limit that leaves room for no text."""
        stubs = ["[cut]", "…"]
        if self._handle:
            stubs[:0] = [f'[Cut. See {READ_OUTPUT}("{self._handle}")]', f"[{READ_OUTPUT} {self._handle}]"]
        return [*map(json.dumps, stubs[:-1]), "[]"] if self._data is not None else stubs

    @cached_property
    def _data(self) -> object:
        return parse(self._text) if self._is_wrapped or not self._is_file else None

    @cached_property
    def _render(self) -> Callable[[int], str]:
        if self._data is not None:
            return partial(self._json, DataCut(self._data, self._most, verbatim=self._is_file))
        if self._is_file:
            return partial(self._file, count_lines(self._text))
        return partial(self._log, LogCut(self._text, self._most))

    def _json(self, data: DataCut, size: int) -> str:
        body, kept = data.render(size)
        return _inside_json(body, "_cut", self._marker(kept))

    def _log(self, log: LogCut, size: int) -> str:
        body, kept = log.render(size)
        return f"{body}\n[{self._marker(kept)}]"

    def _file(self, lines: int, size: int) -> str:
        end = range_end(self._text, 0, min(size, len(self._text) - 1))
        shown = self._text[:end]
        if shown.endswith("\n"):
            count = shown.count("\n")
            extent, onward = f"{count:,} of {lines:,} lines", f"start_line={count + 1}"
        else:
            extent, onward = f"{end:,} of {len(self._text):,} characters", f"offset={end}"
            shown += "\n"
        step = (
            f'Go on with {READ_OUTPUT}("{self._handle}", {onward})' if self._handle else "Read a later range"
        )
        return f"{shown}[First {extent} shown. The file is intact. {step}.]"

    def _marker(self, kept: int) -> str:
        marker = f"{max(len(self._text) - kept, 0):,} of {len(self._text):,} characters cut."
        marker += " The file is intact." if self._is_file else ""
        return f'{marker} Read them with {READ_OUTPUT}("{self._handle}").' if self._handle else marker


def add_note(text: str, key: str, note: str, *, verbatim: bool) -> str:
    """`text` with a last line in brackets. JSON takes the note inside, unless it must stay `verbatim`."""
    if not verbatim and parse(text) is not None:
        return _inside_json(text, key, note)
    return f"{text}[{note}]" if text.endswith("\n") or not text else f"{text}\n[{note}]"


def _inside_json(text: str, key: str, note: str) -> str:
    """The note as an object's last field, an array's last item or a string's last line."""
    text = text.rstrip()
    body, closer = text[:-1], text[-1]
    if closer == '"':
        return body + json.dumps(f"\n[{note}]")[1:]
    comma = "" if body.rstrip()[-1] in "{[" else ","
    entry = f'"{key}":{json.dumps(note)}' if closer == "}" else json.dumps(f"[{note}]")
    return f"{body.rstrip()}{comma}{entry}{closer}"
