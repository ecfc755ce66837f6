"""What a rule says about one run of a program, and the declarative rule that fits most programs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, reduce
from typing import Literal, TypeAlias

import attrs

from agentsensors._effects.shell.words import ANYTHING, NAME, Words, is_literal, is_several, under
from agentsensors._effects.targets import How, WriteTarget

_DEVICES = frozenset({"/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2"})


@cache
def _flags(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


@attrs.frozen
class Arguments:
    """Wherever a method takes flags, they are one string with spaces between them.

    Attributes:
        options: Each flag with its value, which is empty if it has none.
        abbreviates: Whether the program takes `--out` for `--output`.
    """

    options: list[tuple[str, str]]
    operands: list[str]
    abbreviates: bool = True

    @property
    def is_doubtful(self) -> bool:
        """Whether an expansion could turn into an option."""
        return not all(is_literal(flag) for flag, _ in self.options)

    def has(self, flags: str) -> bool:
        """Whether one of `flags` is there, spelled in full."""
        return not _flags(flags).isdisjoint(flag for flag, _ in self.options)

    def find(self, flags: str) -> str | None:
        """The first option that could be one of `flags`."""
        return next((flag for flag, _ in self._matching(flags)), None)

    def values(self, flags: str) -> list[str]:
        return [value for _, value in self._matching(flags)]

    def other_than(self, flags: str) -> str | None:
        """The first option that is not among `flags`."""
        return next((flag for flag, _ in self.options if flag not in _flags(flags)), None)

    def has_more_operands_than(self, count: int) -> bool:
        return len(self.operands) > count or any(map(is_several, self.operands))

    def _matching(self, flags: str) -> Iterator[tuple[str, str]]:
        return (option for option in self.options if _is_among(option[0], flags, self.abbreviates))


def _is_among(flag: str, flags: str, abbreviates: bool) -> bool:
    if flag in _flags(flags):
        return True
    return abbreviates and flag.startswith("--") and any(one.startswith(flag) for one in _flags(flags))


def split(
    words: Iterable[str],
    valued: str = "",
    *,
    attached: str = "",
    in_order: bool = False,
    clusters: bool = True,
    abbreviates: bool = True,
) -> Arguments:
    """Sort `words` into options and operands.

    Args:
        valued: The flags that take a value.
        attached: The short flags whose value, if any, is in the same word, such as sed's `-i.bak`.
        in_order: Whether options end at the first operand, as for a program that runs another.
        clusters: Whether `-ab` is `-a -b`. If not, `--ab` is `-ab`, as in Go.
    """
    arguments = Arguments([], [], abbreviates)
    rest = iter(words)
    for word in rest:
        if word == "--":
            break
        if word == "-" or not word.startswith(("-", ANYTHING)):
            arguments.operands.append(word)
            if in_order:
                break
        elif word.startswith(ANYTHING):
            arguments.options.append((word, ""))
            arguments.operands.append(word)
        elif word.startswith("--") or not clusters:
            flag, equals, value = word.partition("=")
            flag = flag if clusters else "-" + flag.lstrip("-")
            arguments.options.append(
                (flag, next(rest, "") if not equals and flag in _flags(valued) else value)
            )
        else:
            arguments.options.extend(_cluster(word, rest, valued, attached))
    arguments.operands.extend(rest)
    return arguments


def _cluster(word: str, rest: Iterator[str], valued: str, attached: str) -> Iterator[tuple[str, str]]:
    for end, letter in enumerate(word[1:], 2):
        flag = f"-{letter}"
        if flag in _flags(valued):
            yield flag, word[end:] or next(rest, "")
            return
        if flag in _flags(attached):
            yield flag, word[end:]
            return
        yield flag, ""


@attrs.frozen
class Stream:
    """What is known of the text that flows through a pipe.

    Attributes:
        files: The files whose lines it carries.
        is_names: It holds only file names, revisions or numbers.
        is_keyed: Each line starts with one of those, and goes on with other text.
        text: All of it, if the line spells it out.
        pattern: A wildcard word that matches just the names in it, if there is one.
        is_log: It comes from a test run or a script.
    """

    files: tuple[str, ...] = ()
    is_names: bool = False
    is_keyed: bool = False
    text: str | None = None
    pattern: str = ""
    is_log: bool = False

    @property
    def as_word(self) -> str:
        """What a word taken from it could be."""
        return self.pattern or (NAME if self.is_names else ANYTHING)


OTHER = Stream()
NAMES = Stream(is_names=True)
KEYED = Stream(is_keyed=True)
SILENCE = Stream(is_names=True, text="")


@attrs.frozen
class Use:
    """What one run of a program does.

    Attributes:
        kind: `"unknown"` may write anything, and `"write"` writes its `targets`.
        culprit: The argument that made it so.
        commands: The commands that it runs in turn, each as its words.
        script: The shell line that it runs, and then that line's `$0`, `$1` and so on.
        folder: Where it does all this.
        runs_tests: Whether it starts a test runner.
    """

    kind: Literal["look", "write", "unknown"]
    culprit: str = ""
    output: Stream = OTHER
    targets: tuple[WriteTarget, ...] = ()
    commands: tuple[Words, ...] = ()
    script: Words = ()
    folder: str = ""
    runs_tests: bool = False


Rule: TypeAlias = Callable[[Words, Stream], Use]
"""From a program's arguments and its input to what it does."""

