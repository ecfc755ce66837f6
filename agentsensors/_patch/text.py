"""Replaces text in a file's bytes and leaves every other byte as it was."""

from agentsensors._patch.encodings import Decoded, declared, decode
from agentsensors._text.syntax import parse_python


class BadEdit(ValueError):
    """An edit cannot be made. The message is for the model."""


def create(text: str, encoding: str) -> bytes:
    """The bytes of a new file: in `encoding`, unless the text declares another."""
    encoding = declared(text.encode(errors="replace")) or encoding
    return _encode(Decoded("", b"", encoding, is_known=True), text)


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
    result = _encode(file, edited)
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


def _encode(file: Decoded, text: str) -> bytes:
    try:
        return file.encode(text)
    except UnicodeEncodeError as error:
        character = ascii(error.object[error.start])
        raise BadEdit(f"{character} cannot be written in the file's encoding, {file.encoding}") from None


def _unknown_encoding(file: Decoded, advice: str) -> BadEdit:
    return BadEdit(
        f"the file is not valid {file.encoding}, and its real encoding is not declared. {advice}, "
        "or ask the user to declare the encoding"
    )
