"""Finds each run of a runner whose output has a recognisable first line and a closing summary."""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from agentsensors._runs.model import Run
from agentsensors._runs.outcomes import combine

ReadOne: TypeAlias = Callable[[str, re.Match[str] | None], Run]
"""Reads one run from its text up to its summary, and that summary, which is `None` if the log has none."""


def read_each(text: str, start: re.Pattern[str], summary: re.Pattern[str], read_one: ReadOne) -> Run | None:
    """All the runs in `text` as one, with the text between them as its other output."""
    runs, around, position = [], [], 0
    for closing in [*summary.finditer(text), None]:
        end = closing.start() if closing else len(text)
        opening = start.search(text, position, end)
        begin = opening.start() if opening else end
        around.append(text[position:begin])
        if opening or closing:
            runs.append(read_one(text[begin:end], closing))
        position = closing.end() if closing else end
    return combine(runs, around) if runs else None


def blocks(text: str, heading: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
    """Each heading, with the text from it to the next."""
    headings = list(heading.finditer(text))
    ends = [found.start() for found in headings[1:]]
    for found, end in zip(headings, [*ends, len(text)], strict=False):
        yield found, text[found.end() : end]
