"""Replaces text in a file's bytes and leaves every other byte as it was."""

import codecs
import tokenize
from contextlib import suppress

from agentsensors._core.parsing import parse_python

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class BadEdit(ValueError):
    """An edit cannot be made. The message is for the model."""


def create(text: str) -> bytes:
    """The bytes of a new file: UTF-8, unless the text declares another coding."""
    return _encode(text, _declared(text.encode(errors="replace")))


def replace(data: bytes, old: str, new: str) -> bytes:
    """`data` with its one `old` replaced. Line endings need not match, and `new` takes the file's."""
    mark, encoding, text = _decode(data)
    if mark:
        old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if "\n" not in text and "\r" in text:
        old, new = old.replace("\n", "\r"), new.replace("\n", "\r")
    plain = text.replace("\r\n", "\n")
    found = _only_match(plain, old)
    start, end = (_offset(text, plain, position) for position in (found, found + len(old)))
    line_end = text.find("\n", start) if "\n" in text[start:] else text.rfind("\n")
    if line_end > 0 and text[line_end - 1] == "\r":
        new = new.replace("\n", "\r\n")
    return mark + _encode(text[:start] + new + text[end:], encoding)


def syntax_error(source: bytes) -> str | None:
    """Why Python cannot parse `source`, if it cannot."""
    try:
        parse_python(source)
    except SyntaxError as error:
        return f"{error.msg}, at line {error.lineno}" if error.lineno else error.msg
    return None


def _only_match(text: str, old: str) -> int:
    first = text.find(old)
    if first < 0:
        hint = " It is there with other spacing." if "".join(old.split()) in "".join(text.split()) else ""
        raise BadEdit(f"the old text is not in the file.{hint} Read the file and copy the text exactly")
    if not old and text:
        raise BadEdit("the old text is empty. Give the text to replace")
    if (second := text.find(old, first + 1)) >= 0:
        one, two = (text.count("\n", 0, position) + 1 for position in (first, second))
        raise BadEdit(f"the old text matches more than once (lines {one} and {two}). Include more around it")
    return first


def _offset(text: str, plain: str, position: int) -> int:
    """Where a position in `plain` is in `text`, which may have `\\r` before each `\\n`."""
    lines, column = plain.count("\n", 0, position), position - plain.rfind("\n", 0, position) - 1
    return len(text) - len(text.split("\n", lines)[-1]) + column


def _decode(data: bytes) -> tuple[bytes, str, str]:
    """The byte order mark, the encoding and the text. Latin-1 keeps the bytes of an unknown encoding."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    body = data[len(mark) :]
    for encoding in (_MARKS.get(mark) or _declared(data), "latin-1"):
        with suppress(UnicodeError, LookupError):
            text = body.decode(encoding)
            if "\0" not in text and text.encode(encoding) == body:
                return mark, encoding, text
    raise BadEdit("it is a binary file")


def _declared(data: bytes) -> str:
    lines = iter(data.splitlines(keepends=True))
    try:
        return tokenize.detect_encoding(lambda: next(lines, b""))[0].removesuffix("-sig")
    except (SyntaxError, ValueError):
        return "utf-8"


def _encode(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except (UnicodeError, LookupError) as error:
        raise BadEdit(f"the new text cannot be written in the file's encoding ({error})") from None
