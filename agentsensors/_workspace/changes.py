"""The one record of what a call changed in the project. `context.changes(result)` gives it."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._workspace.paths import is_cache

ABSENT = ""
"""The fingerprint of a file that is not there."""

# Agents with only a shell edit through scripts: `python - <<EOF ... open("calc.py", "w") ...`.
_WRITING_CODE = re.compile(
    r"""\bopen\([^\n()]{1,200}["'](?:[wa]|r\+)[bt+]?["']|\.write_text\(|\bwriteFileSync\("""
)
_QUOTED_SOURCE = re.compile(r"""["']([\w./-]{1,200}\.(?:pyi?|[jt]sx?|go|rs|java|rb|php|c|h|cpp))\\?["']""")


class Change(NamedTuple):
    """What happened to one file.

    Attributes:
        before: Its fingerprint before the call: `""` if it was seen to be absent, `None` if nobody knows.
            Equal fingerprints mean equal contents and modes, in any call of any process.
        after: The same, after the call.
        was_committed: Whether git's last commit held it as it was, so that git can put it back.
    """

    before: str | None
    after: str | None
    was_committed: bool = False

    @property
    def how(self) -> Literal["created", "modified", "deleted"]:
        if self.after == ABSENT:
            return "deleted"
        return "created" if self.before == ABSENT else "modified"


@attrs.frozen(eq=False)
class Changes(Mapping[str, Change]):
    """The files that changed while a call ran, by their paths from the root, in order.

    Caches are left out, and so is what git ignores, unless the call names it. Whoever wrote is not known:
    it may have been a parallel call, or the user.

    Attributes:
        is_sure: Whether the files were seen. If not, these are the paths that the call itself shows.
        unnamed: Without `is_sure`, whether the call can be seen to edit files that it does not name.
        rewritten: Uncommitted files that were written and ended as they began, as by a stash and its pop.
            Only a local workspace shows them.
        refs: The branches and tags that were made, moved or deleted, each with its commits before and after.
            "HEAD" has the names of the branches, if another one was checked out.
        checked_out: The files that only followed `HEAD` to a commit that was there already, as in a pull.
        old_source: Gives the bytes that a changed Python file had before, or `None`. It may be slow.
    """

    _files: Mapping[str, Change] = attrs.Factory(dict)
    is_sure: bool = True
    unnamed: bool = False
    rewritten: tuple[str, ...] = ()
    refs: Mapping[str, tuple[str | None, str | None]] = attrs.Factory(dict)
    checked_out: frozenset[str] = frozenset()
    old_source: Callable[[str], bytes | None] = attrs.field(default=lambda path: None, repr=False)

    def __getitem__(self, path: str) -> Change:
        return self._files[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def shown_changes(effects: Effects, *, has_failed: bool) -> Changes:
    """What a call shows of its changes, for when the files cannot be seen."""
    if has_failed and not effects.commands:  # a shell line can write and then fail, and a tool cannot
        return Changes(is_sure=False)
    files = {posixpath.normpath(path): Change(None, None) for path in effects.writes}
    unnamed = effects.kind == "write" and not effects.targets
    for target in effects.targets:
        path = posixpath.normpath(target.path)
        if target.how == "folder":
            files.pop(path, None)
        elif target.how in ("patch", "some"):
            unnamed |= not is_cache(path)
        # A tool that moves a file names two entries, and does not say which is the source.
        elif target.how == "entry" and not target.sources and (effects.commands or len(files) == 1):
            files[path] = Change(None, ABSENT)
        elif path in files:
            files[path] = Change(None, None)
    for line in filter(_WRITING_CODE.search, effects.commands):
        files |= dict.fromkeys(map(posixpath.normpath, _QUOTED_SOURCE.findall(line)), Change(None, None))
    return Changes({path: files[path] for path in sorted(files) if not is_cache(path)}, False, unnamed)
