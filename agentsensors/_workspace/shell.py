"""The workspace of a project on another machine. Each method is one script, and so one round trip."""

import os
import posixpath
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath
from shlex import quote
from typing import TYPE_CHECKING, Any, cast

from agentsensors._protocol import ToolResult
from agentsensors._workspace.channel import bytes_of, exchange, printing, text_of
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.protocol import (
    ENVIRONMENT_MARKS,
    MAX_ENTRIES,
    FileChange,
    PathInfo,
    WorkspaceError,
)
from agentsensors._workspace.shell_write import write_script

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_MAX_CACHED_BYTES = 64 * 2**20
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 4095
# Many files to a process, since starting one costs more than summing a file.
_PATHS_PER_COMMAND = 100

# As `os.path.realpath`. The `realpath` programs disagree about paths that do not exist yet.
# The `x` keeps `$(...)` from dropping the newlines that a link's target may end with.
_STAT = r"""
info() {
  case $1 in '~' | '~/'*) given=$HOME${1#?};; /*) given=$1;; *) given=$PWD/$1;; esac
  rest=$given at= hops=0
  while [ -n "$rest" ]; do
    part=${rest%%/*}
    case $rest in */*) rest=${rest#*/};; *) rest=;; esac
    if [ "$part" = .. ]; then at=${at%/*}
    elif [ "${part:-.}" = . ]; then :
    elif [ -L "$at/$part" ] && [ $((hops += 1)) -le 40 ]; then
      to=$(readlink "$at/$part" && echo x) || exit
      rest=${to%?x}/$rest
      case $to in /*) at=;; esac
    else at=$at/$part; fi
  done
  at=${at:-/} kind=missing flags=
  if [ -f "$at" ]; then kind=file; elif [ -d "$at" ]; then kind=folder; elif [ -e "$at" ]; then kind=other; fi
  [ -L "$given" ] && flags=L
  [ $kind = file ] && [ -x "$at" ] && flags=x$flags
  printf '%s\0%s\0%s\0' "$at" $kind "$flags"
}
"""

# POSIX `find` can neither print a file's kind nor see what a folder holds without a process for each.
_WALK = r"""
walk() {
  for p in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -L "$p" ]; then kind=link; elif [ -f "$p" ]; then kind=file; elif [ -d "$p" ]; then kind=folder
    elif [ -e "$p" ]; then kind=other; else continue; fi
    [ $((left -= 1)) -ge 0 ] || return
    printf '%s\0%s\0' "${p#./}" $kind
    if [ $kind = folder ] && [ $2 != 1 ] && enters "$p"; then walk "$p" $(($2 - 1)); fi
  done
}
"""


