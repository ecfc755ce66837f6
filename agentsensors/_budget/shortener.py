"""What a `TokenBudget` gives the model in place of a long result: chooses the cut, and words its marker."""

import json
import sys
from collections.abc import Generator
from functools import cache, cached_property, partial
from typing import Any

import attrs

from agentsensors._budget.by_file import DiffCut, SearchCut
from agentsensors._budget.data import Cut, DataCut
from agentsensors._budget.logs import LogCut
from agentsensors._budget.middleware import SMALL_TOKENS, SPENT, SPENT_ON_PAGES, BudgetExhausted, TokenBudget
from agentsensors._budget.outlines import Language, OutlineCut, language_of
from agentsensors._budget.sources import (
    is_wrapped,
    kind_of,
    names_a_range,
    without_padding,
    wrapped_exit_code,
)
from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._pipeline.read_output import READ_OUTPUT
from agentsensors._protocol import Offload, ToolCall, ToolResult, logger
from agentsensors._runs.diagnostics import CheckerRun, checker_report
from agentsensors._text.characters import count_lines, range_end
from agentsensors._text.fitting import Fits, Meter, largest_that_fits
from agentsensors._text.json_text import add_note, add_to_json, parse_json
from agentsensors._tools.returns import with_exit_code

_NOTICE_TOKENS = 60
_LONGEST_REASON = 80
# Outlines, searches and diffs hold an object for each line, and logs and plain ranges do not.
_LONGEST_STRUCTURED = 4_000_000
# Runs of spaces and rules of dashes take the fewest tokens, and even they seldom take fewer than this.
_MOST_CHARACTERS_PER_TOKEN = 12
_SIZES_TRIED = 256
_KINDS: dict[type, str] = {DiffCut: "diff", SearchCut: "search"}


