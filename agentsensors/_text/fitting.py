"""Measures text against a limit, and finds the fullest form of it that fits."""

from bisect import bisect_left
from collections.abc import Callable, Sized
from functools import cache
from math import ceil
from typing import TypeAlias

import attrs

from agentsensors._protocol import logger
from agentsensors._text.characters import encodable

Count: TypeAlias = Callable[[str], float | Sized]
"""A tokenizer: gives the number of tokens in a text, or the tokens themselves."""

Fits: TypeAlias = Callable[[str], bool]
"""Says whether a text is within a limit."""

Shorten: TypeAlias = Callable[[Fits], str | None]
"""Gives the fullest form of a text that fits, or `None` if none does."""

Render: TypeAlias = Callable[[str | None, Fits], str | None]
"""As `Shorten`, given first the handle of the whole text, or `None` if it could not be stored."""


def largest_that_fits(render: Callable[[int], str], sizes: range, fits: Fits) -> str | None:
    """The rendering at about the largest of `sizes` that fits, found by bisection, or `None`."""
    if sizes and fits(text := render(sizes[-1])):
        return text
    render = cache(render)
    fitting = bisect_left(sizes[:-1], True, key=lambda size: not fits(render(size)))
    return render(sizes[fitting - 1]) if fitting else None


def tokens_by(count: Count, text: str) -> int:
    found = count(text)
    if isinstance(found, int):
        return found
    return len(found) if isinstance(found, Sized) else ceil(found)


@attrs.define
class Meter:
    """A tokenizer that never raises. Use one for each result, since it logs only its first fault."""

    _count: Count
    _has_failed: bool = False

    def tokens(self, text: str) -> int:
        """The tokens in `text`, or if the tokenizer fails, its bytes, which no token is smaller than."""
        text = encodable(text)
        try:
            return tokens_by(self._count, text)
        except Exception:
            if not self._has_failed:
                logger.exception("The token counter failed, so bytes are counted instead")
            self._has_failed = True
            return len(text.encode())

    def fits(self, text: str, limit: int) -> bool:
        return self.within(text, limit) is not None

    def within(self, text: str, limit: int) -> int | None:
        """The tokens in `text`, or `None` if they are over `limit`. The cost follows the limit."""
        length = 16 * limit + 256
        while length < len(text):
            # A text can take slightly fewer tokens than its own start, hence the margin.
            if self.tokens(text[:length]) > 2 * limit + 8:
                return None
            length *= 4
        tokens = self.tokens(text)
        return tokens if tokens <= limit else None
