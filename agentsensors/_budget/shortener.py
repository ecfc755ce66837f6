"""What a `TokenBudget` gives the model in place of a result that it cannot simply pass."""

import logging
from collections.abc import Generator
from functools import cached_property, partial
from typing import Any

import attrs

from agentsensors._budget.allowance import Allowance
from agentsensors._budget.clues import current_focus
from agentsensors._budget.cutting.cut import Source
from agentsensors._budget.cutting.cutter import Cutter
from agentsensors._budget.sources import exit_code, is_page, source_of
from agentsensors._pipeline.context import Context
from agentsensors._protocol import Offload, ToolCall, ToolResult
from agentsensors._runs.model import Run
from agentsensors._text.fitting import Fits
from agentsensors._text.json_text import add_note
from agentsensors._text.meter import Meter
from agentsensors._tools.returns import with_exit_code

logger = logging.getLogger("agentsensors")

_NOTICE_TOKENS = 60
_LONGEST_REASON = 80


@attrs.frozen(slots=False)
class Shortener:
    """Fits one result to `limit`, and to what is left of the total. All but `notice` are slow work."""

    call: ToolCall
    result: ToolResult
    context: Context
    meter: Meter
    limit: int
    compact: bool

    def within_limit(self) -> str:
        """The result, which is over the limit, cut to it."""
        return self._cut(partial(self._fits, self.limit)) or self._stub(self.limit)

    def within_allowance(self, allowance: Allowance) -> tuple[str, int] | None:
        """The text to give and its tokens, or `None` if the allowance leaves room for none of the result."""
        left = allowance.left()
        room = min(self.limit, left)
        whole = self.meter.within(self.result.text, room)
        after = left - (room if whole is None else whole)
        warn = partial(self._with_warning, after) if allowance.needs_warning(after) else str
        if whole is not None:
            # What fits is never cut to make room for the warning.
            text = self._first_within([warn(self.result.text), self.result.text], room)
        elif left < min(self.limit, _NOTICE_TOKENS):
            return None
        elif cut := self._cut(lambda text: self._fits(room, warn(text))):
            text = warn(cut)
        elif cut := self._cut(partial(self._fits, room)):
            text = cut
        elif left < self.limit:
            return None
        else:
            text = self._stub(room)
        return text, min(self.meter.tokens(text), room)

    def notice(self, allowance: Allowance) -> Generator[Offload, Any, str]:
        """Says that the total is spent, and how the tool fared."""
        logger.info("The token budget is spent, so the result of %s is withheld", self.call.name)
        try:
            run = yield Offload(self.context.test_run, self.result)
        except Exception:
            logger.exception("Could not read the result of %s as a test run", self.call.name)
            run = None
        text: str = yield Offload(self._notice, run, allowance)
        return text

    def _fits(self, limit: int, text: str) -> bool:
        # Where a host can pass on only text, a failing exit code is added to it.
        return self.meter.fits(with_exit_code(ToolResult(text, exit_code=self.result.exit_code)), limit)

    def _first_within(self, texts: list[str], limit: int) -> str:
        return next((text for text in texts if self.meter.fits(text, limit)), "")

    def _cut(self, fits: Fits) -> str | None:
        """The fullest form that fits. Whoever wrote the result knows best what to drop, so they go first."""
        if refitted := self.context.refit(self.result, fits):
            return refitted.text
        return None if is_page(self.call) else self._cutter.cut(self._handle, fits)

    def _stub(self, limit: int) -> str:
        too_small = ["[The token limit is too small for a page.]", "[cut]"]
        return self._first_within(
            too_small if is_page(self.call) else self._cutter.stubs(self._handle), limit
        )

    def _with_warning(self, left: int, text: str) -> str:
        note = f"Token budget low: about {left:,} tokens left for tool results."
        return add_note(text, "_budget", note, verbatim=self._source.is_verbatim)

    def _notice(self, run: Run | None, allowance: Allowance) -> str:
        if is_page(self.call):
            notices = ["[Token budget spent: no more output can be read.]", "[Budget spent]"]
        else:
            outcome, detail = _outcome(self.result, run)
            handle = self._handle if allowance.unspent() >= _NOTICE_TOKENS else None
            way_back = f' Search it with read_output("{handle}").' if handle else ""
            notices = [
                f"[Token budget spent, output withheld. Outcome: {outcome}{detail}.{way_back}]",
                f"[Token budget spent, output withheld. Outcome: {outcome}.{way_back}]",
                f"[Budget spent: {outcome}]",
                outcome.partition(",")[0],
            ]
        return self._first_within(notices, min(self.limit, _NOTICE_TOKENS))

    @cached_property
    def _handle(self) -> str | None:
        return self.context.store.save(self.result.text)

    @cached_property
    def _source(self) -> Source:
        return source_of(self.call, self.result, self.context)

    @cached_property
    def _cutter(self) -> Cutter:
        focus = current_focus(self.context)
        return Cutter(self.result.text, self._source, self.limit, focus=focus, compact=self.compact)


def _outcome(result: ToolResult, run: Run | None) -> tuple[str, str]:
    """How a tool fared, and a detail to add if there is room."""
    code = exit_code(result)
    status = "" if code is None else f", exit code {code}"
    if run:
        counts = {"failed": run.failed, "errors": run.errors, "passed": run.passed}
        known = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        return f"test run {run.verdict}{status}", f" ({known})" if known else ""
    if code or result.is_error:
        reason = result.text[:_LONGEST_REASON].partition("\n")[0]
        return f"failed{status}", f" ({reason})" if reason and code is None else ""
    return f"succeeded{status}" if status else "returned normally", ""
