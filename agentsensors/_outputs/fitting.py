"""Lets whoever wrote a result say how to shorten it, when a limit further out demands that."""

from collections.abc import Callable
from typing import TypeAlias

from agentsensors._core.protocol import Context

Fits: TypeAlias = Callable[[str], bool]
Shorten: TypeAlias = Callable[[Fits], str | None]
"""Gives the fullest version of a text that fits, or `None` if none does."""

_SHORTEN = "agentsensors.shorten"
_WITHHELD = "agentsensors.withheld"


def offer_shorter(context: Context, text: str, shorten: Shorten) -> None:
    """Say how this call's result, `text`, can be made shorter."""
    context.scratch[_SHORTEN] = (text, shorten)


def shortener(context: Context, text: str) -> Shorten | None:
    """The offer made for `text`. It lapses if a middleware has since rewritten the text, say to redact it."""
    offered, shorten = context.scratch.get(_SHORTEN, (None, None))
    return shorten if offered == text else None


def mark_withheld(context: Context) -> None:
    """Say that the model will see none of this call's output."""
    context.scratch[_WITHHELD] = True


def was_withheld(context: Context) -> bool:
    return _WITHHELD in context.scratch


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
