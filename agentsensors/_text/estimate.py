"""An offline estimate of o200k tokens.

A text is seen in several views, each a string of one-byte codes: its bytes, their classes two or three at
a time, and its Unicode blocks. The estimate is the sum of a fitted weight for every code. Each step is one
call into C, so no Python code runs per character.
"""

from zlib import adler32

from agentsensors._text.token_weights import WEIGHTS

UNITS_PER_TOKEN = 128

_CHUNK = 1 << 14
_LOWER = b"abcdefghijklmnopqrstuvwxyz"
_DIGITS = b"0123456789"
_NOT_ASCII = bytes(range(128, 256))


def _grams(width: int, *classes: bytes) -> tuple[bytes, int]:
    """A table from bytes to classes, and the factor that packs `width` classes in a row into one byte."""
    table = bytearray(256)
    for number, members in enumerate(classes, 1):
        for byte in members:
            table[byte] = number
    return bytes(table), sum((256 * (len(classes) + 1)) ** place for place in range(width))


_GRAMS = (
    # Where words, numbers and punctuation meet, which is where the tokenizer first splits.
    _grams(
        2,
        *(_LOWER, _LOWER.upper(), _DIGITS, _NOT_ASCII),
        *b" |\r\n|\"'|.|,;:|_|-|=*#~|([{<|)]}>|/\\".split(b"|"),
    ),
    # Which letters follow which: common words are one token, and random letters are many.
    _grams(2, *(group + group.upper() for group in b"e a i o u t n r s l h cd mp bfgvwy jkqxz".split())),
    # Runs of digits, spaces, capitals and consonants.
    _grams(3, _LOWER + _NOT_ASCII, b"aeiouy", _LOWER.upper(), _DIGITS, b" "),
)
_MOST_UNITS_PER_ASCII = sum(map(max, WEIGHTS[: 1 + len(_GRAMS)]))


def estimate_tokens(text: str) -> int:
    """Estimate how many tokens `text` takes in the o200k_base encoding, without a tokenizer."""
    units = 0
    for start in range(0, len(text), _CHUNK):
        weights = b"".join(map(bytes.translate, views(text[start : start + _CHUNK]), WEIGHTS))
        # The low half of this checksum is the exact sum of up to 256 bytes, and far quicker than sum().
        for at in range(0, len(weights), 256):
            units += adler32(weights[at : at + 256], 0) & 0xFFFF
    return -(-units // UNITS_PER_TOKEN)


def is_surely_within(text: str, limit: int) -> bool:
    """Whether the estimate of an ASCII text is within `limit` whatever its characters, without making it."""
    return len(text) * _MOST_UNITS_PER_ASCII <= limit * UNITS_PER_TOKEN and text.isascii()


def views(text: str) -> list[bytes]:
    """The codes that each table of `WEIGHTS` prices. ASCII needs only the first few."""
    data = text.encode("utf-8", "surrogatepass")
    size = len(data)
    found = [data]
    for classes, factor in _GRAMS:
        packed = int.from_bytes(data.translate(classes), "little") * factor
        found.append(packed.to_bytes(size + 2, "little")[:size])
    if size > len(text):
        blocks = text.encode("utf-16-be", "surrogatepass")[::2].replace(b"\0", b"")
        found += [blocks, _ideographs(text, blocks)]
    return found


def _ideographs(text: str, blocks: bytes) -> bytes:
    """Chinese characters in GB 2312, which lists the common ones first and has `?` for the rare ones."""
    if not any(0x4E <= block <= 0x9F for block in set(blocks)):
        return b""
    return "".join([one for one in text if "\u4e00" <= one <= "\u9fff"]).encode("gb2312", "replace")
