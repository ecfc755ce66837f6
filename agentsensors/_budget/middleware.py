"""A hard allowance for tool results."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import ClassVar, Literal

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._protocol import Flow, Halt, ToolCall, ToolResult
from agentsensors._text.characters import encodable
from agentsensors._text.estimate import estimate_tokens, is_surely_within
from agentsensors._text.fitting import Count, Meter

_KINDS = ("range", "file", "diff", "search")
# Counting less than this takes less time than handing it to a thread.
_QUICK_LENGTH = 16_000
# Compacting a smaller result saves little.
SMALL_TOKENS = 1_000
# Counters, so that what parallel calls spend from one checkpoint adds up.
SPENT, SPENT_ON_PAGES = "spent", "spent_on_pages"


class BudgetExhausted(Halt):
    """A `TokenBudget` with `on_exhausted="raise"` has no room for a result. The tool has already run.

    Attributes:
        call: The call.
        result: Its whole result.
    """

    def __init__(self, call: ToolCall, result: ToolResult) -> None:
        super().__init__(call, result)
        self.call = call
        self.result = result

    def __str__(self) -> str:
        return f"The token budget has no room for the result of {self.call.name}. Reset it, or raise total=."


def _check_tokens(name: str, value: object) -> None:
    if type(value) is bool or not isinstance(value, int):
        raise TypeError(f"{name} must be a whole number of tokens, not {value!r}.")
    if value < 1:
        raise ValueError(f"{name} must be at least 1 token, not {value}.")


def _read_only(limits: Mapping[str, int]) -> Mapping[str, int]:
    return MappingProxyType(dict(limits))


@attrs.frozen(kw_only=True, eq=False)
class TokenBudget:
    """Caps each tool result, and all of a conversation's together. What is cut stays in the store.

    Attributes:
        per_result: The most tokens in one result, its marker included.
        per_tool: Other limits for one result, by tool name.
        per_kind: Other limits for a result that is a `"range"` of lines that the agent named, a `"file"`, a
            `"diff"` or a `"search"`, whichever tool gave it. A listing counts as a search. `per_tool` comes
            first, and then the kinds in this order.
        compact: Whether a whole source file of over 1,000 tokens loses the padding of the line numbers that
            its tool added, even within the limit.
        total: The most tokens in all of a conversation's results.
        reserve: The share of `total` that only `read_output` may spend.
        warn_below: The share of `total` that is left when results start to carry a warning.
        on_exhausted: Whether a result for which `total` has no room becomes a short notice, or raises
            `BudgetExhausted`.
        count: A tokenizer: a function from a text to its tokens, or to their number.
        name: The key of its state and of its row in the ledger.
    """

    per_result: int = 4_000
    per_tool: Mapping[str, int] = attrs.field(factory=dict, converter=_read_only)
    per_kind: Mapping[str, int] = attrs.field(factory=dict, converter=_read_only)
    compact: bool = False
    total: int | None = None
    reserve: float = 0.1
    warn_below: float = 0.2
    on_exhausted: Literal["notice", "raise"] = "notice"
    count: Count = estimate_tokens
    name: str = "TokenBudget"

    cuts: ClassVar[bool] = True
    intercepts: ClassVar[frozenset[str]] = frozenset()
    on_fault: ClassVar[str] = "refuse"

    def __attrs_post_init__(self) -> None:
        _check_tokens("per_result", self.per_result)
        for option, limits in (("per_tool", self.per_tool), ("per_kind", self.per_kind)):
            for key, limit in limits.items():
                _check_tokens(f"{option}[{key!r}]", limit)
        if others := self.per_kind.keys() - _KINDS:
            raise ValueError(f"per_kind takes 'range', 'file', 'diff' and 'search', not {others.pop()!r}.")
        if self.total is not None:
            _check_tokens("total", self.total)
        for name, share in (("reserve", self.reserve), ("warn_below", self.warn_below)):
            if not (isinstance(share, int | float) and 0 <= share < 1):
                raise ValueError(f"{name} must be a share of total, from 0 to below 1, not {share!r}.")
        if self.on_exhausted not in ("notice", "raise"):
            raise ValueError(f"on_exhausted must be 'notice' or 'raise', not {self.on_exhausted!r}.")
        if not callable(self.count):
            raise TypeError(
                f"count must be a function of a text, such as encoding.encode, not {self.count!r}."
            )

    def __call__(self, call: ToolCall, context: Context) -> Flow:
        result: ToolResult = yield call
        # What is within the lowest limit needs no look at its kind.
        limit = self.per_tool.get(call.name) or min([self.per_result, *self.per_kind.values()])
        if self.compact:
            limit = min(limit, SMALL_TOKENS)
        text = result.text
        is_quick = self.count is estimate_tokens and self.total is None and len(text) <= _QUICK_LENGTH
        if not (is_quick and (is_surely_within(text, limit) or estimate_tokens(text) <= limit)):
            from agentsensors._budget.shortener import Shortener  # loads all the cutters

            text = yield from Shortener(self, call, result, context, Meter(self.count)).text()
        text = encodable(text)
        return result if text is result.text else attrs.evolve(result, text=text)

    def remaining(self, dispatch: Dispatcher) -> int | None:
        """The tokens that a conversation has left, the reserve included, or `None` without a `total`."""
        return self.total and max(self.total - dispatch.state_of(self).total(SPENT), 0)

    def reset(self, dispatch: Dispatcher, *, spent: int = 0) -> None:
        """Give a conversation its total back, less `spent` for the results that its history keeps."""
        if spent != 0:
            _check_tokens("spent", spent)
        state = dispatch.state_of(self)
        with state.atomic():
            state.add(SPENT, spent - state.total(SPENT))
            state.add(SPENT_ON_PAGES, -state.total(SPENT_ON_PAGES))
