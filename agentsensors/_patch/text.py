"""Replaces text in a file's bytes and leaves every other byte as it was.

A file's encoding is never guessed. It is the first of: its byte order mark; a `# coding:` line, an XML
declaration, `@charset` or `<meta charset>` at its start; what the user declares; UTF-8.
"""

import codecs
import re
from contextlib import suppress

import attrs

from agentsensors._text.syntax import parse_python

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_DECLARATION = re.compile(
    rb"""(?: (?:[^\r\n]*(?:\r\n?|\n))?? [ \t\f]*\#[^\r\n]*?coding[:=][ \t]*  # Python, Ruby: line 1 or 2
           | <\?xml[^>]*?encoding\s*=\s*["']
           | @charset[ ]"                                                    # CSS
           | \s*<(?:!doctype|html)\b(?s:.*?)<meta[^>]*?charset\s*=\s*["']?
         ) ([-\w.]+)""",
    re.VERBOSE | re.IGNORECASE,
)
_DECLARED_WITHIN_BYTES = 1024


@attrs.frozen
class Decoded:
    """A file's text, from which its exact bytes can be made again.

    Attributes:
        mark: The byte order mark, if any.
        encoding: What the file is declared to be in.
        is_known: Whether it is valid in that. If not, only its ASCII is read, and other bytes are escaped.
    """

    text: str
    mark: bytes
    encoding: str
    is_known: bool

    def encode(self, text: str) -> bytes:
        """The file's bytes with another text."""
        if not self.is_known:
            return self.mark + text.encode("ascii", "surrogateescape")
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError as error:
            character = ascii(error.object[error.start])
            raise BadEdit(f"{character} cannot be written in the file's encoding, {self.encoding}") from None


def decode(data: bytes, default: str) -> Decoded:
    """A file's text. `default` is its encoding unless it declares one."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    body = data.removeprefix(mark)
    encoding = _MARKS.get(mark) or declared(body) or default
    with suppress(UnicodeError):
        text = body.decode(encoding)
        if text.encode(encoding) == body:  # some encodings have two spellings of one character
            return Decoded(text, mark, encoding, is_known=True)
    return Decoded(body.decode("ascii", "surrogateescape"), mark, encoding, is_known=False)


def declared(data: bytes) -> str | None:
    """The encoding that a file names at its start, if that start can be written in it."""
    if found := _DECLARATION.match(data[:_DECLARED_WITHIN_BYTES]):
        name = found[1].decode()
        with suppress(LookupError, UnicodeError):
            return name if name.encode(name) == found[1] else None
    return None


class BadEdit(ValueError):
    """An edit cannot be made. The message is for the model."""


def create(text: str, encoding: str) -> bytes:
    """The bytes of a new file: in `encoding`, unless the text declares another."""
    encoding = declared(text.encode(errors="replace")) or encoding
    return Decoded("", b"", encoding, is_known=True).encode(text)


def replace(data: bytes, old: str, new: str, encoding: str) -> bytes:
    """`data` with its one `old` replaced. Line endings need not match, and `new` takes the file's.

    `encoding` is the file's, unless it declares another.
    """
    file = decode(data, encoding)
    text = file.text
    if "\0" in text:
        raise BadEdit("it is a binary file, or in an encoding that nothing declares")
    if not file.is_known and not (old + new).isascii():
        raise _unknown_encoding(file, "Use only ASCII in the old and the new text")
    if file.mark:
        old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if "\n" not in text and "\r" in text:
        old, new = old.replace("\n", "\r"), new.replace("\n", "\r")
    plain = text.replace("\r\n", "\n")
    found = _only_match(plain, old)
    start, end = (_offset(text, plain, position) for position in (found, found + len(old)))
    # In GBK, Big5 and Shift JIS, the second byte of a character can be any from that of "0" up.
    if not file.is_known and not text[start - 1 : start].isascii() and old[0] >= "0":
        raise _unknown_encoding(file, "The old text may start inside a character, so start it after a space")
    line_end = text.find("\n", start) if "\n" in text[start:] else text.rfind("\n")
    if line_end > 0 and text[line_end - 1] == "\r":
        new = new.replace("\n", "\r\n")
    edited = text[:start] + new + text[end:]
    result = file.encode(edited)
    if file.is_known and decode(result, encoding).text != edited:
        raise BadEdit(f"the file is in {file.encoding}, and would then be read in another encoding")
    return result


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


def _unknown_encoding(file: Decoded, advice: str) -> BadEdit:
    return BadEdit(
        f"the file is not valid {file.encoding}, and its real encoding is not declared. {advice}, "
        "or ask the user to declare the encoding"
    )
