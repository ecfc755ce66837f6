"""What a call means to do, in the gate's terms."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from agentsensors import Action, Catalogue, ToolCall

if TYPE_CHECKING:
    from agentsensors._effects.shell import Target

_OBJECTIONS = {
    "write": "it changes files",
    "agent": "a sub-agent could change files",
    "unknown": "it is not known to only read",
}


class Intent(NamedTuple):
    """What a call shows and writes.

    Attributes:
        objection: Why it needs a plan, as a clause, or `None` if it needs none.
        shown: The files that its result should show.
        paths: The files that a tool writes.
        targets: What a shell line can be seen to write.
        is_shell: Whether it runs shell lines.
    """

    objection: str | None = None
    shown: Sequence[str] = ()
    paths: Sequence[str] = ()
    targets: "Sequence[Target]" = ()
    is_shell: bool = False

    def written(self) -> Iterator[str]:
        """Every path that it is known to write. This looks at the disk."""
        yield from self.paths
        for target in self.targets:
            yield from target.paths()


def intent_of(call: ToolCall, action: Action, catalogue: Catalogue, root: Path, allow_tests: bool) -> Intent:
    if action.kind in _OBJECTIONS:
        return Intent(_OBJECTIONS[action.kind], paths=action.paths if action.kind == "write" else ())
    if action.kind == "shell" and not action.commands:
        return Intent("no command was found in its arguments")
    top = str(root).replace(os.sep, "/")
    folder = posixpath.join(top, posixpath.expanduser(action.cwd)) if action.cwd else top
    runs_tests = action.kind == "test"
    objection = _test_objection(call.args, action) if runs_tests and call.args else None
    shown: list[str] = []
    targets: list[Target] = []
    from agentsensors._effects.shell import read_line

    for line in action.commands:
        effects = read_line(line, catalogue.programs, folder)
        objection = objection or effects.objection
        runs_tests |= effects.runs_tests
        for path in effects.shown:
            shown.append(path.removeprefix(f"{top}/"))
        targets += effects.targets
    if runs_tests and not allow_tests:
        objection = objection or "tests may not run before then"
    return Intent(objection, shown, (), targets, action.kind == "shell")


def _test_objection(args: Mapping[str, Any], action: Action) -> str | None:
    """A test tool may hand its arguments to the runner, as in `args="-u"` or `update_snapshots=True`."""
    words = [f"--{name}" for name, value in args.items() if value is True]
    for value in args.values():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, str) and item not in action.commands:
                words += item.split()
    if not any(word.startswith("-") for word in words):
        return None
    from agentsensors._effects.shell import writing_test_flag

    flag = writing_test_flag(words)
    return flag and f"`{flag}` makes a test run write files"
