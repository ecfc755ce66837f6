"""Follows a parsed line as the shell would, and gathers what its commands do."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._effects.shell.parser import (
    MAX_DEPTH,
    Command,
    Compound,
    Expansion,
    NotUnderstood,
    Parser,
    Pipe,
    Redirect,
    Script,
    Word,
)
from agentsensors._effects.shell.programs import is_program, judge
from agentsensors._effects.shell.rules import DEVICES, OTHER, SILENCE, Stream, Use, spelled_out, writes
from agentsensors._effects.shell.session import BUILTINS, ShellState, positional
from agentsensors._effects.shell.words import (
    ANYTHING,
    NAME,
    ONE_OF,
    RESERVED,
    SEVERAL,
    Words,
    expand,
    plain_path,
    plain_target,
    spelled,
    under,
)
from agentsensors._effects.targets import Step, WriteTarget, copy_of

# Agents repeat short lines, such as their test command. A long one holds a file, and comes once.
_LONGEST_CACHED = 4096
# Loops multiply the work, so it is metered in characters, and a line gets an amount linear in its length.
_FUEL, _FUEL_PER_CHARACTER, _FUEL_PER_STEP = 100_000, 40, 20
# These pass on a log's lines as they come, if perhaps only those at one end. Any other could hide a failure.
_KEEP_LINES = ("cat", "head", "tail", "tee", "less", "more", "ts", "agentsensors filter")
_SEARCHES = ("grep", "egrep", "fgrep", "rg", "awk")


def read_lines(lines: tuple[str, ...], programs: Mapping[str, str], folder: str = ".") -> Effects:
    """What `lines` would do, each in `folder`. `programs` gives the kinds that the user has declared."""
    read = _read if sum(map(len, lines)) <= _LONGEST_CACHED else _read.__wrapped__
    return read(lines, tuple(programs.items()), folder)


@lru_cache(maxsize=512)
def _read(lines: tuple[str, ...], programs: tuple[tuple[str, str], ...], folder: str) -> Effects:
    reader = _Reader(dict(programs))
    output = _together([reader.line(line, folder) for line in lines])
    targets = tuple(dict.fromkeys(map(plain_target, reader.targets)))
    is_unseen = any(one.how in ("some", "patch") for one in targets) or bool(reader.objection and not targets)
    return Effects(
        kind="shell",
        reads=_distinct(map(plain_path, output.files)),
        writes=_distinct(path for target in targets for path in _named(target)),
        opaque=reader.is_opaque or is_unseen,
        runs_tests=any(step.runs_tests for step in reader.steps),
        commands=lines,
        mixes_output=output.is_mixed,
        picks_lines=reader.picks_lines,
        targets=targets,
        reason=reader.objection,
        steps=tuple(reader.steps),
    )


def _distinct(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(posixpath.normpath, paths)))


def _named(target: WriteTarget) -> list[str]:
    """The paths that would change, as far as the line alone tells."""
    if target.how in ("some", "patch"):
        return []
    if target.sources and (target.sources[1:] or posixpath.basename(target.path) in ("", ".", "..")):
        return [copy_of(source, target.path) for source in target.sources]
    return [target.path]


def _together(streams: Iterable[Stream]) -> Stream:
    """The output of commands that run one after another."""
    heard = [stream for stream in streams if stream != SILENCE] or [SILENCE]
    if len(heard) == 1:
        return heard[0]
    files = tuple(file for one in heard for file in one.files)
    return Stream(
        files,
        is_names=all(one.is_names for one in heard),
        is_log=any(one.is_log for one in heard),
        is_mixed=True,
    )


@attrs.define
class _Reader:
    """Each method that follows a part of the line takes its input and returns its output.

    Every command is followed as if it ran, whatever branch it is in, so no write can hide behind a condition.

    Attributes:
        logs: The files to which the output of a test run or a script was redirected.
    """

    programs: Mapping[str, str]
    session: ShellState = attrs.field(init=False)
    fuel: int = 0
    depth: int = 0
    objection: str | None = None
    is_opaque: bool = False
    picks_lines: bool = False
    logs: set[str] = attrs.Factory(set)
    targets: dict[WriteTarget, None] = attrs.Factory(dict)
    steps: list[Step] = attrs.Factory(list)

    def object(self, reason: str, *, is_seen: bool = False) -> None:
        """Note why the line may write. Unless what it writes `is_seen`, it could be anything."""
        self.objection = self.objection or reason
        self.is_opaque |= not is_seen

    def line(self, line: str, folder: str) -> Stream:
        self.session, self.depth = ShellState(folder, self.object), 0
        self.fuel = _FUEL + _FUEL_PER_CHARACTER * len(line)
        if RESERVED.search(line):
            self.object("it holds control characters")
        try:
            return self._script(Parser(line).pipes(), OTHER)
        except NotUnderstood as error:
            self.object(f"{spelled(str(error))} is not understood")
            return OTHER

    def _script(self, pipes: Iterable[Pipe], stdin: Stream) -> Stream:
        return _together(self._pipe(pipe, stdin) for pipe in pipes)

    def _spend(self, characters: int) -> None:
        self.fuel -= _FUEL_PER_STEP + characters
        if self.fuel < 0:
            raise NotUnderstood("a line that expands to so much")

    @contextmanager
    def _inside(self, session: ShellState) -> Iterator[None]:
        self._spend(len(session.variables) + len(session.functions) + len(session.folder))
        outer, self.session = self.session, session
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise NotUnderstood(f"nesting more than {MAX_DEPTH} deep")
        yield
        self.depth -= 1
        self.session = outer

    def _pipe(self, pipe: Pipe, stream: Stream) -> Stream:
        if len(pipe.stages) == 1:
            with self.session.perhaps(pipe.conditional):
                return self._stage(pipe.stages[0], stream)
        for stage in pipe.stages:  # each runs in a subshell, so its `cd` and variables end with it
            with self._inside(self.session.copy()):
                stream = self._stage(stage, stream)
        return stream

    def _stage(self, stage: Command | Compound, stdin: Stream) -> Stream:
        is_heard = True
        earlier = len(self.steps)
        for redirect in stage.redirects:
            if redirect.operator in ("<", "<<", "<<-", "<<<"):
                source = self._input(redirect)
                if redirect.descriptor in ("", "0"):
                    stdin = source
            elif self._diverts(redirect) and redirect.descriptor in ("", "1", "&"):
                is_heard = False
        outputs = [path for step in self.steps[earlier:] for path in step.writes]
        words = [argument for word in stage.words for argument in self._expand(word)]
        with self._inside(self.session):
            if isinstance(stage, Command):
                output = self._command(stage, words, stdin)
            else:
                output = self._block(stage, words, stdin)
        self._spend(len(output.files))
        if output.is_log:
            self.logs.update(outputs)
        return output if is_heard else SILENCE

    def _input(self, redirect: Redirect) -> Stream:
        match redirect.operator, redirect.word:
            case "<", [Expansion(form="process", script=script)]:
                return self._subshell(script, OTHER)
            case "<", word:
                return Stream(tuple(under(self.session.folder, path) for path in self._expand(word)))
        return spelled_out(self._join(redirect.word))

    def _diverts(self, redirect: Redirect) -> bool:
        """Note what a redirect writes, and say whether it takes the output from the model."""
        paths = self._expand(redirect.word)
        if redirect.operator.endswith("&") and re.fullmatch(r"\d+|-", " ".join(paths)):
            return paths[0] not in ("1", "2")
        for path in paths or [ANYTHING]:
            if path not in DEVICES:
                self.object(f"it redirects output to {spelled(path)[:200]}", is_seen=True)
                self._add_step([], writes([path]))
        return paths not in (["/dev/stdout"], ["/dev/stderr"])

    def _add_step(self, words: Words, use: Use, settings: tuple[str, ...] = ()) -> None:
        folder, paths = self.session.folder, []
        for target in use.targets:
            self._spend(len(folder) * (1 + len(target.sources)))
            sources = tuple(under(folder, source) for source in target.sources)
            moved = attrs.evolve(target, path=under(folder, target.path), sources=sources)
            self.targets[moved] = None
            paths.append(plain_path(moved.path))
        if paths or not (use.commands or use.script):  # a wrapper's step is the command that it runs
            self._spend(len(folder))
            plain = tuple(map(spelled, words))
            self.steps.append(
                Step(plain, plain_path(folder), use.runs_tests, use.kind != "look", tuple(paths), settings)
            )

    def _expand(self, word: Word) -> list[str]:
        arguments = expand(word, self._value)
        self._spend(len(word) + sum(map(len, arguments)) + len(arguments))
        return arguments

    def _join(self, word: Word) -> str:
        """A word where the shell neither splits nor matches files, as in an assignment."""
        text = "".join(part if isinstance(part, str) else self._value(part) for part in word)
        self._spend(len(word) + len(text))
        return text

    def _value(self, expansion: Expansion) -> str:
        self._join(expansion.inner)  # for the commands in it
        match expansion.form:
            case "variable":
                value = self.session.value(expansion.name)
                self._spend(len(value))
                return value
            case "output":
                output = self._subshell(expansion.script, OTHER)
                if output.text is None:
                    return output.as_word
                return output.text.rstrip("\n")
            case "process":
                self._subshell(expansion.script, OTHER)
        return ANYTHING if expansion.form == "other" else NAME

    def _subshell(self, script: Script, stdin: Stream) -> Stream:
        with self._inside(self.session.copy()):
            output = self._script(script, stdin)
        # A command that may not run, or a loop, leaves the exact text in doubt.
        return output if len(script) == 1 else output.inexact()

    def _block(self, block: Compound, words: Words, stdin: Stream) -> Stream:
        if block.form == "subshell":
            return self._subshell(block.body, stdin)
        if block.form == "function":
            # A function named like a program would change what the tables say of that name in later lines.
            if not is_program(block.name, self.programs) and self.session.define(block.name, block.body):
                return SILENCE
            self.object(f"it defines a function {block.name[:80]}")
        outputs = []
        with self.session.perhaps(block.form != "group"):
            # A second round sees what the first assigned.
            for value in words if block.form == "for" else [""]:
                for _ in range(2 if block.form == "while" or SEVERAL in value else 1):
                    self._spend(0)
                    if block.form == "for":
                        self.session.bind(block.name, value.replace(SEVERAL, ONE_OF))
                    outputs.append(self._script(block.body, stdin))
        return _together(outputs).inexact()

    def _command(self, command: Command, words: Words, stdin: Stream) -> Stream:
        settings = []
        for name, word in command.assignments:
            value = self._join(word)
            settings.append(f"{name}={spelled(value)}")
            if not words:
                self.session.assign(name, value)
            elif (name, words[0]) != ("IFS", "read"):  # `IFS= read` affects that one command alone
                self.session.check(name, value)
        if not words:
            return OTHER if command.redirects else SILENCE
        if body := self.session.functions.get(words[0]):
            outer, self.session.arguments = self.session.arguments, positional(words[1:])
            output = self._script(body, stdin)
            self.session.arguments = outer
            return output.inexact()
        if words[0] in BUILTINS:
            self.session.run(words, stdin)
            return SILENCE
        return self._program(words, stdin, tuple(settings))

    def _program(self, words: Words, stdin: Stream, settings: tuple[str, ...]) -> Stream:
        self._spend(sum(map(len, words)) + len(stdin.text or "") // 8)
        name, use = judge(words, stdin, self.programs)
        if use.kind != "look":
            what = spelled(f"{name} {use.culprit}".strip())[:200]
            verdict = "can write" if use.kind == "write" else "is not known to only read"
            self.object(f"`{what}` {verdict}", is_seen=use.kind == "write")
        with self._inside(self.session.copy()):
            if use.folder:
                self.session.folder = under(self.session.folder, use.folder)
            self._add_step(words, use, settings)
            # What came in through the pipe already has the folder of the command that read it.
            inherited, folder = set(stdin.files), self.session.folder
            self._spend(len(folder) * len(use.output.files))
            files = (file if file in inherited else under(folder, file) for file in use.output.files)
            output = use.output._replace(files=tuple(files))
            if use.commands or use.script:  # a wrapper is judged by what it runs
                outputs = [self._program(command, stdin, settings) for command in use.commands]
                return _together([output, *outputs, self._inner_script(use.script, stdin)]).inexact()
        # A program may pick from a log on its input, or from one that the line has saved.
        if stdin.is_log and not use.runs_tests:
            self.picks_lines |= name not in _KEEP_LINES
        elif name in _SEARCHES and not use.runs_tests:
            self.picks_lines |= any(
                plain_path(under(self.session.folder, word)) in self.logs for word in words
            )
        is_log = use.runs_tests or use.kind == "unknown" or stdin.is_log
        return output._replace(is_log=is_log, is_mixed=stdin.is_mixed)

    def _inner_script(self, script: Words, stdin: Stream) -> Stream:
        """Follows `sh -c LINE NAME ARGUMENTS`."""
        if not script:
            return SILENCE
        line, name = [*script, NAME][:2]
        if ANYTHING in line:
            self.object("it runs a script that is not known")
        with self._inside(ShellState(self.session.folder, self.object, positional(script[2:]), {"0": name})):
            return self._script(Parser(line, self.depth).pipes(), stdin)