class ShellWorkspace:
    """A project on another machine, reached through a function that runs a shell line there.

    That machine needs a POSIX shell and its usual tools, and no Python. Nothing is run until a file is
    needed. A file that was fetched before is fetched again only if its checksum has changed.
    See `Workspace` for the methods.

    Args:
        run: Runs one line in a POSIX shell, in any folder, and returns all of its output. It is synchronous,
            and may be called from any thread, by one at a time.
        root: The absolute path of the project's folder on that machine.

    Raises:
        TypeError: `run` cannot be called.
        ValueError: `root` is not absolute.
    """

    def __init__(
        self, run: "Callable[[str], CompletedProcess[Any] | ToolResult]", root: str | os.PathLike[str]
    ) -> None:
        if not callable(run):
            raise TypeError(f"run must be a function that runs one shell line, not {run!r:.60}.")
        self._run = run
        self._root = PurePosixPath(root)
        if not self._root.is_absolute():
            raise ValueError(f"root must be an absolute path on the other machine, not {os.fspath(root)!r}.")
        self._cache: dict[str, bytes] = {}
        # `run` often feeds one long-lived shell, in which two lines at once would mix.
        self._one_at_a_time = threading.RLock()

    def __repr__(self) -> str:
        return f"ShellWorkspace({self._run!r}, {str(self._root)!r})"

    @property
    def root(self) -> PurePosixPath:
        return self._root

    def stat(self, paths: Sequence[str]) -> list[PathInfo]:
        valid = [".", *_valid(paths)]
        fields = self._fields(_STAT + "".join(f"info {quote(path)}\n" for path in valid)) if paths else []
        found = {}
        for path, at, kind, flags in zip(valid, fields[::3], fields[1::3], fields[2::3], strict=False):
            real, top = PurePosixPath(at), fields[0]
            relative = real.relative_to(top).as_posix() if real.is_relative_to(top) else None
            found[path] = PathInfo(real, relative, cast(Any, kind), "L" in flags, is_executable="x" in flags)
        return [found.get(path) or PathInfo(self._root, None, "invalid") for path in paths]

    def walk(
        self, folder: str = ".", *, skip: Sequence[str] = (), depth: int | None = None
    ) -> dict[str, str]:
        if not _valid([folder]):
            return {}
        patterns = " | ".join("*".join(map(quote, pattern.split("*"))) for pattern in skip) or "''"
        unmarked = " && ".join(f'[ ! -e "$1/{mark}" ]' for mark in ENVIRONMENT_MARKS)
        fields = self._fields(
            f"{_WALK}enters() {{ case ${{1#.}} in {patterns}) return 1;; esac; {unmarked}; }}\n"
            f"left={MAX_ENTRIES}; cd -P {_operand(folder)} && walk . {depth or 0}"
        )
        return dict(zip(fields[::2], fields[1::2], strict=True))

    def read(self, paths: Sequence[str], *, limit: int | None = None) -> dict[str, bytes]:
        wanted = _valid(paths)
        if not wanted:
            return {}
        with self._one_at_a_time:
            held = {path: self._cache[path] for path in wanted if path in self._cache}
            show = "cat" if limit is None else f"head -c {limit}"
            replies = self._each(
                f'get() {{ [ -f "$1" ] && {show} <"$1" && printf + || printf -; }}\n'
                f'same() {{ case $known in *"\n$2 $1\n"*) printf =;; *) get "$1";; esac; }}\n'
                f'known="\n$({_sums(held)})\n"',
                [
                    f"same {_operand(path)} '{checksum(held[path])}'"
                    if path in held
                    else f"get {_operand(path)}"
                    for path in wanted
                ],
            )
            found = {}
            for path, reply in zip(wanted, replies, strict=True):
                if reply == b"=":
                    found[path] = held[path][:limit]
                elif reply.endswith(b"+"):
                    found[path] = reply[:-1]
            self._remember({path: data for path, data in found.items() if len(data) != limit})
        return found

    def checksums(self, paths: Sequence[str]) -> dict[str, str]:
        wanted = _valid(paths)
        # `cksum` ends each name with a newline, so a name that holds one is asked about alone.
        odd = [path for path in wanted if "\n" in path]
        commands = [f"[ -f {_operand(path)} ] && cksum <{_operand(path)}" for path in odd]
        plain = _sums(path for path in wanted if "\n" not in path)
        listing, *replies = map(text_of, self._each("", [plain, *commands])) if wanted else [""]
        rows = [line.split(" ", 2) for line in listing.split("\n") if line]
        found = {name.removeprefix("./"): f"{crc} {size}" for crc, size, name in rows}
        return found | {path: reply.strip() for path, reply in zip(odd, replies, strict=True) if reply}

    def write(self, changes: Sequence[FileChange]) -> bool:
        output = text_of(self.shell(write_script(changes)))
        errors, _, outcome = output.rstrip().rpartition("outcome:")
        reason = " ".join((errors or output).split())[-500:]
        if outcome == "stuck":
            raise WorkspaceError(reason)
        if outcome not in ("done", "stale"):
            raise OSError(reason)
        return outcome == "done"

    def git(self, commands: Sequence[Sequence[str]], *, stdin: bytes = b"") -> list[bytes | None]:
        replies = self._each(
            "unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; export GIT_NO_LAZY_FETCH=1 GIT_TERMINAL_PROMPT=0\n"
            f"input() {{ {printing(stdin)}; }}",
            [f"input | git {' '.join(map(quote, one))} && printf + || printf -" for one in commands],
        )
        return [reply[:-1] if reply.endswith(b"+") else None for reply in replies]

    def _remember(self, files: dict[str, bytes]) -> None:
        for path, data in files.items():
            self._cache.pop(path, None)  # so that the least recently read comes first
            self._cache[path] = data
        excess = sum(map(len, self._cache.values())) - _MAX_CACHED_BYTES
        while excess > 0:
            excess -= len(self._cache.pop(next(iter(self._cache))))

    def _each(self, preamble: str, commands: Sequence[str]) -> list[bytes]:
        """What each command printed. No file can hold the boundary, since it is new and random."""
        boundary = os.urandom(12).hex()
        lines = [preamble, f"b() {{ printf {boundary}; }}", *(f"{command}; b" for command in commands)]
        return self.shell("\n".join(lines)).split(boundary.encode())[:-1]

    def _fields(self, script: str) -> list[str]:
        return text_of(self.shell(script)).split("\0")[:-1]

    def shell(self, script: str) -> bytes:
        """What a POSIX shell script prints to standard output when it is run in the root."""
        with self._one_at_a_time:  # the last byte shows that the script ran to its end
            output = exchange(
                self._run, f"cd -P {quote(str(self._root))} || {{ printf R; exit; }}\n{script}\nprintf E"
            )
        if output == b"R":
            raise WorkspaceError(f"The root {self._root} is no folder on the machine that run() reaches.")
        if not output.endswith(b"E"):
            raise WorkspaceError(f"The shell that run() reaches stopped half way, in {self._root}.")
        return output[:-1]


def _valid(paths: Iterable[str]) -> list[str]:
    """The paths that a file could have, each once."""
    valid = []
    for path in dict.fromkeys(paths):
        try:
            data = bytes_of(path)
        except UnicodeError:
            continue
        longest = max(map(len, data.split(b"/")))
        if b"\0" not in data and len(data) <= _MAX_PATH_BYTES and longest <= _MAX_NAME_BYTES:
            valid.append(path)
    return valid


def _operand(path: str) -> str:
    """A word for a path, which no program can take for an option."""
    return quote(posixpath.join(".", path))


def _sums(paths: Iterable[str]) -> str:
    """A command that prints `cksum`'s line for each regular file. Reading a pipe would block."""
    operands = " ".join(map(_operand, paths))
    return (
        f'set --; for p in {operands}; do [ -f "$p" ] && set -- "$@" "$p"; '
        f'[ $# -lt {_PATHS_PER_COMMAND} ] || {{ cksum "$@"; set --; }}; done; [ $# = 0 ] || cksum "$@"'
    )
