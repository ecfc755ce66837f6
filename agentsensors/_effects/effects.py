"""One answer to "what does this call do?", alike for a tool and a shell line."""

import posixpath

import attrs

from agentsensors._effects.catalogue import Action, Catalogue, Kind


@attrs.frozen(kw_only=True)
class Effects:
    """What a call does, as far as its name and arguments tell. Get it from `context.effects(call)`.

    Paths are spelled as the call spells them, after any `cd`. A relative one starts where the tools run.

    Attributes:
        kind: The tool's kind, as for `Action`.
        reads: The files whose text its result shows.
        writes: The paths that it can be seen to write.
        opaque: Whether it may write other paths too, as a script or an unknown tool may.
        runs_tests: Whether it starts a test runner.
        commands: The shell lines that it runs.
        mixes_output: Whether more than one command may print into its result.
    """

    kind: Kind
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    opaque: bool = False
    runs_tests: bool = False
    commands: tuple[str, ...] = ()
    mixes_output: bool = False

    @property
    def is_read_only(self) -> bool:
        """Whether it only reads, searches or keeps books: it writes nothing and runs no tests."""
        return not (self.writes or self.opaque or self.runs_tests)


def effects_of(action: Action, catalogue: Catalogue) -> Effects:
    """The effects of a call that the catalogue has classified as `action`."""
    match action.kind:
        case "read":
            return Effects(kind="read", reads=action.paths)
        case "write":
            return Effects(kind="write", writes=action.paths, opaque=not action.paths)
        case "shell" | "test":
            return _of_lines(action, catalogue)
    return Effects(kind=action.kind, opaque=action.kind in ("agent", "unknown"))


def _of_lines(action: Action, catalogue: Catalogue) -> Effects:
    from agentsensors._effects.shell import read_line  # its tables load with the first shell call
    from agentsensors._effects.shell.words import spelled

    lines = [read_line(line, catalogue.programs, action.cwd or ".") for line in action.commands]
    written = (path for line in lines for target in line.targets for path in target.named())
    return Effects(
        kind=action.kind,
        reads=tuple(posixpath.normpath(spelled(path)) for line in lines for path in line.shown),
        writes=tuple(dict.fromkeys(map(posixpath.normpath, written))),
        opaque=any(line.objection for line in lines) or (action.kind == "shell" and not lines),
        runs_tests=action.kind == "test" or any(line.runs_tests for line in lines),
        commands=action.commands,
        mixes_output=sum(line.printers for line in lines) > 1,
    )
