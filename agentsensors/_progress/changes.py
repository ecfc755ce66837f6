"""The edits that no test run has seen yet."""

import posixpath
import re
from collections.abc import Sequence

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._pipeline.state import State
from agentsensors._workspace.throwaway import throwaway_names

_PREFIX = "changed:"
_NO_EDIT = 0
_WORD = re.compile(r"[\w.-]+")


@attrs.frozen
class Changes:
    """Edits are numbered, and a run vouches for those up to the number at which it started.

    So an edit that lands while tests run beside it stays untested, in whichever order their states merge.
    """

    _state: State

    def count(self) -> int:
        """The number of the latest edit."""
        return self._state.total("edits")

    def add(self, paths: Sequence[str], effects: Effects) -> set[str]:
        """Take in a call with these effects, which changed `paths`.

        A script that reproduces a bug is not the work. So a throw-away file of the agent's own stops
        counting once the agent has run it or removed it.

        Returns:
            The names of the throw-away files and folders that the call removed.
        """
        removed = {posixpath.basename(one.path.rstrip("/")) for one in effects.targets if one.how == "entry"}
        if removed:
            removed &= {name for path in self._numbers() for name in _throwaway_parts(path)}
        if paths:
            number = self._state.add("edits")
            for path in paths:
                self._state.set(_PREFIX + posixpath.normpath(path), number)
        is_script = effects.opaque and not effects.runs_tests
        done_with = removed.union(_WORD.findall(" ".join(effects.commands)) if is_script else ())
        for path in self.paths() if done_with else ():
            if not done_with.isdisjoint(_throwaway_parts(path)):
                self._state.set(_PREFIX + path, _NO_EDIT)
        return removed

    def mark_tested(self, up_to: int) -> None:
        self._state.set("tested", max(up_to, self._state.get("tested", _NO_EDIT)))

    def paths(self) -> list[str]:
        """Every file that was changed."""
        return [path for path, number in self._numbers().items() if number > _NO_EDIT]

    def untested(self) -> list[str]:
        tested = self._state.get("tested", _NO_EDIT)
        return [path for path, number in self._numbers().items() if number > tested]

    def _numbers(self) -> dict[str, int]:
        keys = self._state.keys()
        return {key.removeprefix(_PREFIX): self._state.get(key) for key in keys if key.startswith(_PREFIX)}


def _throwaway_parts(path: str) -> list[str]:
    """Those of the file's name and its folders' names that mark it as throw-away."""
    # Without a root, an absolute path does not say how deep in the project it is. Only its name counts.
    path = f"project/{posixpath.basename(path)}" if posixpath.isabs(path) else path
    return [posixpath.basename(name) for name in throwaway_names(path, is_folder=False)]
