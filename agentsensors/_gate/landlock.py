"""Runs a command with a folder read-only, for it and for all its children, by Linux's Landlock.

    python -I -S landlock.py PLACES -- COMMAND...

`PLACES` is a JSON list: the folder, the folders that stay writable, and the files to make for the command.

It runs as a script before every sandboxed line, so it imports only a little of the standard library. The
restriction lives in the process and ends with it: no file's mode is changed, so a crash locks nothing.
"""

import ctypes
import json
import os
import signal
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CANNOT_RUN = 126
"""The exit code when the command was not run, because it could not be confined. A shell uses it alike."""

# From <linux/landlock.h> and <linux/prctl.h>.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _SET_NO_NEW_PRIVS = 1, 1, 38
_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = 0b1_1111_1111 << 4  # folders, files, links, devices, sockets and pipes
_MOVE_BETWEEN_FOLDERS = 1 << 13  # from version 2
_TRUNCATE = 1 << 14  # from version 3

# Tools that keep a cache in the project, and the variable that tells each to keep it elsewhere.
_CACHE_VARIABLES = (
    *("RUFF_CACHE_DIR", "MYPY_CACHE_DIR", "HYPOTHESIS_STORAGE_DIRECTORY", "COVERAGE_FILE"),
    "CARGO_TARGET_DIR",
)


def version() -> int:
    """The version of Landlock that this system offers, or 0 if it offers none."""
    if sys.platform != "linux":
        return 0
    try:
        return _system_call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(read_only: Path, writable: list[Path]) -> None:
    """From now on, keep this process and its children from writing in `read_only`, but for `writable`.

    Raises:
        OSError: The system refused.
    """
    offered = version()
    on_files = _WRITE_FILE | (_TRUNCATE if offered >= 3 else 0)
    on_folders = on_files | _REMOVE_AND_MAKE | (_MOVE_BETWEEN_FOLDERS if offered >= 2 else 0)
    ruleset = _system_call(_CREATE_RULESET, struct.pack("=Q", on_folders), 8, 0)
    for path in [*_beside(read_only), *writable]:
        # What cannot be opened, or is on a file system that takes no rules, simply stays read-only.
        with suppress(OSError):
            # A rule holds for the file itself under all its names, and one of them could be in the project.
            if path.is_symlink() or (path.is_file() and path.stat().st_nlink > 1):
                continue
            descriptor = os.open(path, os.O_PATH)
            try:
                rule = struct.pack("=Qi", on_folders if path.is_dir() else on_files, descriptor)
                _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            finally:
                os.close(descriptor)
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    _system_call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _beside(folder: Path) -> Iterator[Path]:
    """Everything but `folder`, as the other entries of each folder above it.

    Landlock can only allow, and what it allows on a folder holds all the way down. So the folders above
    cannot be allowed themselves, and nothing new can be made directly in them.
    """
    for step in [folder, *folder.parents][:-1]:
        with suppress(OSError):
            yield from [entry for entry in step.parent.iterdir() if entry != step]


def _system_call(number: int, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(one) if isinstance(one, int) else one for one in (number, *arguments)]
    answer: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if answer < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return answer


def _own_temporary_folder(read_only: Path) -> Path:
    """A private folder that is the same for every line, so that caches and throw-away files last."""
    places = (Path(place).resolve() for place in (tempfile.gettempdir(), "/var/tmp", "/dev/shm"))
    folder = next(place for place in places if not place.is_relative_to(read_only))
    folder /= f"agentsensors-sandbox-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder


def _prepare(read_only: Path, writable: list[Path], outputs: list[Path]) -> dict[str, str]:
    """Make what the command could not make for itself, and return its environment."""
    for path in [*writable, *outputs, Path("~/.cache").expanduser()]:
        with suppress(OSError):  # then the command meets the same fault, and reports it
            if not (path.exists() or path.resolve().is_relative_to(read_only)):
                if path in outputs:
                    path.touch()
                else:
                    path.mkdir(parents=True)
    temporary = _own_temporary_folder(read_only)
    caches = temporary / "caches" / read_only.relative_to("/")
    caches.mkdir(parents=True, exist_ok=True)
    environment = {name: str(caches / name.lower()) for name in _CACHE_VARIABLES} | dict(os.environ)
    # pytest has no variable for its cache, but obeys this one of tox's if it names a folder.
    environment.setdefault("TOX_ENV_DIR", str(caches))
    usual = Path(tempfile.gettempdir()).resolve()
    if read_only.is_relative_to(usual) or usual.is_relative_to(read_only):
        environment["TMPDIR"] = str(temporary)
    return environment


def main() -> int:
    _, places, _, *command = sys.argv
    folder, writable, outputs = json.loads(places)
    folder, writable = Path(folder).resolve(), [*map(Path, writable)]
    try:
        environment = _prepare(folder, writable, [*map(Path, outputs)])
        restrict(folder, writable)
        # Python ignores these signals, and a child would inherit that: `yes | head` would then complain.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        sys.stderr.write(
            f"agentsensors: the line was not run, because the sandbox could not start: {error}\n"
        )
    return CANNOT_RUN


if __name__ == "__main__":
    sys.exit(main())
