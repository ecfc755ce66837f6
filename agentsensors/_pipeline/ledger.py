"""Accounts for the tokens that came into a conversation's pipeline and went out to the model."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import attrs

from agentsensors._core.calls import ToolResult
from agentsensors._core.chain import LayerRecord
from agentsensors._outputs.estimate import estimate_tokens
from agentsensors._outputs.meter import Count, tokens_by
from agentsensors._outputs.read_output import READ_OUTPUT

logger = logging.getLogger("agentsensors")

# Counting a huge log in full would take longer than filtering it, so even samples stand for it.
_SAMPLES = 64
_SAMPLE_LENGTH = 1024


@attrs.frozen(kw_only=True)
class Tally:
    """The totals for one tool or one middleware."""

    calls: int = 0
    refused: int = 0
    tokens_in: int = 0
    tokens_out: int = 0


@attrs.frozen(kw_only=True)
class Ledger:
    """A conversation's totals. `str(ledger)` is a table, and `attrs.asdict(ledger)` is JSON data.

    Attributes:
        tools: By tool: the tokens that it returned, and the tokens that the model got.
        middleware: By middleware: the tokens that it received from further in, and passed outward.
    """

    tools: Mapping[str, Tally]
    middleware: Mapping[str, Tally]

    @property
    def total(self) -> Tally:
        """All tools together."""
        rows = [attrs.asdict(tally) for tally in self.tools.values()]
        return Tally(**{column: sum(row[column] for row in rows) for column in attrs.fields_dict(Tally)})

    def __str__(self) -> str:
        sections = {
            "tool": [*self.tools.items(), ("total", self.total)],
            "middleware": [*self.middleware.items()],
        }
        width = max(len(name) for name in [*sections, *self.tools, *self.middleware])
        lines = []
        for title, rows in sections.items():
            lines.append(f"{title:<{width}}{'calls':>12}{'refused':>12}{'tokens in':>12}{'tokens out':>12}")
            lines += [
                f"{name:<{width}}" + "".join(f"{n:>12,}" for n in attrs.astuple(row)) for name, row in rows
            ]
        return "\n".join(lines)


def read_ledger(counters: Mapping[str, int]) -> Ledger:
    """The ledger that `counters` hold. Those that a later release added are passed over."""
    tables: dict[str, dict[str, Counter[str]]] = {"tools": {}, "middleware": {}}
    for counter, total in counters.items():
        for table, column, name in _cells(counter):
            if table in tables and column in attrs.fields_dict(Tally):
                tables[table].setdefault(name, Counter())[column] += total
    return Ledger(
        **{table: {name: Tally(**rows[name]) for name in sorted(rows)} for table, rows in tables.items()}
    )


def entries(
    tool: str, passages: Sequence[LayerRecord], delivered: ToolResult, count: Count
) -> list[tuple[str, int]]:
    """The amounts that one call adds to the ledger's counters. Each decision is logged."""
    route = [tool]
    for passage in passages:
        if not (passage.received is passage.returned is delivered):
            return _itemised(tool, passages, delivered, count)
        route.append(passage.name)
    tokens = _measure(delivered.text, count)
    logger.debug("%s: %d tokens in, %d out", tool, tokens, tokens)
    calls, sizes = _route_counters(*route)
    return [(calls, 1), (sizes, tokens)]


def _itemised(
    tool: str, passages: Sequence[LayerRecord], delivered: ToolResult, count: Count
) -> list[tuple[str, int]]:
    last_text, last_tokens = "", 0

    def tokens(result: ToolResult | None) -> int:
        nonlocal last_text, last_tokens
        # What a limit leaves off a page is on the next page, so it is no saving.
        text = (delivered if tool == READ_OUTPUT else result).text if result else ""
        if text is not last_text:
            last_text, last_tokens = text, _measure(text, count)
        return last_tokens

    amounts: list[tuple[str, int]] = []
    tokens_in = to_model = tokens(delivered)
    any_refused = False
    for passage in passages:
        tokens_out, tokens_in = tokens(passage.returned), tokens(passage.received)
        refused = not passage.passed_inward and passage.returned is not None and passage.returned.is_error
        any_refused |= refused
        amounts += zip(
            _counters("middleware", passage.name), (1, refused, tokens_in, tokens_out), strict=True
        )
        if refused:
            logger.info("%s refused %s", passage.name, tool)
        elif passage.returned is not passage.received:
            verb = "changed the result of" if passage.passed_inward else "answered"
            logger.info("%s %s %s: %d tokens in, %d out", passage.name, verb, tool, tokens_in, tokens_out)
    amounts += zip(_counters("tools", tool), (1, any_refused, tokens_in, to_model), strict=True)
    logger.debug("%s: %d tokens in, %d out", tool, tokens_in, to_model)
    return amounts


@lru_cache(maxsize=256)
def _counters(table: str, name: str) -> tuple[str, ...]:
    return tuple(f"{table}:{column}:{name}" for column in attrs.fields_dict(Tally))


@lru_cache(maxsize=256)
def _route_counters(*route: str) -> tuple[str, str]:
    """A result that nothing touched is counted once, under its tool and all the middleware that it passed."""
    return f"untouched:calls:{json.dumps(route)}", f"untouched:tokens:{json.dumps(route)}"


def _cells(counter: str) -> Iterator[tuple[str, str, str]]:
    """The table, column and row of each cell to which a counter adds."""
    match counter.split(":", 2):
        case ["untouched", unit, route]:
            columns = ("tokens_in", "tokens_out") if unit == "tokens" else (unit,)
            with suppress(ValueError, TypeError):  # a damaged name counts nowhere
                for position, name in enumerate(json.loads(route)):
                    yield from (("middleware" if position else "tools", one, str(name)) for one in columns)
        case [table, column, name]:
            yield table, column, name


def _measure(text: str, count: Count) -> int:
    sample = text
    if len(text) > _SAMPLES * _SAMPLE_LENGTH:
        starts = range(0, len(text), len(text) // _SAMPLES)
        sample = "".join(text[start : start + _SAMPLE_LENGTH] for start in starts)
    try:
        tokens = tokens_by(count, sample)
    except Exception:  # bookkeeping must not cost the model its result
        tokens = estimate_tokens(sample)
    return tokens * len(text) // len(sample) if sample else 0