@attrs.frozen(slots=False)
class Shortener:
    """Fits one result to its limit, and to what is left of the total. Every method may be slow."""

    budget: TokenBudget
    call: ToolCall
    result: ToolResult
    context: Context
    meter: Meter

    def text(self) -> Generator[Offload, Any, str]:
        """What the model gets. It is spent between the slow steps, so a cancelled call spends nothing."""
        if self.budget.total is None:
            return str((yield Offload(self._offer, sys.maxsize)) or "")
        state = self.context.state
        # Parallel calls may spend while this one is being cut. It is then cut again, to what they left.
        while (text := (yield Offload(self._offer, left := self._left()))) is not None:
            tokens = min((yield Offload(self.meter.tokens, text)), left)
            with state.atomic():
                if tokens <= self._left():
                    state.add(SPENT, tokens)
                    if self._is_page:
                        state.add(SPENT_ON_PAGES, tokens)
                    return str(text)
        if self.budget.on_exhausted == "raise":
            raise BudgetExhausted(self.call, self.result)
        return str((yield Offload(self._notice)))

    def _left(self, *, for_page: bool = False) -> int:
        """What this call may spend. Only a page of `read_output` may spend the reserve."""
        total, state = self.budget.total or 0, self.context.state
        with state.atomic():
            if not (for_page or self._is_page):
                total -= max(int(total * self.budget.reserve) - state.total(SPENT_ON_PAGES), 0)
            return max(total - state.total(SPENT), 0)

    def _offer(self, left: int) -> str | None:
        """The text to give, or `None` if what is `left` of the total has room for none of the result."""
        room = min(self._limit, left)
        tokens = self.meter.within(self._whole, room)
        warn = partial(self._with_warning, left - (room if tokens is None else tokens))
        if tokens is not None:
            # What fits is never cut to make room for the warning.
            return self._first_within([warn(self._whole), self._whole], room)
        if left < min(self._limit, _NOTICE_TOKENS):
            return None
        if cut := self._shortened(lambda text: self._fits(room, warn(text))):
            return warn(cut)
        return self._shortened(partial(self._fits, room)) or (
            None if left < self._limit else self._stub(room)
        )

    def _notice(self) -> str:
        """Says that the total is spent, and how the tool fared."""
        logger.info("The token budget is spent, so the result of %s is withheld", self.call.name)
        notices = ["[Token budget spent: no more output can be read.]", "[Budget spent]"]
        if not self._is_page:
            outcome, detail = self._outcome()
            way_back = ""
            if self._left(for_page=True) >= _NOTICE_TOKENS and self._handle:
                way_back = f' Search it with {READ_OUTPUT}("{self._handle}").'
            notices = [
                f"[Token budget spent, output withheld. Outcome: {outcome}{more}.{way_back}]"
                for more in (detail, "")
            ]
            notices += [f"[Budget spent: {outcome}]", outcome.partition(",")[0]]
        return self._first_within(notices, min(self._limit, _NOTICE_TOKENS))

    @property
    def _is_page(self) -> bool:
        return self.call.name == READ_OUTPUT

    @cached_property
    def _effects(self) -> Effects:
        try:
            return self.context.effects(self.call)
        except Exception:  # a faulty rule, and of all cuts an unbroken range misleads least
            logger.exception("Could not tell what %s does", self.call.name)
            return Effects(kind="read")

    @cached_property
    def _kind(self) -> str:
        return kind_of(self.call, self.result, self._effects)

    @cached_property
    def _is_verbatim(self) -> bool:
        """Whether the result is a file itself, so that even JSON must stay as it is written."""
        return self._kind == "file" and not is_wrapped(self.result)

    @cached_property
    def _findings(self) -> CheckerRun | None:
        """The run of a checker, if the result is mostly its findings."""
        try:
            run = self.context.checker_run(self.result)
        except Exception:  # a result must not be withheld for the sake of a finer cut
            logger.exception("Could not read the result of %s as a checker's", self.call.name)
            return None
        if run and sum(len(one.text) for one in run.diagnostics) > len(run.other_output):
            return run
        return None

    @cached_property
    def _limit(self) -> int:
        per_kind, kind = self.budget.per_kind, self._kind
        if "range" in per_kind and names_a_range(self.call, self._effects):
            kind = "range"
        elif kind != "file" and not self._is_page:
            kind = _KINDS.get(type(self._structure(self._whole)), kind)
        return self.budget.per_tool.get(self.call.name) or per_kind.get(kind, self.budget.per_result)

    @cached_property
    def _whole(self) -> str:
        """The result with every line, compacted if that is asked for."""
        text = self.result.text
        may_compact = self.budget.compact and self._language and not names_a_range(self.call, self._effects)
        if may_compact and len(text) <= _LONGEST_STRUCTURED and not self.meter.fits(text, SMALL_TOKENS):
            return without_padding(text)
        return text

    @cached_property
    def _language(self) -> Language | None:
        """That of the result's files, if they are source and share one."""
        languages = set(map(language_of, self._effects.reads))
        return languages.pop() if len(languages) == 1 and self._kind == "file" else None

    @cached_property
    def _handle(self) -> str | None:
        return self.context.store.save(self.result.text)

    @cached_property
    def _most(self) -> int:
        """The most characters that a cut could be given."""
        return min(self._limit * _MOST_CHARACTERS_PER_TOKEN, 2 * len(self.result.text))

    @cached_property
    def _cut(self) -> Cut | None:
        """How the result is cut, or `None` for a file of which only the start can be kept."""
        if not self._is_verbatim and (data := parse_json(self.result.text)) is not None:
            return DataCut(data, cache(self._cut_of), keeps_order=self._kind == "file")
        return self._cut_of(self._whole)

    def _cut_of(self, text: str) -> Cut | None:
        """The cut for the whole result, or for a long string in its JSON."""
        if (cut := self._structure(text)) or self._kind == "file":
            return cut
        return LogCut(text, self._most)

    def _structure(self, text: str) -> OutlineCut | DiffCut | SearchCut | None:
        if len(text) > _LONGEST_STRUCTURED:
            return None
        cut: OutlineCut | DiffCut | SearchCut
        if self._language:
            cut = OutlineCut(text, self._language)
        elif self._kind == "file" or self._findings:
            return None
        elif not (cut := DiffCut(text)).is_recognised and self._kind == "lookup":
            cut = SearchCut(text)
        return cut if cut.is_recognised else None

    def _shortened(self, fits: Fits) -> str | None:
        """The fullest form that fits. Whoever wrote the result knows best what to drop, so they go first."""
        if refitted := self.context.refit(self.result, fits):
            return refitted.text
        if self._is_page:
            return None
        if self.context.original(self.result) is not self.result:
            # The gaps count the lines of this short form, so it is what their handle must give.
            return self._fullest(self._handle, fits)
        # A tighter budget further out can then cut the original again, and not our cut of it.
        short = self.context.shorten(
            self.result, lambda handle, outer: self._fullest(handle, lambda text: fits(text) and outer(text))
        )
        return None if short is self.result else short.text

    def _fullest(self, handle: str | None, fits: Fits) -> str | None:
        if self._findings and (folded := checker_report(self._findings, {}, self.result.text, handle, fits)):
            return folded
        if isinstance(self._cut, SearchCut) and fits(grouped := self._cut.grouped()):
            return grouped
        sizes = range(1, self._most + 1, self._most // _SIZES_TRIED + 1)
        return largest_that_fits(partial(self._render, handle), sizes, fits)

    def _render(self, handle: str | None, size: int) -> str:
        text, cut = self.result.text, self._cut
        if cut is None:
            return self._start_of_file(handle, size)
        body = cut.render(size)
        marker = f"{len(text):,} characters cut to {len(body):,}."
        if self._kind == "file":
            marker += " The file is intact."
        if isinstance(cut, OutlineCut):
            marker = f"Outline: {marker}"
            if not cut.is_numbered:
                marker += " Line 1 is the first that the tool gave."
            if handle:
                marker += f' Read any with {READ_OUTPUT}("{handle}") and their start_line and end_line.'
        elif handle:
            marker += f' Read the rest with {READ_OUTPUT}("{handle}").'
        if isinstance(cut, DataCut):
            return add_to_json(body, "_cut", marker)
        return f"{body}\n[{marker}]"

    def _start_of_file(self, handle: str | None, size: int) -> str:
        text = self.result.text
        end = range_end(text, 0, min(size, len(text) - 1))
        shown = text[:end]
        if shown.endswith("\n"):
            count = count_lines(shown)
            extent, onward = f"{count:,} of {count_lines(text):,} lines", f"start_line={count + 1}"
        else:
            extent, onward = f"{end:,} of {len(text):,} characters", f"offset={end}"
            shown += "\n"
        step = f'Go on with {READ_OUTPUT}("{handle}", {onward})' if handle else "Read a later range"
        return f"{shown}[First {extent} shown. The file is intact. {step}.]"

    def _stub(self, limit: int) -> str:
        """A marker alone, for a limit that leaves room for no text."""
        if self._is_page:
            return self._first_within(["[The token limit is too small for a page.]", "[cut]"], limit)
        stubs = ["[withheld]", "[cut]", "…"]
        if handle := self._handle:
            stubs[:0] = [f'[Output withheld. See {READ_OUTPUT}("{handle}")]', f"[{READ_OUTPUT} {handle}]"]
        if isinstance(self._cut, DataCut):
            stubs = [*map(json.dumps, stubs[:-1]), "[]"]
        return self._first_within(stubs, limit)

    def _with_warning(self, left: int, text: str) -> str:
        """A page never has one: its last line has a job."""
        if self._is_page or left >= (self.budget.total or 0) * self.budget.warn_below:
            return text
        note = f"Token budget low: about {left:,} tokens left for tool results."
        return add_note(text, "_budget", note, verbatim=self._is_verbatim)

    def _outcome(self) -> tuple[str, str]:
        """How the tool fared, and a detail to add if there is room."""
        code = (
            wrapped_exit_code(self.result.text)
            if self.result.exit_code is None
            else str(self.result.exit_code)
        )
        status = f", exit code {code}" if code else ""
        try:
            if run := self.context.test_run(self.result):
                return f"test run {run.verdict}{status}", f" ({run.totals()})"
        except Exception:
            logger.exception("Could not read the result of %s as a test run", self.call.name)
        if code:
            return f"{'failed' if self.result.is_error or code != '0' else 'succeeded'}{status}", ""
        if self.result.is_error:
            reason = self.result.text[:_LONGEST_REASON].partition("\n")[0]
            return "failed", reason and f" ({reason})"
        return "returned normally", ""

    def _fits(self, limit: int, text: str) -> bool:
        # Where a host can pass on only text, a failing exit code is added to it.
        return self.meter.fits(with_exit_code(ToolResult(text, exit_code=self.result.exit_code)), limit)

    def _first_within(self, texts: list[str], limit: int) -> str:
        return next((text for text in texts if self.meter.fits(text, limit)), "")
