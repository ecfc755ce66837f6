"""Follows a parsed line as the shell would, and gathers what its commands do."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice

import attrs

from agentsensors._effects.shell.parser import Parser
from agentsensors._effects.shell.programs import is_program, judge
from agentsensors._effects.shell.rules import OTHER, SILENCE, Stream, Use, is_device, writes
from agentsensors._effects.shell.scanner import (
    MAX_DEPTH,
    Block,
    Command,
    Expansion,
    NotUnderstood,
    Pipe,
    Redirect,
    Script,
    Word,
)
from agentsensors._effects.shell.session import Session
from agentsensors._effects.shell.words import (
    ANYTHING,
    NAME,
    ONE_OF,
    SEVERAL,
    Words,
    expand,
    has_reserved_characters,
    is_plain,
    join,
    moved_under,
    plain_path,
    plain_target,
    spelled,
    under,
)
from agentsensors._effects.targets import Step, WriteTarget

# Agents repeat short lines, such as their test command. A long one holds a file, and comes once.
_LONGEST_CACHED = 4096
# Loops multiply the work, so it is metered in characters, and a line gets an amount linear in its length.
_FUEL, _FUEL_PER_CHARACTER, _FUEL_PER_STEP = 100_000, 40, 20
# These pass on a log's lines as they come, if perhaps only those at one end. Any other could hide a failure.
_KEEP_LINES = frozenset({"cat", "head", "tail", "tee", "less", "more", "ts", "agentsensors filter"})
_SEARCHES = frozenset({"grep", "egrep", "fgrep", "rg", "awk"})


@attrs.frozen
class LineEffects:
    """What a line does.

    Attributes:
        objection: Why it is not known to leave files alone, as a clause, or `None` if it is.
        runs_tests: Whether it starts a test runner.
        shown: The files whose lines reach its output, as paths or glob patterns.
        targets: What it can be seen to write.
        is_opaque: Whether a part of it could write anything at all.
        printers: How many of its pipes may print something.
        picks_lines: Whether a program selects or rewrites the lines that a test run or a script prints.
        steps: Its simple commands, in order.
    """

    objection: str | None
    runs_tests: bool
    shown: tuple[str, ...]
    targets: tuple[WriteTarget, ...]
    is_opaque: bool
    printers: int
    picks_lines: bool
    steps: tuple[Step, ...]


def read_line(line: str, programs: Mapping[str, str], folder: str = ".") -> LineEffects:
    """What `line` would do in `folder`. `programs` gives the kinds that the user has declared."""
    read = _read if len(line) <= _LONGEST_CACHED else _read.__wrapped__
    return read(line, tuple(programs.items()), folder)


@lru_cache(maxsize=512)
def _read(line: str, programs: tuple[tuple[str, str], ...], folder: str) -> LineEffects:
    reader = _Reader(dict(programs), Session(folder), _FUEL + _FUEL_PER_CHARACTER * len(line))
    shown: tuple[str, ...] = ()
    if has_reserved_characters(line):
        reader.object("it holds control characters")
    try:
        shown = reader.script(Parser(line).pipes(), OTHER).files
    except NotUnderstood as error:
        reader.object(f"{spelled(str(error))} is not understood")
    return LineEffects(
        reader.objection,
        reader.runs_tests,
        tuple(dict.fromkeys(map(plain_path, shown))),
        tuple(dict.fromkeys(map(plain_target, reader.targets))),
        reader.is_opaque or bool(reader.objection and not reader.targets),
        reader.printers,
        reader.picks_lines,
        tuple(reader.steps),
    )


def _together(streams: Iterable[Stream]) -> Stream:
    """The output of commands that run one after another."""
    heard = [stream for stream in streams if stream != SILENCE] or [SILENCE]
    if len(heard) == 1:
        return heard[0]
    files = tuple(file for one in heard for file in one.files)
    return Stream(files, is_names=all(one.is_names for one in heard), is_log=any(one.is_log for one in heard))


@attrs.define
class _Reader:
    """Each method that follows a part of the line takes its input and returns its output.

    Every command is followed as if it ran, whatever branch it is in, so no write can hide behind a condition.

    Attributes:
        logs: The files to which the output of a test run or a script was redirected.
    """

    programs: Mapping[str, str]
    session: Session
    fuel: int
    depth: int = 0
    objection: str | None = None
    runs_tests: bool = False
    is_opaque: bool = False
    printers: int = 0
    picks_lines: bool = False
    logs: set[str] = attrs.Factory(set)
    targets: dict[WriteTarget, None] = attrs.Factory(dict)
    steps: list[Step] = attrs.Factory(list)

    def object(self, reason: str | None, *, is_seen: bool = False) -> None:
        """Note why the line may write. Unless what it writes `is_seen`, it could be anything."""
        if reason:
            self.objection = self.objection or reason
            self.is_opaque |= not is_seen

    def script(self, pipes: Iterable[Pipe], stdin: Stream) -> Stream:
        outputs = []
        before, total = self.printers, 0
        for pipe in pipes:
            self.printers = 0  # a block or a script in this pipe leaves its own count here
            outputs.append(self._pipe(pipe, stdin))
            total += 0 if outputs[-1] == SILENCE else max(self.printers, 1)
        self.printers = max(before, total)
        return _together(outputs)

    def _spend(self, characters: int) -> None:
        self.fuel -= _FUEL_PER_STEP + characters
        if self.fuel < 0:
            raise NotUnderstood("a line that expands to so much")

    @contextmanager
    def _inside(self, session: Session) -> Iterator[None]:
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

    def _stage(self, stage: Command | Block, stdin: Stream) -> Stream:
        is_heard = True
        earlier = len(self.targets)
        for redirect in stage.redirects:
            if redirect.operator in ("<", "<<", "<<-", "<<<"):
                source = self._input(redirect)
                stdin = source if redirect.descriptor in ("", "0") else stdin
            elif self._diverts(redirect) and redirect.descriptor in ("", "1", "&"):
                is_heard = False
        outputs = [target.path for target in islice(reversed(self.targets), len(self.targets) - earlier)]
        words = [argument for word in stage.words for argument in self._expand(word)]
        with self._inside(self.session):
            if isinstance(stage, Command):
                output = self._command(stage, words, stdin)
            else:
                output = self._block(stage, words, stdin)
        self._spend(len(output.files))
        self.logs.update(outputs if output.is_log else ())
        return output if is_heard else SILENCE

    def _input(self, redirect: Redirect) -> Stream:
        match redirect.operator, redirect.word:
            case "<", [Expansion(form="process", script=script)]:
                return self._subshell(script, OTHER)
            case "<", word:
                return Stream(tuple(under(self.session.folder, path) for path in self._expand(word)))
        text = self._join(redirect.word)
        return Stream(is_names=all(map(is_plain, text.split())), text=text)

    def _diverts(self, redirect: Redirect) -> bool:
        """Note what a redirect writes, and say whether it takes the output from the model."""
        paths = self._expand(redirect.word)
        if redirect.operator.endswith("&") and len(paths) == 1 and (paths[0].isdigit() or paths[0] == "-"):
            return paths[0] not in ("1", "2")
        for path in paths or [ANYTHING]:
            if not is_device(path):
                self.object(f"it redirects output to {spelled(path)[:200]}", is_seen=True)
                self._add_step([], writes([path]))
        return paths not in (["/dev/stdout"], ["/dev/stderr"])

    def _add_step(self, words: Words, use: Use, settings: tuple[str, ...] = ()) -> None:
        folder, paths = self.session.folder, []
        for target in use.targets:
            self._spend(len(folder) * (1 + len(target.sources)))
            moved = moved_under(folder, target)
            self.targets[moved] = None
            paths.append(plain_path(moved.path))
        if paths or not (use.commands or use.script):  # a wrapper's step is the command that it runs
            self._spend(len(folder))
            plain, may_write = tuple(map(spelled, words)), use.kind != "look"
            self.steps.append(
                Step(plain, plain_path(folder), use.runs_tests, may_write, tuple(paths), settings)
            )

    def _expand(self, word: Word) -> list[str]:
        arguments = expand(word, self._value)
        self._spend(len(word) + sum(map(len, arguments)) + len(arguments))
        return arguments

    def _join(self, word: Word) -> str:
        text = join(word, self._value)
        self._spend(len(word) + len(text))
        return text

    def _value(self, expansion: Expansion) -> str:
        self._join(expansion.inner)  # for the commands in it
        match expansion.form:
            case "variable":
                value = self.session.value(expansion.name)
                self._spend(len(value))
                return value
            case "trimmed":
                if is_plain(self.session.value(expansion.name)):
                    return NAME
                return ANYTHING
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
            output = self.script(script, stdin)
        # A command that may not run, or a loop, leaves the exact text in doubt.
        if len(script) == 1:
            return output
        return attrs.evolve(output, text=None)

    def _block(self, block: Block, words: Words, stdin: Stream) -> Stream:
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
                        self.object(self.session.bind(block.name, value.replace(SEVERAL, ONE_OF)))
                    outputs.append(self.script(block.body, stdin))
        return attrs.evolve(_together(outputs), text=None)

    def _command(self, command: Command, words: Words, stdin: Stream) -> Stream:
        settings = []
        for name, word in command.assignments:
            value = self._join(word)
            settings.append(f"{name}={spelled(value)}")
            if not words:
                self.object(self.session.assign(name, value))
            elif (name, words[0]) != ("IFS", "read"):  # `IFS= read` affects that one command alone
                self.object(Session.objection_to(name, value))
        if not words:
            return OTHER if command.redirects else SILENCE
        if body := self.session.functions.get(words[0]):
            with self.session.calling(words[1:]):
                return attrs.evolve(self.script(body, stdin), text=None)
        if self.session.is_builtin(words[0]):
            self.object(self.session.run(words, stdin))
            return SILENCE
        return self._program(words, stdin, tuple(settings))

    def _program(self, words: Words, stdin: Stream, settings: tuple[str, ...]) -> Stream:
        self._spend(sum(map(len, words)) + len(stdin.text or "") // 8)
        name, use = judge(words, stdin, self.programs)
        self.runs_tests |= use.runs_tests
        if use.kind in ("write", "unknown"):
            what = spelled(f"{name} {use.culprit}".strip())[:200]
            verdict = "can write" if use.kind == "write" else "is not known to only read"
            self.object(f"`{what}` {verdict}", is_seen=use.kind == "write")
        if not (use.commands or use.script):  # a wrapper is judged by what it runs
            self.picks_lines |= not use.runs_tests and self._picks(name, words, stdin)
            if use.runs_tests or use.kind == "unknown" or stdin.is_log:
                use = attrs.evolve(use, output=attrs.evolve(use.output, is_log=True))
        if not (use.folder or use.commands or use.script):
            return self._apply(words, use, stdin, settings)
        with self._inside(self.session.copy()):
            self.session.folder = under(self.session.folder, use.folder)
            return self._apply(words, use, stdin, settings)

    def _picks(self, name: str, words: Words, stdin: Stream) -> bool:
        """Whether a program picks from a log: one on its input, or one that the line has saved."""
        if stdin.is_log:
            return name not in _KEEP_LINES
        return name in _SEARCHES and any(under(self.session.folder, word) in self.logs for word in words)

    def _apply(self, words: Words, use: Use, stdin: Stream, settings: tuple[str, ...]) -> Stream:
        self._add_step(words, use, settings)
        inherited = set(stdin.files)
        self._spend(len(self.session.folder) * len(use.output.files))
        # What came in through the pipe already has the folder of the command that read it.
        files = (file if file in inherited else under(self.session.folder, file) for file in use.output.files)
        outputs = [attrs.evolve(use.output, files=tuple(files))]
        outputs += [self._program(command, stdin, settings) for command in use.commands]
        if use.script:
            line, *parameters = use.script
            if ANYTHING in line:
                self.object("it runs a script that is not known")
            with self._inside(Session.for_script(self.session.folder, parameters)):
                outputs.append(self.script(Parser(line, self.depth).pipes(), stdin))
        output = _together(outputs)
        if use.commands or use.script:
            return attrs.evolve(output, text=None)
        return output
