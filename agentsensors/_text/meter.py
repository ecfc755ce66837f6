"""Measures text against a limit, at a cost that follows the limit rather than the text."""

import logging
from collections.abc import Callable, Sized
from math import ceil
from typing import TypeAlias

import attrs

from agentsensors._text.characters import encodable

logger = logging.getLogger("agentsensors")

Count: TypeAlias = Callable[[str], float | Sized]
"""A tokenizer: gives the number of tokens in a text, or the tokens themselves."""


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
        """The tokens in `text`, or `None` if they are more than `limit`."""
        length = 16 * limit + 256
        while length < len(text):
            # A text can take slightly fewer tokens than its own start, hence the margin.
            if self.tokens(text[:length]) > 2 * limit + 8:
                return None
            length *= 4
        tokens = self.tokens(text)
        return tokens if tokens <= limit else None
