"""The checksum of POSIX `cksum`, which is the only one that every machine can compute."""

import zlib
from collections.abc import Iterable

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ALL_BITS = 0xFFFFFFFF


def checksum(data: bytes | Iterable[bytes]) -> str:
    """What `cksum` prints for some bytes, or for a stream of them: the CRC, a space and the size."""
    # zlib has the same polynomial with the bits in the other order, so bits are mirrored going in and out.
    crc, size = _ALL_BITS, 0
    for chunk in [data] if isinstance(data, bytes) else data:
        crc, size = zlib.crc32(chunk.translate(_MIRRORED), crc), size + len(chunk)
    length = size.to_bytes((size.bit_length() + 7) // 8, "little")
    crc = zlib.crc32(length.translate(_MIRRORED), crc)
    return f"{int.from_bytes(crc.to_bytes(4, 'little').translate(_MIRRORED), 'big')} {size}"
