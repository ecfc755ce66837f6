"""The steps of `LocalWorkspace.write` as one script, so that a lost connection cannot come between them."""

import os
import posixpath
from collections.abc import Sequence
from shlex import quote

from agentsensors._workspace.channel import printing
from agentsensors._workspace.checksum import checksum
from agentsensors._workspace.protocol import FileChange

# With `flock` the lock dies with its process, and is the one that a `LocalWorkspace` takes. Without it,
# making a folder is the POSIX step that only one process can win.
_LOCK = """
if command -v flock >/dev/null; then
  exec 9<.; take() { flock -n 9; }; lock=$PWD
else
  lock=$PWD/.agentsensors-lock; take() { mkdir "$lock" && trap 'rmdir "$lock"' EXIT; }
fi
tries=0
until take 2>/dev/null; do
  [ $((tries += 1)) -le 400 ] && [ -w . ] || { echo "the lock on $lock could not be taken"; exit; }
  sleep 0.05 2>/dev/null || { sleep 1; tries=$((tries + 19)); }
done
"""

# Each takes the file, then the stem of the hidden files beside it. A copy carries the mode and the owner.
_STEPS = """
holds() { if [ "$2" ]; then [ -f "$1" ] && [ "$(echo $(cksum <"$1"))" = "$2" ]; else [ ! -e "$1" ]; fi; }
keep() { ln "$1" "$2.old" 2>/dev/null || cp -p "$1" "$2.old"; }
stage() {
  [ ! -e "$1" ] || cp -p "$1" "$2.new" || return
  if [ -e "$2.new" ] && [ ! -w "$2.new" ]; then chmod u+w "$2.new" && cat >"$2.new" && chmod u-w "$2.new"
  else cat >"$2.new"; fi
}
restore() {
  if [ ! -e "$2.old" ]; then rm -f "$1"; elif [ "$1" -ef "$2.old" ]; then :; else mv -f "$2.old" "$1"; fi ||
  { echo "Could not put back $1, whose original is $2.old."; stuck=1; return 1; }
}
"""


def write_script(changes: Sequence[FileChange]) -> str:
    """A script that prints any errors, and then `outcome:` with done, stale, failed or stuck."""
    checks, prepare, commit, undo = [], [], [], []
    folders = sorted({folder for change in changes for folder in _folders_above(change.path)})
    for number, folder in enumerate(map(quote, folders)):
        prepare.append(f"[ -d {folder} ] || {{ mkdir {folder} && made{number}=1; }}")
    tidy = []
    for number, change in enumerate(changes, 1):
        path = posixpath.join(".", change.path)
        file = quote(path)
        stem = quote(posixpath.join(posixpath.dirname(path), f".agentsensors-{os.urandom(8).hex()}"))
        checks.append(f"holds {file} '{'' if change.before is None else checksum(change.before)}'")
        if change.after is not None:
            prepare.append(
                f"{{ {_contents(file, change.before or b'', change.after)}; }} | stage {file} {stem}"
            )
            prepare.append(f"holds {stem}.new '{checksum(change.after)}'")
        if change.before is not None:
            prepare.append(f"keep {file} {stem}")
        swap = f"rm -f {file}" if change.after is None else f"mv -f {stem}.new {file}"
        commit.append(f"begun={number}; {swap}")
        tidy.append(f"rm -f {stem}.old {stem}.new")
        undo.append(f"{{ [ $begun -lt {number} ] || restore {file} {stem}; }} && {tidy[-1]}")
    undo += [f'[ -z "$made{n}" ] || rmdir {quote(folders[n])}' for n in reversed(range(len(folders)))]
    return "\n".join(
        [
            # Signals are ignored, so that a dropped connection does not stop the batch half way.
            f"(exec 2>&1; trap '' HUP INT TERM PIPE{_LOCK}{_STEPS}",
            _function("fresh", checks),
            _function("prepare", prepare),
            _function("commit", commit),
            "begun=0 stuck= outcome=failed",
            # Checked again after the slow step, since an editor takes no lock.
            "if fresh && prepare && fresh && commit; then outcome=done",
            *tidy,
            "else [ $begun != 0 ] || fresh || outcome=stale",
            *undo,
            'fi; [ -z "$stuck" ] || outcome=stuck; echo "outcome:$outcome")',
        ]
    )


def _function(name: str, steps: Sequence[str]) -> str:
    """A shell function that stops at the first step that fails."""
    return f"{name}() {{\n" + "".join(f"{step} || return\n" for step in steps) + ":; }"


def _folders_above(path: str) -> list[str]:
    parts = posixpath.join(".", path).split("/")
    return ["/".join(parts[:count]) for count in range(2, len(parts))]


def _contents(file: str, before: bytes, after: bytes) -> str:
    """Commands that print `after`. The start and the end that it shares with the file are not sent."""
    start = len(posixpath.commonprefix([before, after]))
    end = len(posixpath.commonprefix([before[start:][::-1], after[start:][::-1]]))
    head = f"head -c {start} {file}; " if start else ""
    tail = f"; tail -c +{len(before) - end + 1} {file}" if end else ""
    return head + printing(after[start : len(after) - end]) + tail
