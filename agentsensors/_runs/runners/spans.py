"""Finds each run of a runner whose output has a recognisable first line and a closing summary."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

import attrs

from agentsensors._runs.model import Failure, Run
from agentsensors._runs.outcomes import combine, crashed

ReadOne: TypeAlias = Callable[[str, re.Match[str] | None], Run]
"""Reads one run from its text up to its summary, and that summary, which is `None` if the log has none."""


def read_each(
    text: str,
    start: re.Pattern[str],
    summary: re.Pattern[str],
    read_one: ReadOne,
    *,
    banner: re.Pattern[str] | None = None,
    part: re.Pattern[str] | None = None,
) -> Run | None:
    """All the runs in `text` as one, with the text between them as its other output.

    Args:
        text: The output.
        start: Finds a line of a run. The first after a summary starts the next run.
        summary: Finds the end of a run.
        read_one: Reads each.
        banner: Finds a line that each run prints once, so that a second shows that the first crashed.
        part: Given if one command prints several, as `go test` does for its packages. Finds each one's name.
    """
    runs, around, position, is_cut = [], [], 0, False
    for closing in [*summary.finditer(text), None]:
        end = closing.start() if closing else len(text)
        opening = start.search(text, position, end)
        begin = opening.start() if opening else end
        around.append(text[position:begin])
        for restart in list(banner.finditer(text, begin, end))[1:] if banner else ():
            runs.append(read_one(text[begin : restart.start()], None))
            begin = restart.start()
        if opening or closing:
            runs.append(read_one(text[begin:end], closing))
            is_cut = closing is None
        position = closing.end() if closing else end
    if not runs:
        return None
    run = combine(runs, around)
    if part is None:
        return run
    if is_cut:
        run = attrs.evolve(run, verdict="incomplete")
    # A command reports each of its parts once, so one that comes again shows another run.
    return attrs.evolve(run, runs=max(Counter(part.findall(text)).values(), default=1))


def with_refusal(
    runner: str, refusal: re.Pattern[str], run: Run | None, text: str, read: Callable[[str, str], Failure]
) -> Run | None:
    """`run`, which was read from `text`, and an error if `refusal` finds why the runner would not start."""
    rest = f"\n{run.other_output}" if run else text
    found = refusal.search(rest)
    if found is None:
        return run
    refused = crashed(runner, read(found[1], ""))
    return combine([run, refused] if run else [refused], [rest[: found.start()], rest[found.end() :]])


def blocks(text: str, heading: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
    """Each heading, with the text from it to the next."""
    headings = list(heading.finditer(text))
    ends = [found.start() for found in headings[1:]]
    for found, end in zip(headings, [*ends, len(text)], strict=False):
        yield found, text[found.end() : end]
