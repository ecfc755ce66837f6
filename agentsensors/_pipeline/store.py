"""Where the originals of cut results are kept."""

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Container
from pathlib import Path
from typing import Protocol

from agentsensors._pipeline.state import State
from agentsensors._protocol import logger

HANDLE_LENGTH = 10
_KEY_LENGTH = 32
_CHUNK = 1 << 20
_FIRST_PRUNING = 32


class Store(Protocol):
    """Text by key, shared between conversations and threads. A key is 32 hex digits of the text's hash.

    If it also answers `key in store`, handles whose text is gone leave saved state sooner.
    """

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

    def __contains__(self, key: object) -> bool:
        return key in self._texts


class DirectoryStore:
    """Keeps each output as the UTF-8 file `<key>.txt`, in a folder that processes may share.

    Only their owner may read them. Nothing is ever removed; any file may be deleted at any time.

    Args:
        path: The folder, which is created on the first write.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = Path(path).expanduser().absolute()

    def put(self, key: str, text: str) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        staged = self._folder / f".{os.urandom(8).hex()}.tmp"
        try:
            staged.touch(mode=0o600)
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

    def __contains__(self, key: object) -> bool:
        return (self._folder / f"{key}.txt").exists()


class Handles:
    """The outputs that one conversation has saved. It can load no others, though the store is shared."""

    def __init__(self, store: Store, keys: State, cutters: State) -> None:
        self._store = store
        self._keys = keys
        self._cutters = cutters
        self._has_saved = False

    def save(self, text: str, cutter: str) -> str | None:
        """Keep `text`, which the middleware named `cutter` cut. Its handle, or `None` if the store failed."""
        key = _key_of(text)
        try:
            self._store.put(key, text)
        except Exception:
            logger.exception("The output store could not keep %d characters", len(text))
            return None
        handle = key[:HANDLE_LENGTH]
        self._keys.set(handle, key)
        self._cutters.set(handle, cutter)
        self._has_saved = True
        # Asking a store for every text is slow, so it happens only when the handles have doubled.
        if (count := len(self._keys.keys())) >= _FIRST_PRUNING and count.bit_count() == 1:
            self._prune()
        return handle

    def load(self, handle: str) -> str:
        key = self._keys.get(handle)
        if not (isinstance(key, str) and key.isalnum()):
            raise LookupError(
                f"No output of this conversation has the handle {handle[:40]!r}, or it is no longer stored."
            )
        try:
            text = self._store.get(key)
        except Exception as error:
            logger.exception("The output store could not read %s", handle)
            raise LookupError(f"Output {handle} could not be read ({type(error).__name__}).") from error
        if text is None:
            self.discard(handle)
            raise LookupError(f"Output {handle} is no longer stored.")
        if _key_of(text) != key:
            raise LookupError(f"The stored copy of output {handle} is damaged.")
        return text

    def cutter(self, handle: str) -> str | None:
        """The name of the middleware that saved an output."""
        name: str | None = self._cutters.get(handle)
        return name

    def prune_cheaply(self) -> None:
        """Drop the handles whose text is gone, if the store can tell without reading it.

        A conversation that has saved nothing since it was opened drops none: it may have been opened
        without its store, only to be looked at.
        """
        if self._has_saved and isinstance(self._store, Container):
            self._prune()

    def _prune(self) -> None:
        store = self._store
        try:
            for handle in self._keys.keys():  # noqa: SIM118 (a State is no dict)
                key = self._keys.get(handle, "")
                if not (key in store if isinstance(store, Container) else store.get(key) is not None):
                    self.discard(handle)
        except Exception:  # a store that cannot be reached has lost nothing
            logger.exception("The output store could not say which outputs it still has")

    def discard(self, handle: str) -> None:
        self._keys.discard(handle)
        self._cutters.discard(handle)


class Outputs:
    """A middleware's view of the store, as `context.store`. Saving and loading may be slow."""

    def __init__(self, handles: Handles, cutter: str) -> None:
        self._handles = handles
        self._cutter = cutter

    def save(self, text: str) -> str | None:
        """Keep `text` for `read_output` and return its handle, or `None` if the store failed."""
        return self._handles.save(text, self._cutter)

    def load(self, handle: str) -> str:
        """The text that this conversation saved under `handle`.

        Raises:
            LookupError: It cannot be had. The message says why, in words for the model.
        """
        return self._handles.load(handle)

    def discard(self, handle: str) -> None:
        """Give up a handle that this middleware saved, so that the conversation's state stops growing."""
        if self._handles.cutter(handle) == self._cutter:  # another may have saved the same text since
            self._handles.discard(handle)


def _key_of(text: str) -> str:
    import hashlib  # loads OpenSSL, which a pipeline that cuts nothing never needs

    digest = hashlib.sha256()
    for start in range(0, len(text), _CHUNK):
        digest.update(text[start : start + _CHUNK].encode("utf-8", "surrogatepass"))
    return digest.hexdigest()[:_KEY_LENGTH]
