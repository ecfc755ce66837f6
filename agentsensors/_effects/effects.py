"""One answer to "what does this call do?", alike for a tool and a shell line."""

import re
import shlex

import attrs

from agentsensors._effects.catalogue import Action, Catalogue, Kind, items_of
from agentsensors._effects.targets import How, Step, WriteTarget, touches
from agentsensors._protocol import ToolCall

_REASONS = {"agent": "a sub-agent could change files", "unknown": "it is not known to only read"}
_ANY_RUNNER = "runner"
# A write tool's name, or the verb that it is given, tells when it does something else than write into a file.
_REMOVES = r"delete|remove|move|rename"
_MAKES_FOLDER = r"create_directory|mkdir"


@attrs.frozen(kw_only=True)
class Effects:
    """What a call does, as far as its name and arguments tell. Get it from `context.effects(call)`.

    Paths are spelled as the call spells them, after any `cd`. A relative one starts where the tools run.

    Attributes:
        kind: The tool's kind, as for `Action`.
        reads: The files whose text its result shows. Wildcards stay as they are.
        writes: The paths that it can be seen to write. Wildcards stay as they are.
        opaque: Whether it may write other paths too, as a script or an unknown tool may.
        runs_tests: Whether it starts a test runner.
        commands: The shell lines that it runs.
        mixes_output: Whether more than one command may print into its result.
        picks_lines: Whether the output of a test run or a script goes through a program that selects or
            rewrites lines, as in `pytest | grep PASSED`. `head`, `tail` and `tee` do not count.
        targets: `writes` in full: how each path is written, and the folders in which it writes unseen.
        reason: Why it may write, as a clause for a message, such as "`sed -i` can write". Otherwise `None`.
        steps: The simple commands of its shell lines, in order.
        root: The project's folder, if the pipeline watches one.
    """

    kind: Kind
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    opaque: bool = False
    runs_tests: bool = False
    commands: tuple[str, ...] = ()
    mixes_output: bool = False
    picks_lines: bool = False
    targets: tuple[WriteTarget, ...] = ()
    reason: str | None = None
    steps: tuple[Step, ...] = attrs.field(default=(), eq=False, repr=False)
    root: str | None = attrs.field(default=None, eq=False, repr=False)

    @property
    def is_read_only(self) -> bool:
        """Whether it only reads, searches or keeps books: it writes nothing and runs no tests."""
        return not (self.writes or self.opaque or self.runs_tests)

    def touches(self, glob: str) -> bool:
        """Whether the call can be seen to write a path that `glob` matches, however it spells the path.

        `app/migrations/*` is touched by `./app/migrations/1.py`, by its absolute path, and by `rm -rf app`.
        What a script writes cannot be seen, so a strict policy also asks `opaque`.

        Args:
            glob: A pattern from the project's root, as in `.gitignore`: `**` stands for any folders, a name
                without a slash matches at any depth, and a folder stands for all that is in it.
        """
        return any(touches(target, glob, self.root) for target in self.targets)


def effects_of(call: ToolCall, catalogue: Catalogue, root: str | None = None) -> Effects:
    """What `call` does, by what the catalogue knows of its tool and of the programs in its lines."""
    action = catalogue.classify(call)
    match action.kind:
        case "read":
            return Effects(kind="read", reads=action.paths)
        case "write":
            how: How = "content"
            if re.search(_MAKES_FOLDER, call.name):
                how = "folder"
            elif re.search(_REMOVES, call.name) or call.args.get("command") in ("delete", "rename"):
                how = "entry"
            targets = tuple(WriteTarget(path, how) for path in action.paths)
            return Effects(
                kind="write",
                writes=action.paths,
                opaque=not targets,
                targets=targets,
                reason="it changes files",
                root=root,
            )
        case "shell" if not action.commands:
            return Effects(kind="shell", opaque=True, reason="no command was found in its arguments")
        case "shell" | "test":
            return _of_lines(call, action, catalogue, root)
    return Effects(kind=action.kind, opaque=action.kind in _REASONS, reason=_REASONS.get(action.kind))


def _of_lines(call: ToolCall, action: Action, catalogue: Catalogue, root: str | None) -> Effects:
    from agentsensors._effects.shell.reader import read_lines  # its tables load with the first shell call

    effects = own = read_lines(action.commands, catalogue.programs, action.cwd or ".")
    if action.kind == "test" and (words := _runner_arguments(call, action)):
        runs = (shlex.join([runner, *words]) for runner in ("pytest", _ANY_RUNNER))  # it does not say which
        effects = read_lines(
            (*own.commands, *runs), {**catalogue.programs, _ANY_RUNNER: "test"}, action.cwd or "."
        )
    return attrs.evolve(
        effects,
        kind=action.kind,
        runs_tests=action.kind == "test" or own.runs_tests,
        commands=own.commands,
        mixes_output=own.mixes_output,
        steps=own.steps,
        root=root,
    )


def _runner_arguments(call: ToolCall, action: Action) -> list[str]:
    """A test tool may hand its arguments to the runner, as in `args="-u"` or `update_snapshots=True`."""
    words = [f"--{name}" for name, value in call.args.items() if value is True]
    for value in call.args.values():
        for item in items_of(value):
            if isinstance(item, str) and item not in action.commands:
                try:
                    words += shlex.split(item)
                except ValueError:  # an open quote
                    words += item.split()
    return words
