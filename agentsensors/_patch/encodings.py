"""A file's encoding is what the file or the user declares, or else UTF-8. It is never guessed."""

import codecs
import re
from contextlib import suppress

import attrs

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
        codec = (self.encoding, "strict") if self.is_known else ("ascii", "surrogateescape")
        return self.mark + text.encode(*codec)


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
