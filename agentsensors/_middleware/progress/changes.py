"""The edits that no test run has seen yet."""

import posixpath
import re
from collections.abc import Iterable

import attrs

from agentsensors import Context, Effects, State, ToolResult

_PREFIX = "changed:"
# No test reads these. `.txt` is prose only by its name or folder, since requirements and fixtures use it too.
_PROSE = re.compile(
    r"(?i)\.(?:md|mdx|markdown|rst|adoc)$"
    r"|(?:^|/)(?:readme|licen[cs]e|copying|notice|authors|changes|changelog|news|notes|todo)(?:\.txt)?$"
    r"|(?:^|/)docs?/.*\.txt$"
)
# What commands leave behind: their logs, a saved diff, and anything straight in the temporary folder.
_BY_PRODUCT = re.compile(
    r"\.(?:log|out|diff|patch|bak|orig)$|(?:^|/)patch\.txt$|^/(?:var/)?tmp/[^/]*$|^/dev/"
)
# A file among the tests may be a fixture, whatever it looks like.
_AMONG_TESTS = re.compile(r"(?:^|/)(?:tests?|testdata|fixtures|__snapshots__)/(?!(?i:readme))")


def took_effect(effects: Effects, result: ToolResult, context: Context) -> bool:
    """Whether a call's writes may have happened. A shell line can write and then fail; a tool cannot."""
    return context.reached_tool and (bool(effects.commands) or not result.is_error)


def needs_testing(path: str) -> bool:
    """Whether a change to this file could alter what the tests say."""
    from agentsensors._project.snapshots import is_cache

    if is_cache(path):
        return False
    return bool(_AMONG_TESTS.search(path)) or not (_PROSE.search(path) or _BY_PRODUCT.search(path))


@attrs.frozen
class Changes:
    """Edits are numbered, and a run vouches for those up to the number at which it started.

    So an edit that lands while tests run beside it stays untested, in whichever order their states merge.
    """

    _state: State

    def count(self) -> int:
        """The number of the latest edit."""
        return self._state.total("edits")

    def add(self, paths: Iterable[str]) -> None:
        number = self._state.add("edits")
        for path in paths:
            self._state.set(_PREFIX + posixpath.normpath(path), number)

    def drop(self, path: str) -> None:
        """Treat the file as if it had never been written."""
        self._state.set(_PREFIX + path, None)

    def mark_tested(self, up_to: int) -> None:
        self._state.set("tested", max(up_to, self._state.get("tested", 0)))

    def paths(self) -> list[str]:
        """Every file that was changed."""
        return [key.removeprefix(_PREFIX) for key in self._state.keys() if key.startswith(_PREFIX)]  # noqa: SIM118

    def untested(self) -> list[str]:
        tested = self._state.get("tested", 0)
        return [path for path in self.paths() if self._state.get(_PREFIX + path) > tested]