LOOK = Use("look")
TESTS = Use("look", runs_tests=True)
UNKNOWN = Use("unknown")


def is_device(path: str) -> bool:
    return path in _DEVICES


def writes(paths: Iterable[str], culprit: str = "", how: How = "content") -> Use:
    """A program that writes `paths`."""
    targets = tuple(WriteTarget(path, how) for path in paths if path and not is_device(path))
    return Use("write", culprit, targets=targets)


def writes_some(culprit: str = "", folder: str = ".") -> Use:
    """A program that writes files in `folder` which the line does not name."""
    return writes([folder], culprit, "some")


def rewrites(operands: Words, culprit: str = "") -> Use:
    """A formatter. It changes the files that it is given, and only some of those in a folder."""
    targets = [WriteTarget(path, "content" if has_suffix(path) else "some") for path in operands or ["."]]
    return Use("write", culprit, targets=tuple(targets))


def has_suffix(path: str) -> bool:
    """Whether it is spelled like a file, and not like a folder or a branch."""
    return "." in path.rpartition("/")[2].strip(".")


def looks(output: Stream) -> Use:
    return Use("look", output=output)


def runs(command: Words, *folders: str) -> Use:
    folder = reduce(under, folders, "")
    return Use("look", output=SILENCE, commands=(command,) if command else (), folder=folder)


def doubt(arguments: Arguments) -> Use | None:
    """The answer for arguments among which an expansion could be an option that writes."""
    if not arguments.is_doubtful:
        return None
    return Use("unknown", "with an expansion that could be an option")


def contents(operands: Words, stdin: Stream) -> Stream:
    """The output of a program that prints its operands, or else its input."""
    if not operands or list(operands) == ["-"]:
        return attrs.evolve(stdin, text=None)
    return Stream(
        tuple(file for operand in operands for file in (stdin.files if operand == "-" else [operand]))
    )


