"""A conversation's state and cut outputs on disk, where several processes can share them.

Each conversation has a folder in the user's cache that only the user can open. Its records are rows of
one SQLite file, which gives locking and all-or-nothing writes on every platform.
"""

import json
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from agentsensors import DirectoryStore
from agentsensors._standard import cache_folder
from agentsensors.adapters._wire import Json
from agentsensors.hosting import merge_state, state_changes

KEPT_DAYS = 14

_STATE = "state"
_LOCK_SECONDS = 30


class SavedConversation:
    """The saved side of one conversation. Nothing is written until there is something to keep.

    Attributes:
        folder: Its private folder, whose name is the host's and then the conversation's.
        store: Keeps its cut outputs.
    """

    _base: Json | None = None

    def __init__(self, host: str, conversation: str) -> None:
        self.folder = conversations_folder() / f"{host}-{file_name(conversation)}"
        self.store = DirectoryStore(self.folder)
        self._file = self.folder / "records.sqlite"

    def load(self) -> Json | None:
        """The state to resume from, or `None` for a new conversation."""
        state: Json | None = self.get(_STATE)
        self._base = state
        return state

    def save(self, state: Json) -> None:
        """Merge in what changed since the last `load` or `save`, keeping the changes of other processes."""
        changes = state_changes(self._base, state)
        if changes["parts"]:
            self._update(_STATE, lambda saved: merge_state(saved, changes))
        self._base = state

    def get(self, key: str) -> Any:
        """The JSON data under `key`, or `None`."""
        if not self._file.exists():
            return None
        with self._records() as records:
            return _read(records, key)

    def put(self, key: str, value: Any) -> Any:
        """Keep JSON data under `key`, and return what was there. `None` removes the key."""
        return self._update(key, lambda _: value)

    def _update(self, key: str, change: Callable[[Any], Any]) -> Any:
        """Replace the data under `key` by `change(data)` under a lock, and return the old data."""
        self.create()
        with self._records() as records:
            records.execute("BEGIN IMMEDIATE")
            old = _read(records, key)
            if (new := change(old)) is None:
                records.execute("DELETE FROM records WHERE key = ?", (key,))
            else:
                records.execute("REPLACE INTO records VALUES (?, ?)", (key, json.dumps(new)))
            records.commit()
        return old

    def create(self) -> None:
        """Make the records if they are new, and then remove conversations that are long over."""
        if not self._file.exists():
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self._file.touch(mode=0o600)  # SQLite would make it readable by all
            import shutil

            for used, folder in recent_conversations():
                if time.time() - used > KEPT_DAYS * 24 * 3600:
                    shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _records(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._file, _LOCK_SECONDS, isolation_level=None)) as records:
                # A killed hook still rolls back. Only a power cut could hurt, and waiting for the disk on
                # every tool call would cost more than the rest of the hook.
                records.execute("PRAGMA synchronous = OFF")
                records.execute("CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value TEXT)")
                yield records
        except sqlite3.Error as error:
            raise OSError(f"{self._file} cannot be used ({error}). Delete it to start afresh") from error


def conversations_folder() -> Path:
    return cache_folder() / "conversations"


def recent_conversations() -> list[tuple[float, Path]]:
    """When each saved conversation was last used, and its folder, the latest first."""
    found = []
    for folder in conversations_folder().glob("*-*"):
        with suppress(OSError):  # another process is sweeping
            found.append((folder.stat().st_mtime, folder))  # SQLite's journal touches it on each write
    return sorted(found, reverse=True)


def file_name(identifier: str) -> str:
    """A host's id as it is where that is a safe name for a file, and otherwise its hash."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,100}", identifier):
        return identifier
    import hashlib

    return hashlib.sha256(identifier.encode(errors="backslashreplace")).hexdigest()[:32]


def _read(records: sqlite3.Connection, key: str) -> Any:
    row = records.execute("SELECT value FROM records WHERE key = ?", (key,)).fetchone()
    return json.loads(row[0]) if row else None
