"""Accounts for the tokens that came into a conversation's pipeline and went out to the model."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import attrs

from agentsensors._pipeline.chain import LayerRecord
from agentsensors._pipeline.read_output import READ_OUTPUT
from agentsensors._protocol import ToolCall, ToolResult, logger
from agentsensors._text.estimate import estimate_tokens
from agentsensors._text.fitting import Count, tokens_by

# Counting a huge log in full would take longer than filtering it, so even samples stand for it.
_SAMPLES = 64
_SAMPLE_LENGTH = 1024
_REASON_LENGTH = 300


@attrs.frozen(kw_only=True)
class Tally:
    """The totals for one tool or one middleware."""

    calls: int = 0
    refused: int = 0
    tokens_in: int = 0
    tokens_out: int = 0


_COLUMNS = tuple(attrs.fields_dict(Tally))
_UNTOUCHED_COLUMNS = {"calls": ("calls",), "tokens": ("tokens_in", "tokens_out")}
_ADDED, _READ_BACK = "added", "read_back"


@attrs.frozen(kw_only=True)
class Ledger:
    """A conversation's totals. `str(ledger)` is a table, and `attrs.asdict(ledger)` is JSON data.

    Attributes:
        tools: By tool: the tokens that it returned, and the tokens that the model got.
        middleware: By middleware: the tokens that it received from further in, and passed outward.
        saved: By middleware: the tokens that it took out of results.
        cost: By middleware: the tokens of its refusals and notes, and of reading back what it cut.
    """

    tools: Mapping[str, Tally]
    middleware: Mapping[str, Tally]
    saved: Mapping[str, int] = attrs.Factory(dict)
    cost: Mapping[str, int] = attrs.Factory(dict)

    @property
    def total(self) -> Tally:
        """All tools together."""
        rows = self.tools.values()
        return Tally(**{column: sum(getattr(row, column) for row in rows) for column in _COLUMNS})

    def __str__(self) -> str:
        headings = ("calls", "refused", "tokens in", "tokens out")
        rows: list[tuple[Any, ...]] = [("tool", *headings)]
        rows += [(name, *attrs.astuple(row)) for name, row in [*self.tools.items(), ("total", self.total)]]
        accounts = {"saved": self.saved, "cost": self.cost}
        if not any(amount for account in accounts.values() for amount in account.values()):
            accounts = {}
        rows.append(("middleware", *headings, *accounts))
        rows += [
            (name, *attrs.astuple(row), *(account.get(name, 0) for account in accounts.values()))
            for name, row in self.middleware.items()
        ]
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            name.ljust(width) + "".join(f"{cell:>12{',' if isinstance(cell, int) else ''}}" for cell in cells)
            for name, *cells in rows
        )


def read_ledger(counters: Mapping[str, int]) -> Ledger:
    """The ledger that `counters` hold. Those that a later release added are passed over."""
    tables: dict[str, defaultdict[str, Counter[str]]] = {
        table: defaultdict(Counter) for table in ("tools", "middleware")
    }
    for counter, total in counters.items():
        for table, column, name in _cells(counter):
            if table in tables and column in (*_COLUMNS, _ADDED, _READ_BACK):
                tables[table][name][column] += total
    tools, middleware = (dict(sorted(rows.items())) for rows in tables.values())
    # Release 0.1.0 did not count additions apart, so they are at least the growth from in to out.
    added = {name: max(row[_ADDED], row["tokens_out"] - row["tokens_in"]) for name, row in middleware.items()}
    return Ledger(
        tools={name: _tally(row) for name, row in tools.items()},
        middleware={name: _tally(row) for name, row in middleware.items()},
        saved={name: row["tokens_in"] - row["tokens_out"] + added[name] for name, row in middleware.items()},
        cost={name: added[name] + row[_READ_BACK] for name, row in middleware.items()},
    )


def entries(
    call: ToolCall, records: Sequence[LayerRecord], delivered: ToolResult, count: Count, cutter: str | None
) -> list[tuple[str, int]]:
    """The amounts that one call adds to the ledger's counters. Each decision is logged.

    Args:
        call: The model's call.
        records: What each middleware did, the outermost first.
        delivered: The result that the model got.
        count: The token counter.
        cutter: If the call reads back a cut, the name of the middleware that made it.
    """
    tool = call.name
    to_model = _measure(delivered.text, count)
    logger.debug("%s: %d tokens to the model", tool, to_model)
    if not cutter and all(one.received is delivered and one.returned is delivered for one in records):
        # Most results pass untouched, and count once, under their tool and every middleware.
        route = _route(tool, *[record.layer.name for record in records])
        return [(f"untouched:calls:{route}", 1), (f"untouched:tokens:{route}", to_model)]
    measured = {delivered.text: to_model}

    def tokens(result: ToolResult | None) -> int:
        if result is None:
            return 0
        if tool == READ_OUTPUT:  # what a limit leaves off a page is on the next, so it is no saving
            return to_model
        if result.text not in measured:
            measured[result.text] = _measure(result.text, count)
        return measured[result.text]

    amounts: list[tuple[str, int]] = []
    tokens_in = to_model
    for record in records:
        name = record.layer.name
        tokens_out, tokens_in = tokens(record.returned), tokens(record.received)
        amounts += _row("middleware", name, 1, int(record.has_refused), tokens_in, tokens_out)
        if tokens_out > tokens_in:
            amounts.append((f"middleware:{_ADDED}:{name}", tokens_out - tokens_in))
        if record.returned and record.returned is not record.received:
            _log_decision(call, record, record.returned, f"{tokens_in} tokens in, {tokens_out} out")
    if cutter:
        amounts.append((f"middleware:{_READ_BACK}:{cutter}", to_model))
    was_refused = any(record.has_refused for record in records)
    return amounts + _row("tools", tool, 1, int(was_refused), tokens_in, to_model)


@lru_cache(maxsize=256)
def _route(*names: str) -> str:
    return json.dumps(names)


def _log_decision(call: ToolCall, record: LayerRecord, returned: ToolResult, sizes: str) -> None:
    if record.passed_inward:
        decision, reason = "changed the result of", sizes
    elif returned.is_error:
        decision, reason = "refused", returned.text.partition("\n")[0][:_REASON_LENGTH]
    else:
        decision, reason = "answered", sizes
    name = record.layer.name
    fields = {"middleware": name, "tool": call.name, "call_id": call.id, "reason": reason}
    label = f"{call.name} ({call.id})" if call.id else call.name
    logger.info("%s %s %s: %s", name, decision, label, reason, extra=fields)


def _row(table: str, name: str, *cells: int) -> list[tuple[str, int]]:
    return [(f"{table}:{column}:{name}", cell) for column, cell in zip(_COLUMNS, cells, strict=True) if cell]


def _tally(row: Mapping[str, int]) -> Tally:
    return Tally(**{column: row[column] for column in _COLUMNS})


def _cells(counter: str) -> Iterator[tuple[str, str, str]]:
    """The table, column and row of each cell to which a counter adds."""
    match counter.split(":", 2):
        case ["untouched", unit, route]:
            with suppress(ValueError, TypeError):  # a damaged name counts nowhere
                tool, *names = map(str, json.loads(route))
                for column in _UNTOUCHED_COLUMNS.get(unit, ()):
                    yield "tools", column, tool
                    yield from (("middleware", column, name) for name in names)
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