@attrs.frozen
class Program:
    """A program that only looks, unless its arguments say otherwise. Flags are separated by spaces.

    Attributes:
        prints: `"files"` shows its operands' lines, `"names"` lists names or numbers, and `"lines"` picks
            or reorders its input's lines.
        valued: Flags that take a value.
        unsafe: Flags with which it may write, or run something else.
        outputs: Flags whose value is a file that it writes.
        needs: If any, it may write unless it has one of these flags.
        only: If any, no other flag is known to be safe.
        operands: How many it reads. It writes to any further one.
        rewrites: Whether an `unsafe` flag, or the lack of one that it `needs`, makes it rewrite its operands.
        style: `"getopt"` abbreviates long flags, `"exact"` does not, and `"go"` has long flags with one dash.
    """

    prints: Literal["files", "names", "lines", "other"] = "other"
    valued: str = attrs.field(default="", kw_only=True)
    unsafe: str = attrs.field(default="", kw_only=True)
    outputs: str = attrs.field(default="", kw_only=True)
    needs: str = attrs.field(default="", kw_only=True)
    only: str = attrs.field(default="", kw_only=True)
    operands: int | None = attrs.field(default=None, kw_only=True)
    rewrites: bool = attrs.field(default=False, kw_only=True)
    style: Literal["getopt", "exact", "go"] = attrs.field(default="getopt", kw_only=True)

    def __call__(self, words: Words, stdin: Stream) -> Use:
        valued = f"{self.valued} {self.outputs}"
        arguments = split(words, valued, clusters=self.style != "go", abbreviates=self.style == "getopt")
        if objection := self._objection(arguments):
            return objection
        match self.prints:
            case "files":
                return looks(contents(arguments.operands, stdin))
            case "names":
                return looks(NAMES)
            case "lines" if stdin.is_names and not arguments.operands:
                return looks(NAMES)
        return LOOK

    def _objection(self, arguments: Arguments) -> Use | None:
        outputs = [path for path in arguments.values(self.outputs) if path != "-" and not is_device(path)]
        culprit = arguments.find(self.unsafe)
        if not culprit and self.needs and not arguments.has(self.needs):
            culprit = f"without {self.needs.split()[0]}"
        if culprit:
            use = Use("unknown", culprit)
            if self.rewrites:
                use = rewrites(arguments.operands, culprit)
            return attrs.evolve(use, targets=writes(outputs).targets + use.targets)
        if outputs:
            return writes(outputs, arguments.find(self.outputs) or "")
        if self.only and (
            flag := arguments.other_than(f"{self.only} {self.valued} {self.needs} {self.outputs}")
        ):
            return Use("unknown", flag)
        if self.operands is not None and arguments.has_more_operands_than(self.operands):
            further = arguments.operands[self.operands :]
            if further != ["-"] and not (further and all(map(is_device, further))):
                culprit = "with an output file"
                if further:
                    return writes(further, culprit)
                return Use("unknown", culprit)
        is_picky = self.unsafe or self.outputs or self.needs or self.operands is not None
        return doubt(arguments) if is_picky else None


@attrs.frozen
class Subcommands:
    """A program whose own options come before the subcommand under which the table lists it.

    Attributes:
        flags: The safe options that take no value.
        valued: Those that take one.
        folder: Those whose value is the folder to run in.
        alone: Whether it only looks when it is given no subcommand.
    """

    program: str
    flags: str = ""
    valued: str = attrs.field(default="", kw_only=True)
    folder: str = attrs.field(default="", kw_only=True)
    alone: bool = attrs.field(default=False, kw_only=True)

    def __call__(self, words: Words, stdin: Stream) -> Use:
        arguments = split(words, f"{self.valued} {self.folder}", in_order=True, abbreviates=False)
        if flag := arguments.other_than(f"{self.flags} {self.valued} {self.folder}"):
            return Use("unknown", flag)
        if not arguments.operands:
            return LOOK if self.alone else UNKNOWN
        if not arguments.options:
            return Use("unknown", words[0])
        return runs([*self.program.split(), *arguments.operands], *arguments.values(self.folder))


def table(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """A table by program, from one whose keys list programs between commas.

    `"git: log, show"` stands for `"git log"` and `"git show"`, and `"pip|pip3: list"` for both programs.
    """
    expanded: dict[str, Rule] = {}
    for key, rule in rules.items():
        programs, _, names = key.rpartition(":")
        for program in programs.split("|"):
            expanded |= {f"{program} {name.strip()}".strip(): rule for name in names.split(",")}
    return expanded
