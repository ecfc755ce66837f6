"""A hard allowance for tool results."""

from collections.abc import Generator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Literal

import attrs

from agentsensors._pipeline.context import Context
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.read_output import READ_OUTPUT
from agentsensors._pipeline.state import State
from agentsensors._protocol import Flow, Halt, Offload, ToolCall, ToolResult
from agentsensors._text.characters import encodable
from agentsensors._text.estimate import estimate_tokens, is_surely_within
from agentsensors._text.fitting import Count, Meter

_KINDS = ("range", "file", "diff", "search")
# Counting less than this takes less time than handing it to a thread.
_QUICK_LENGTH = 16_000
# Compacting a smaller result saves little.
SMALL_TOKENS = 1_000
# Counters, so that what parallel calls spend from one checkpoint adds up.
_SPENT, _SPENT_ON_PAGES = "spent", "spent_on_pages"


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


@attrs.define
class Allowance:
    """A conversation's total as one call sees it. Only a page of `read_output` may spend the reserve."""

    _budget: "TokenBudget"
    _total: int
    _state: State
    _for_page: bool = False

    def unspent(self) -> int:
        return max(self._total - self._state.total(_SPENT), 0)

    def left(self) -> int:
        """What this call may spend."""
        if self._for_page:
            return self.unspent()
        with self._state.atomic():
            held_back = max(int(self._total * self._budget.reserve) - self._state.total(_SPENT_ON_PAGES), 0)
            return max(self.unspent() - held_back, 0)

    def needs_warning(self, left: int) -> bool:
        """Whether a result that leaves `left` must say so. A page never does: its last line has a job."""
        return left < self._total * self._budget.warn_below and not self._for_page

    def spend(self, tokens: int, *, unless_low: bool = False) -> bool:
        """Spend `tokens` if that many are left, and say whether they were spent."""
        with self._state.atomic():
            left = self.left() - tokens
            if left < 0 or (unless_low and self.needs_warning(left)):
                return False
            self._state.add(_SPENT, tokens)
            if self._for_page:
                self._state.add(_SPENT_ON_PAGES, tokens)
            return True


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
        text = result.text
        # What is within the lowest limit needs no look at its kind.
        limit = self.per_tool.get(call.name) or min([self.per_result, *self.per_kind.values()])
        if self.compact:
            limit = min(limit, SMALL_TOKENS)
        is_quick = self.count is estimate_tokens and len(text) <= _QUICK_LENGTH
        if is_quick and self.total is None and is_surely_within(text, limit):
            return result
        meter = Meter(self.count)
        if is_quick:
            tokens = meter.within(text, limit)
        else:
            tokens = yield Offload(meter.within, text, limit)
        allowance = (
            Allowance(self, self.total, context.state, call.name == READ_OUTPUT) if self.total else None
        )
        if tokens is None or (allowance and not allowance.spend(tokens, unless_low=True)):
            text = yield from self._shorten(call, result, context, meter, allowance)
        text = encodable(text)
        if text is result.text:
            return result
        return attrs.evolve(result, text=text)

    def remaining(self, dispatch: Dispatcher) -> int | None:
        """The tokens that a conversation has left, the reserve included, or `None` without a `total`."""
        return self.total and Allowance(self, self.total, dispatch.state_of(self)).unspent()

    def reset(self, dispatch: Dispatcher, *, spent: int = 0) -> None:
        """Give a conversation its total back, less `spent` for the results that its history keeps."""
        if spent != 0:
            _check_tokens("spent", spent)
        state = dispatch.state_of(self)
        with state.atomic():
            state.add(_SPENT, spent - state.total(_SPENT))
            state.add(_SPENT_ON_PAGES, -state.total(_SPENT_ON_PAGES))

    def _shorten(
        self, call: ToolCall, result: ToolResult, context: Context, meter: Meter, allowance: Allowance | None
    ) -> Generator[Offload, Any, str]:
        from agentsensors._budget.shortener import Shortener  # the cutters load with the first long result

        shortener = Shortener(self, call, result, context, meter)
        if allowance is None:
            return str((yield Offload(shortener.within_limit)))
        # Parallel calls may spend while this one is being cut. It is then cut again, to what they left.
        while offer := (yield Offload(shortener.within_allowance, allowance)):
            text, tokens = offer
            if allowance.spend(tokens):
                return str(text)
        if self.on_exhausted == "raise":
            raise BudgetExhausted(call, result)
        return str((yield Offload(shortener.notice, allowance)))
