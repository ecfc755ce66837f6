"""Tells the line numbers that a tool has put before a file's lines from the lines themselves."""

import re

import attrs

# A number and what parts it from the text: a tab from `cat -n` and `nl`, an arrow from Claude Code, a bar
# from Cline, and a colon or a dash from `grep -n`. `nl` may leave the tab off an empty line.
_GUTTER = re.compile(r" {0,8}L?(\d{1,9})(?:\t|→| ?\| ?|[:-]|\r?$)")
_PADDED = re.compile(r" +\d+(?:\t|→|\||\r?$)")


@attrs.frozen
class Line:
    """One line of a result.

    Attributes:
        raw: The line as the tool gave it, without its newline.
        text: The same without its number.
        number: The number that the tool gave it, if any.
    """

    raw: str
    text: str
    number: int | None = None

    @property
    def is_hit(self) -> bool:
        """Whether a colon follows its number, which is how `grep -n` marks a line that matched."""
        return self.number is not None and self.raw[: len(self.raw) - len(self.text)].endswith(":")


def split_lines(text: str) -> list[Line]:
    """The lines of `text`, counted as `read_output` counts them."""
    raws = text.removesuffix("\n").split("\n")
    gutters = [_GUTTER.match(raw) for raw in raws]
    numbers = [None, *(int(gutter[1]) if gutter else None for gutter in gutters), None]
    lines = []
    for raw, gutter, before, after in zip(raws, gutters, numbers, numbers[2:], strict=False):
        # Times, dates and data start with numbers too, but only line numbers count up by one.
        if gutter and ((number := int(gutter[1])) - 1 == before or number + 1 == after):
            lines.append(Line(raw, raw[gutter.end() :], number))
        else:
            lines.append(Line(raw, raw))
    return lines


def without_padding(text: str) -> str:
    """`text` less the spaces that right-align its line numbers. Every number and every line stays."""
    # A colon or a dash after an indented number is more likely the file's own, as in a dict of numbered rows.
    lines = (
        line.raw.lstrip(" ") if line.number and _PADDED.match(line.raw) else line.raw
        for line in split_lines(text)
    )
    return "\n".join(lines) + "\n" * text.endswith("\n")
