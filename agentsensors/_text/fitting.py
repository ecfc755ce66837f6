"""Finds the fullest form of a text that fits a limit."""

from collections.abc import Callable
from typing import TypeAlias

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
    best, low, high = None, 0, len(sizes) - 1
    while low < high:
        middle = (low + high) // 2
        text = render(sizes[middle])
        if fits(text):
            best, low = text, middle + 1
        else:
            high = middle
    return best
