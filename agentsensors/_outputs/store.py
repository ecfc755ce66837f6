"""Where the originals of cut results are kept."""

import logging
import os
import sys
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Protocol

from agentsensors._core.state import State

logger = logging.getLogger("agentsensors")

HANDLE_LENGTH = 10
_KEY_LENGTH = 32
_CHUNK = 1 << 20


class Store(Protocol):
    """Text by key, shared between conversations and threads. A key is 32 hex digits of the text's hash."""

    def put(self, key: str, text: str) -> None:
        """Keep `text`, or raise."""

    def get(self, key: str) -> str | None:
        """The text under `key`, or `None` if it is gone."""


class MemoryStore:
    """Keeps outputs in this process and drops the least recently used.

    Args:
        max_bytes: The memory that outputs may take. The newest is kept even if it alone is larger.
    """

    def __init__(self, *, max_bytes: int = 64 * 2**20) -> None:
        self._max_bytes = max_bytes
        self._texts: OrderedDict[str, tuple[str, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def put(self, key: str, text: str) -> None:
        with self._lock:
            if key not in self._texts:
                self._texts[key] = (text, sys.getsizeof(text))
                self._size += self._texts[key][1]
            self._texts.move_to_end(key)
            while self._size > self._max_bytes and len(self._texts) > 1:
                _, (_, size) = self._texts.popitem(last=False)
                self._size -= size

    def get(self, key: str) -> str | None:
        with self._lock:
            if key not in self._texts:
                return None
            self._texts.move_to_end(key)
            return self._texts[key][0]


class DirectoryStore:
    """Keeps each output as the UTF-8 file `<key>.txt`, in a folder that processes may share.

    Nothing is ever removed; any file may be deleted at any time.

    Args:
        path: The folder, which is created on the first write.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = Path(path).expanduser().absolute()

    def put(self, key: str, text: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        staged = self._folder / f".{os.urandom(8).hex()}.tmp"
        try:
            staged.write_text(text, "utf-8", "surrogatepass", newline="")
            staged.replace(self._folder / f"{key}.txt")
        finally:
            staged.unlink(missing_ok=True)

    def get(self, key: str) -> str | None:
        try:
            return (self._folder / f"{key}.txt").read_bytes().decode("utf-8", "surrogatepass")
        except FileNotFoundError:
            return None
        except UnicodeDecodeError as error:  # what is left of it, which its key will show to be damaged
            return error.object.decode("utf-8", "replace")


class Outputs:
    """One conversation's view of a store: it can load only what it saved. Both calls may be slow."""

    __slots__ = ("_keys", "_store")

    def __init__(self, store: Store, keys: State) -> None:
        self._store = store
        self._keys = keys

    def save(self, text: str) -> str | None:
        """Keep `text` and return its handle, or `None` if the store failed."""
        key = _key_of(text)
        try:
            self._store.put(key, text)
        except Exception:
            logger.exception("The output store could not keep %d characters", len(text))
            return None
        self._keys.set(key[:HANDLE_LENGTH], key)
        return key[:HANDLE_LENGTH]

    def load(self, handle: str) -> str:
        """The text saved under `handle`.

        Raises:
            LookupError: It cannot be had. The message says why, in words for the model.
        """
        key = self._keys.get(handle)
        if not (isinstance(key, str) and key.isalnum()):
            raise LookupError(f"No output of this conversation has the handle {handle[:40]!r}.")
        try:
            text = self._store.get(key)
        except Exception as error:
            logger.exception("The output store could not read %s", handle)
            raise LookupError(f"Output {handle} could not be read ({type(error).__name__}).") from error
        if text is None:
            raise LookupError(f"Output {handle} is no longer stored.")
        if _key_of(text) != key:
            raise LookupError(f"The stored copy of output {handle} is damaged.")
        return text


def _key_of(text: str) -> str:
    import hashlib  # loads OpenSSL, which a pipeline that cuts nothing never needs

    digest = hashlib.sha256()
    for start in range(0, len(text), _CHUNK):
        digest.update(text[start : start + _CHUNK].encode("utf-8", "surrogatepass"))
    return digest.hexdigest()[:_KEY_LENGTH]
