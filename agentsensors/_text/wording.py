"""Clipped text, counts and lists, worded alike in every note to the model."""

from collections.abc import Collection
from itertools import islice


def clip(text: str, length: int, *, tail: int = 0) -> str:
    """`text` in at most `length` characters, with `…` for what is left out.

    The last `tail` characters are kept too: `clip("abcdefgh", 6, tail=2)` is `"abc…gh"`.
    """
    if len(text) <= length:
        return text
    return f"{text[: max(length - tail - 1, 0)]}…{text[len(text) - tail :]}"


def one_line(text: str, length: int = 100) -> str:
    """The start of `text`, clipped, with one space for each run of whitespace."""
    return clip(" ".join(text.split(maxsplit=length)), length)


def plural(count: int, noun: str, nouns: str = "") -> str:
    """A count with its noun: `"1 file"`, `"1,200 files"`. Give `nouns` for an irregular plural."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {nouns or noun + 's'}"


def listed(names: Collection[str], most: int = 5, *, separator: str = ", ") -> str:
    """The first `most` of `names` and a count of the rest: `"a, b and 3 more"`."""
    shown = separator.join(islice(names, most))
    if len(names) <= most:
        return shown
    joint = separator if "\n" in separator else " "
    return f"{shown}{joint}and {len(names) - most:,} more"
