"""One conversation's account with a `TokenBudget`."""

import attrs

from agentsensors._pipeline.state import State

# Counters, so that what parallel calls spend from one checkpoint adds up.
_SPENT, _SPENT_ON_PAGES = "spent", "spent_on_pages"


@attrs.define
class Allowance:
    """The account as one call sees it. Only a page of `read_output` may spend the reserve."""

    _state: State
    _total: int
    _reserve: int
    _low: float
    _for_page: bool

    def unspent(self) -> int:
        return max(self._total - self._state.total(_SPENT), 0)

    def left(self) -> int:
        """What this call may spend."""
        with self._state.atomic():
            held_back = 0 if self._for_page else max(self._reserve - self._state.total(_SPENT_ON_PAGES), 0)
            return max(self.unspent() - held_back, 0)

    def needs_warning(self, left: int) -> bool:
        """Whether a result that leaves `left` must say so. A page never does: its last line has a job."""
        return left < self._low and not self._for_page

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

    def reset(self, spent: int) -> None:
        with self._state.atomic():
            self._state.add(_SPENT, spent - self._state.total(_SPENT))
            self._state.add(_SPENT_ON_PAGES, -self._state.total(_SPENT_ON_PAGES))
