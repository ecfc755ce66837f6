"""Carries a shell script to another machine, and its output back, over a channel made for text.

The channel may add banners, change line endings, mix in errors or cut the middle out. So a script travels
as one line of printable ASCII, and its output comes back encoded, between marks, with a checksum.
"""

import base64
import os
import re
from collections.abc import Callable, Iterator
from hashlib import md5

from agentsensors._protocol import ToolResult
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.protocol import WorkspaceError

# Linux takes 128 KiB in one argument, and `run` may quote the line again for ssh, which lengthens it.
_MAX_LINE = 60_000
_ESCAPE_LENGTH = len(r"\0377")
# An interactive shell may act on `!`, and bash 3.2 expands `{a,b}` even in quotes within `"$(...)"`.
# The others would end the quotes or start an escape.
_UNSAFE = re.compile(rb"[^ -~]|['\\!{]")

# `od` is the POSIX way to encode, and `base64`, which nearly every machine has, is shorter and faster.
# The marks are put together by `printf`, so that a terminal's echo of the line does not hold them.
# The script is a function, since bash 3.2 takes a `case` pattern's `)` for the end of `$(`.
# Some BusyBox builds lack `cksum`. Their awk can work it out, slowly, so the reply is summed by `md5sum`.
_FRAME = r"""LC_ALL=C; export LC_ALL; unset CDPATH
code=base64 sum=cksum tools='cat head readlink tail tr'
command -v base64 >/dev/null || code='od -An -v -tx1'
if ! command -v cksum >/dev/null; then
  sum=md5sum tools="$tools awk md5sum od"
  crc() { od -An -v -tu1 | awk 'function add(b) { c = xor(c % B24 * 256, t[xor(int(c / B24), b)]) }
    BEGIN { B24 = 16777216; B31 = B24 * 128; for (b = 0; b < 256; b++) { c = b * B24
      for (i = 0; i < 8; i++) c = c < B31 ? c * 2 : xor(c % B31 * 2, 79764919); t[b] = c }; c = 0 }
    { for (i = 1; i <= NF; i++) add($i); size += NF }
    END { for (n = size; n > 0; n = int(n / 256)) add(n % 256)
      printf "%.0f %.0f", B31 * 2 - 1 - c, size }'; }
  cksum() { [ $# != 0 ] || { crc; echo; }; for f do crc <"$f" && printf ' %s\n' "$f"; done; }
fi
for t in $tools; do command -v $t >/dev/null || { printf '%s:lacks %s.\n' agentsensors $t; exit; }; done
main() {
SCRIPT
}
out=$(main 2>/dev/null </dev/null | $code)
printf '%s:%s\n%s\n' agentsensors "${code%% *}" "$out"
printf '%s:end %s.\n' agentsensors "$(printf %s "$out" | tr -d ' \t\n' | $sum)"
"""
_REPLY = re.compile(r"agentsensors:(base64|od)\s(.*)agentsensors:end (\w+)\s+[\d-]+\.", re.DOTALL)


def printing(data: bytes) -> str:
    """A shell command that prints exactly `data`."""
    return f"printf %b '{_escaped(data)}'"


def text_of(data: bytes) -> str:
    """A file's name as text. Bytes that are no UTF-8 survive the way back."""
    return data.decode("utf-8", "surrogateescape")


def bytes_of(text: str) -> bytes:
    """The reverse of `text_of`."""
    return text.encode("utf-8", "surrogateescape")


def exchange(run: Callable[[str], object], script: str) -> bytes:
    """Run a script through `run`, and return the bytes that it printed.

    Raises:
        WorkspaceError: `run` failed, or did not return the whole output.
    """
    framed = bytes_of(_FRAME.replace("SCRIPT", script))
    escaped = _escaped(framed)
    if len(escaped) <= _MAX_LINE:
        return _decoded(_call(run, f"sh -c \"$(printf %b '{escaped}')\""))
    # A script that is too long for a line goes into a private file, piece by piece.
    file = f'"${{TMPDIR:-/tmp}}/agentsensors-{os.urandom(12).hex()}"'
    sent = bytes_of(f"rm -f {file}\n") + framed
    for piece in _pieces(_escaped(sent)):
        _call(run, f"(umask 077; printf %b '{piece}' >>{file})")
    # Half a script must never run, and `run` may hide that a piece failed.
    return _decoded(_call(run, f"[ $(wc -c <{file}) = {len(sent)} ] && sh {file}"))


def _escaped(data: bytes) -> str:
    return _UNSAFE.sub(lambda found: b"\\0%03o" % found[0][0], data).decode("ascii")


def _pieces(escaped: str) -> Iterator[str]:
    """As much as fits in a line each time, without ending inside an escape."""
    start = 0
    while start < len(escaped):
        end = start + _MAX_LINE
        if (split_escape := escaped.find("\\", end - _ESCAPE_LENGTH, end)) >= 0:
            end = split_escape
        yield escaped[start:end]
        start = end


def _call(run: Callable[[str], object], line: str) -> str:
    try:
        reply = run(line)
    except Exception as error:
        # The message of a subprocess error repeats the whole line, and ends with the reason.
        reason = str(error)[-200:]
        raise WorkspaceError(f"The workspace's run() raised {type(error).__name__}: {reason}") from error
    if isinstance(reply, str):
        return reply
    if isinstance(reply, ToolResult):
        output, errors, status = reply.text, "", reply.exit_code or int(reply.is_error)
    elif hasattr(reply, "returncode") and getattr(reply, "stdout", None) is not None:
        output, errors = (_text(getattr(reply, stream, None)) for stream in ("stdout", "stderr"))
        status = reply.returncode
    else:
        raise WorkspaceError(
            "The workspace's run() must be synchronous, and return a ToolResult or a CompletedProcess with "
            f"its output captured. It returned a {type(reply).__name__} with no output."
        )
    if status:
        reason = (errors or output).strip()[-300:]
        raise WorkspaceError(f"The workspace's run() failed with status {status}: {reason}")
    return output


def _text(stream: str | bytes | None) -> str:
    if isinstance(stream, bytes):
        return stream.decode("utf-8", "replace")
    return stream or ""


def _decoded(output: str) -> bytes:
    if reply := _REPLY.search(output):
        code, body, digest = reply.groups()
        body = "".join(body.split())
        data = body.encode("ascii", "replace")
        if digest == checksum(data).split()[0] or digest == md5(data, usedforsecurity=False).hexdigest():
            if code == "base64":
                return base64.b64decode(body)
            return bytes.fromhex(body)
    if lacking := re.search(r"agentsensors:lacks (\w+)", output):
        raise WorkspaceError(f"The workspace's machine has no `{lacking[1]}`. Install coreutils there.")
    if "agentsensors:" in output:
        raise WorkspaceError(
            f"The workspace's run() cut or changed its output ({len(output):,} characters came back). "
            "Give ShellWorkspace a function that returns all of it."
        )
    raise WorkspaceError(
        "The workspace's run() did not return the line's output. It must run the line in a POSIX shell, "
        f"and return all that it prints. It returned {output.strip()[-200:]!r}."
    )
