"""Undoes what a terminal does to a log: colour, redrawn lines, wrapped lines and padding."""

import re
from collections.abc import Iterator

from agentsensors._runs.wrapping import unwrapped

# `re.sub` and `split` hold every piece of their result at once, which takes many times the text's size.
_CHUNK = 1 << 20

_COLOUR = re.compile(r"\x1b\[[0-9;]*+m")
# A control sequence, a hyperlink or title, a choice of character set, or a one-letter command (ECMA-48).
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|\][^\x07\x1b\n]*+\x07?|[()][0-B]|[=>78M\\])?")
_CURSOR_UP = re.compile(r"\x1b\[(\d{0,2})[AF]")
_ERASE_LINE = re.compile(r"\x1b\[(?:2K|(?<=\r..)0?K)")
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
# In XML a carriage return ends a line, and to redraw the line would erase the tag before it.
_RETURN_IN_XML = re.compile(r"<(?:system-out|system-err|failure|error)\b[^\r\n]{0,9999}+\r(?!\n)")
# Unused control characters stand for these two moves of the cursor once all escapes are gone.
_UP, _ERASE = "\x1e", "\x1f"
# A line that was copied from a web page has only no-break spaces. Elsewhere, and after a digit, as in a
# formatted amount, one may be the very difference that a test found.
_COPIED_LINE = re.compile(r"^ *+(?=(?>[^\n ]*?(?<!\d)\xa0){2})[^\n ]++$", re.MULTILINE)


def clean(text: str) -> str:
    """The text as a wide terminal would show it, without colour or spaces at the ends of lines."""
    text = unwrapped(without_escapes(text.removeprefix("\ufeff")))
    if "\xa0" in text:
        text = "".join(_COPIED_LINE.sub(_with_plain_spaces, chunk) for chunk in chunks(text))
    for padded_end in ("\t\n", " \n"):  # splitting only at these is much faster than at every line
        if padded_end in text:
            pieces = (chunk.split(padded_end) for chunk in chunks(text))
            text = "".join("\n".join(piece.rstrip(" \t") for piece in chunk) for chunk in pieces)
    return text.rstrip(" ")


def without_escapes(text: str) -> str:
    """The text without colour, and with only the last state of each line that was redrawn."""
    if "\x1b" not in text and "\r" not in text:
        return text
    ends_lines = _RETURN_IN_XML.search(text) is not None or ("\n" not in text and text.count("\r") > 1)
    return "".join(_as_shown(chunk, ends_lines) for chunk in chunks(text))


def chunks(text: str) -> Iterator[str]:
    """The text in pieces of whole lines."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


def _with_plain_spaces(line: re.Match[str]) -> str:
    return line[0].replace("\xa0", " ")


def _as_shown(text: str, return_ends_lines: bool) -> str:
    text = _COLOUR.sub("", text)
    if "\x1b" in text:  # rarer than colour, and slower to undo
        text = _CURSOR_UP.sub(lambda found: f"\r{_UP * int(found[1] or 1)}{_ERASE}", text)
        text = _ESCAPE.sub("", _ERASE_LINE.sub(f"\r{_ERASE}", _TO_FIRST_COLUMN.sub("\r", text)))
    text = text.replace("\r\n", "\n")
    if "\r" not in text:
        return text
    if return_ends_lines:
        return text.replace("\r", "\n").replace(_UP, "").replace(_ERASE, "")
    lines: list[str] = []
    for line in text.split("\n"):
        del lines[max(len(lines) - line.count(_UP), 0) :]  # a status display is drawn over its last state
        lines.append(line.rpartition(_ERASE)[2].rstrip("\r").rpartition("\r")[2])
    return "\n".join(lines)
