"""Chooses how a text is cut, and words the marker that says so."""

import json
from functools import cached_property, partial

from agentsensors._budget.cutting.blocks import language_of
from agentsensors._budget.cutting.cut import LONGEST_STRUCTURED, Cut, Source, StartCut
from agentsensors._budget.cutting.data import DataCut
from agentsensors._budget.cutting.diffs import DiffCut
from agentsensors._budget.cutting.focus import Focus
from agentsensors._budget.cutting.logs import LogCut
from agentsensors._budget.cutting.numbering import without_padding
from agentsensors._budget.cutting.outlines import OutlineCut
from agentsensors._budget.cutting.searches import SearchCut
from agentsensors._pipeline.read_output import READ_OUTPUT
from agentsensors._text.characters import count_lines, range_end
from agentsensors._text.fitting import Fits, largest_that_fits
from agentsensors._text.json_text import add_to_json, parse_json

# Runs of spaces and rules of dashes take the fewest tokens, and even they seldom take fewer than this.
_MOST_CHARACTERS_PER_TOKEN = 12
_SIZES_TRIED = 256


class Cutter:
    """Cuts one text, which it reads only once however often it is asked.

    Args:
        text: The whole text.
        source: Where it comes from.
        limit: The most tokens that a cut will be given.
        focus: What the conversation has pointed to, which an outline keeps.
        compact: Whether an outline drops the padding of line numbers.
    """

    def __init__(self, text: str, source: Source, limit: int, *, focus: Focus, compact: bool) -> None:
        self._text = text
        self._source = source
        self._focus = focus
        self._compact = compact
        self._most = min(limit * _MOST_CHARACTERS_PER_TOKEN, 2 * len(text))

    def cut(self, handle: str | None, fits: Fits) -> str | None:
        """The fullest cut that fits, its marker included, or `None` if none does.

        `handle` is where `read_output` finds the whole text, or `None` if it could not be stored.
        """
        if isinstance(self._cut, SearchCut) and fits(grouped := self._cut.grouped()):
            return grouped
        sizes = range(1, self._most + 1, self._most // _SIZES_TRIED + 1)
        return largest_that_fits(partial(self._render, handle), sizes, fits)

    def stubs(self, handle: str | None) -> list[str]:
        """Ever shorter markers, for a limit that leaves room for no text."""
        stubs = ["[withheld]", "[cut]", "…"]
        if handle:
            stubs[:0] = [f'[Output withheld. See {READ_OUTPUT}("{handle}")]', f"[{READ_OUTPUT} {handle}]"]
        return [*map(json.dumps, stubs[:-1]), "[]"] if isinstance(self._cut, DataCut) else stubs

    @cached_property
    def _cut(self) -> Cut:
        data = None if self._source.is_verbatim else parse_json(self._text)
        if data is None:
            return self._cut_of(self._text)
        return DataCut(data, self._most, self._cut_of, keeps_order=self._source.kind == "file")

    def _cut_of(self, text: str) -> Cut:
        """The cut for the whole result, or for a long string in its JSON."""
        source, is_small = self._source, len(text) <= LONGEST_STRUCTURED
        if source.kind == "file":
            language, *others = {language_of(path) for path in source.paths} or {None}
            if is_small and language and not others:
                lines = without_padding(text) if self._compact else text
                outline = OutlineCut(lines, source.paths[0], language, self._focus)
                if outline.is_recognised:
                    return outline
            return StartCut(text)
        if is_small and (diff := DiffCut(text)).is_recognised:
            return diff
        if is_small and source.kind == "lookup" and (search := SearchCut(text)).is_recognised:
            return search
        return LogCut(text, self._most)

    def _render(self, handle: str | None, size: int) -> str:
        if isinstance(self._cut, StartCut):
            return self._start_of_file(handle, size)
        body, kept = self._cut.render(size)
        marker = f"{max(len(self._text) - kept, 0):,} of {len(self._text):,} characters cut."
        if self._source.kind == "file":
            marker += " The file is intact."
        if isinstance(self._cut, OutlineCut):
            marker = f"Outline: {marker}"
            if not self._cut.is_numbered:
                marker += " Line 1 is the first that the tool gave."
            if handle:
                marker += f' Read any with {READ_OUTPUT}("{handle}") and their start_line and end_line.'
        elif handle:
            marker += f' Read them with {READ_OUTPUT}("{handle}").'
        return add_to_json(body, "_cut", marker) if isinstance(self._cut, DataCut) else f"{body}\n[{marker}]"

    def _start_of_file(self, handle: str | None, size: int) -> str:
        end = range_end(self._text, 0, min(size, len(self._text) - 1))
        shown = self._text[:end]
        if shown.endswith("\n"):
            count = shown.count("\n")
            extent, onward = f"{count:,} of {self._line_count:,} lines", f"start_line={count + 1}"
        else:
            extent, onward = f"{end:,} of {len(self._text):,} characters", f"offset={end}"
            shown += "\n"
        step = f'Go on with {READ_OUTPUT}("{handle}", {onward})' if handle else "Read a later range"
        return f"{shown}[First {extent} shown. The file is intact. {step}.]"

    @cached_property
    def _line_count(self) -> int:
        return count_lines(self._text)
