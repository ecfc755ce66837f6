"""A hard allowance for tool results."""

import logging
from collections.abc import Generator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Literal, get_args

import attrs

from agentsensors._budget.allowance import Allowance
from agentsensors._budget.clues import note_clues
from agentsensors._budget.sources import ResultKind, is_page, source_of
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.state import State
from agentsensors._protocol import Flow, Halt, Offload, ToolCall, ToolResult
from agentsensors._text.characters import encodable
from agentsensors._text.estimate import estimate_tokens, is_surely_within
from agentsensors._text.meter import Count, Meter

logger = logging.getLogger("agentsensors")

# Counting less than this takes less time than handing it to a thread.
_QUICK_LENGTH = 16_000
# Compacting less than this saves nothing worth having.
_SHORT_LENGTH = 400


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
    if not isinstance(value, int) or isinstance(value, bool):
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
        per_kind: Other limits for a result that is a `"file"`, a `"diff"` or a `"search"`, whichever tool
            gave it. A listing counts as a search. `per_tool` comes first.
        compact: Whether to save on results within the limit too. Searches and listings are grouped by
            file, line numbers lose their padding, and progress meters their middle frames.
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
    on_fault: ClassVar[str] = "refuse"

    def __attrs_post_init__(self) -> None:
        _check_tokens("per_result", self.per_result)
        for tool, limit in self.per_tool.items():
            _check_tokens(f"per_tool[{tool!r}]", limit)
        for kind, limit in self.per_kind.items():
            if kind not in get_args(ResultKind):
                raise ValueError(f"per_kind takes 'file', 'diff' and 'search', not {kind!r}.")
            _check_tokens(f"per_kind[{kind!r}]", limit)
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
        limit = self.per_tool.get(call.name, self.per_result)
        try:
            note_clues(call, result, context)
            if self._depends_on_kind(call, result.text, limit):
                result, limit = yield Offload(self._by_kind, call, result, context)
        except Exception:  # both only improve a result, which must not be withheld for their sake
            logger.exception("Could not look into the result of %s", call.name)
        if self.total is None and self.count is estimate_tokens and is_surely_within(result.text, limit):
            return result
        meter = Meter(self.count)
        if self.count is estimate_tokens and len(result.text) <= _QUICK_LENGTH:
            tokens = meter.within(result.text, limit)
        else:
            tokens = yield Offload(meter.within, result.text, limit)
        allowance = self._allowance(context.state, for_page=is_page(call))
        if tokens is not None and (allowance is None or allowance.spend(tokens, unless_low=True)):
            text = result.text
        else:
            text = yield from self._shorten(call, result, context, meter, limit, allowance)
        text = encodable(text)
        return result if text is result.text else attrs.evolve(result, text=text)

    def remaining(self, dispatch: Dispatcher) -> int | None:
        """The tokens that a conversation has left, the reserve included, or `None` without a `total`."""
        allowance = self._allowance(dispatch.state_of(self))
        return None if allowance is None else allowance.unspent()

    def reset(self, dispatch: Dispatcher, *, spent: int = 0) -> None:
        """Give a conversation its total back, less `spent` for the results that its history keeps."""
        if spent != 0:
            _check_tokens("spent", spent)
        if allowance := self._allowance(dispatch.state_of(self)):
            allowance.reset(spent)

    def _allowance(self, state: State, *, for_page: bool = False) -> Allowance | None:
        if self.total is None:
            return None
        return Allowance(
            state, self.total, int(self.total * self.reserve), self.total * self.warn_below, for_page
        )

    def _depends_on_kind(self, call: ToolCall, text: str, limit: int) -> bool:
        """Most results are too short for their kind to matter, and a page is never reshaped."""
        if is_page(call) or not (self.compact or self.per_kind):
            return False
        lowest = min([limit, *self.per_kind.values()])
        return (
            len(text) > _SHORT_LENGTH
            or not is_surely_within(text, lowest)
            or self.count is not estimate_tokens
        )

    def _by_kind(self, call: ToolCall, result: ToolResult, context: Context) -> tuple[ToolResult, int]:
        """The result, compacted if that is asked for, and the limit for its kind."""
        from agentsensors._budget import compacting

        source = source_of(call, result, context)
        kind = compacting.kind_of(result.text, source)
        limit = self.per_tool.get(call.name) or self.per_kind.get(kind or "", self.per_result)
        if not self.compact:
            return result, limit
        if kind is None and source.kind == "log":
            return compacting.without_progress(result, context), limit
        text = compacting.tightened(result.text, kind)
        # What is still too long stays as the tool gave it, so that this is what the store keeps.
        is_better = text is not result.text and Meter(self.count).fits(text, limit)
        return attrs.evolve(result, text=text) if is_better else result, limit

    def _shorten(
        self,
        call: ToolCall,
        result: ToolResult,
        context: Context,
        meter: Meter,
        limit: int,
        allowance: Allowance | None,
    ) -> Generator[Offload, Any, str]:
        from agentsensors._budget.shortener import Shortener  # the cutters load with the first cut

        shortener = Shortener(call, result, context, meter, limit, self.compact)
        if allowance is None:
            return str((yield Offload(shortener.within_limit)))
        # Parallel calls may spend while this one is being cut. It is then cut again, to what they left.
        while offer := (yield Offload(shortener.within_allowance, allowance)):
            text, tokens = offer
            if allowance.spend(tokens):
                return str(text)
        if self.on_exhausted == "raise":
            raise BudgetExhausted(call, result)
        return (yield from shortener.notice(allowance))
