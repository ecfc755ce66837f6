"""What a rule says about one run of a program, and the declarative rule that fits most programs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs

from agentsensors._effects.shell.words import (
    ANYTHING,
    NAME,
    SEVERAL,
    Words,
    is_literal,
    is_plain,
    is_several,
    under,
)
from agentsensors._effects.targets import How, WriteTarget

DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2")


class Stream(NamedTuple):
    """What is known of the text that flows through a pipe.

    Attributes:
        files: The files whose lines it carries.
        is_names: It holds only file names, revisions or numbers.
        text: All of it, if the line spells it out.
        pattern: A wildcard word that matches just the names in it, if there is one.
        is_log: It comes from a test run or a script.
        is_mixed: More than one command may have printed it.
    """

    files: tuple[str, ...] = ()
    is_names: bool = False
    text: str | None = None
    pattern: str = ""
    is_log: bool = False
    is_mixed: bool = False

    def inexact(self) -> "Stream":
        """The same kind of text, of which some may be missing or come twice."""
        return self._replace(text=None)

    @property
    def as_word(self) -> str:
        """What a word taken from it could be."""
        return self.pattern or (NAME if self.is_names else ANYTHING)


def spelled_out(text: str) -> Stream:
    """Text that the line itself holds."""
    return Stream(is_names=all(map(is_plain, text.split())), text=text)


OTHER = Stream()
SILENCE = Stream(is_names=True, text="")


@attrs.frozen
class Arguments:
    """Wherever a method takes flags, they are one string with spaces between them.

    Attributes:
        options: Each flag with its value, which is empty if it has none.
        abbreviates: Whether the program takes `--out` for `--output`.
        stdin: The program's input.
    """

    options: list[tuple[str, str]]
    operands: list[str]
    abbreviates: bool
    stdin: Stream

    @property
    def is_doubtful(self) -> bool:
        """Whether an expansion could turn into an option."""
        return not all(is_literal(flag) for flag, _ in self.options)

    def has(self, flags: str) -> bool:
        """Whether one of `flags` is there, spelled in full."""
        return any(flag in flags.split() for flag, _ in self.options)

    def find(self, flags: str) -> str | None:
        """The first option that could be one of `flags`."""
        return next((flag for flag, _ in self._matching(flags)), None)

    def values(self, flags: str) -> list[str]:
        return [value for _, value in self._matching(flags)]

    def value(self, flags: str, default: str = "") -> str:
        """The value of the last of `flags`, which is the one that counts."""
        return [default, *self.values(flags)][-1]

    def other_than(self, flags: str) -> str | None:
        """The first option that is not among `flags`."""
        return next((flag for flag, _ in self.options if flag not in flags.split()), None)

    def has_more_operands_than(self, count: int) -> bool:
        return len(self.operands) > count or any(map(is_several, self.operands))

    def _matching(self, flags: str) -> Iterator[tuple[str, str]]:
        for flag, value in self.options:
            may_be_short = self.abbreviates and flag.startswith("--")
            if flag in flags.split() or (may_be_short and f" {flag}" in f" {flags}"):
                yield flag, value


def split(
    words: Iterable[str],
    valued: str = "",
    *,
    attached: str = "",
    in_order: bool = False,
    clusters: bool = True,
    abbreviates: bool = True,
    stdin: Stream = OTHER,
) -> Arguments:
    """Sort `words` into options and operands.

    Args:
        valued: The flags that take a value.
        attached: The short flags whose value, if any, is in the same word, such as sed's `-i.bak`.
        in_order: Whether options end at the first operand, as for a program that runs another.
        clusters: Whether `-ab` is `-a -b`. If not, `--ab` is `-ab`, as in Go.
    """
    options, operands = [], []
    rest = iter(words)
    for word in rest:
        if word == "--":
            break
        if word == "-" or not word.startswith(("-", ANYTHING)):
            operands.append(word)
            if in_order:
                break
        elif word.startswith(ANYTHING):
            options.append((word, ""))
            operands.append(word)
        elif word.startswith("--") or not clusters:
            flag, equals, value = word.partition("=")
            flag = flag if clusters else "-" + flag.lstrip("-")
            options.append((flag, next(rest, "") if not equals and flag in valued.split() else value))
        else:
            for end, letter in enumerate(word[1:], 2):
                flag = f"-{letter}"
                if flag in valued.split():
                    options.append((flag, word[end:] or next(rest, "")))
                    break
                if flag in attached.split():
                    options.append((flag, word[end:]))
                    break
                options.append((flag, ""))
    return Arguments(options, [*operands, *rest], abbreviates, stdin)


class Use(NamedTuple):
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

    def doubted(self, culprit: str = "") -> "Use":
        """The same use by a program that may write anything else too."""
        return self._replace(kind="unknown", culprit=culprit or self.culprit)


Rule: TypeAlias = Callable[[Words, Stream], Use]
"""From a program's arguments and its input to what it does."""
Judge: TypeAlias = Callable[[Arguments], Use]
"""The same from arguments that `split` has sorted."""

LOOK = Use("look")
TESTS = Use("look", runs_tests=True)
LISTS = Use("look", output=Stream(is_names=True))
SILENT = Use("look", output=SILENCE)
UNKNOWN = Use("unknown")


def unknown(*culprit: str) -> Use:
    """A program that may write anything, for the sake of these arguments."""
    return Use("unknown", " ".join(culprit))


def writes(paths: Iterable[str], culprit: str = "", how: How = "content") -> Use:
    """A program that writes `paths`."""
    targets = tuple(WriteTarget(path, how) for path in paths if path and path not in DEVICES)
    return Use("write", culprit, targets=targets)


def writes_some(culprit: str = "", folder: str = ".") -> Use:
    """A program that writes files in `folder` which the line does not name."""
    return writes([folder], culprit, "some")


def rewrites(arguments: Arguments) -> Use:
    """A formatter. It changes the files that it is given, and only some of those in a folder."""
    targets = (
        WriteTarget(path, "content" if has_suffix(path) else "some") for path in arguments.operands or ["."]
    )
    return Use("write", targets=tuple(targets))


def rewrites_some(words: Words, stdin: Stream) -> Use:
    """The rule for a program that writes unnamed files, whatever its arguments."""
    return writes_some()


def in_place(files: Words, suffix: str) -> Use:
    """A program that edits `files`, and keeps a backup of each if it is given a `suffix`."""
    return writes([*files, *(file + suffix for file in files if suffix and SEVERAL not in file)], "-i")


def has_suffix(path: str) -> bool:
    """Whether it is spelled like a file, and not like a folder or a branch."""
    return "." in path.rpartition("/")[2].strip(".")


def shows(operands: Words, stdin: Stream) -> Use:
    """A program that prints its operands, or else its input."""
    if not operands or list(operands) == ["-"]:
        return Use("look", output=stdin.inexact())
    files = (file for operand in operands for file in (stdin.files if operand == "-" else [operand]))
    return Use("look", output=Stream(tuple(files)))


def parsed(valued: str = "", only: str = "", **style: Any) -> Callable[[Judge], Rule]:
    """Makes a rule of a function that takes the arguments as `split` sorts them.

    If `only` has flags, any other but the `valued` ones is not known to be safe.
    Whatever the function says, the program may write if an expansion could turn into an option.
    """

    def decorate(judge: Judge) -> Rule:
        def rule(words: Words, stdin: Stream) -> Use:
            arguments = split(words, valued, stdin=stdin, **style)
            flag = only and arguments.other_than(f"{valued} {only}")
            use = unknown(flag) if flag else judge(arguments)
            if arguments.is_doubtful:
                return use.doubted("with an expansion that could be an option")
            return use

        return rule

    return decorate


def runs(command: Words, *folders: str) -> Use:
    return SILENT._replace(commands=(command,) if command else (), folder=reduce(under, folders, ""))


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
        otherwise: What it does when its flags do not keep it to looking.
        style: `"getopt"` abbreviates long flags, `"exact"` does not, and `"go"` has long flags with one dash.
    """

    prints: Literal["files", "names", "lines", "other"] = "other"
    valued: str = ""
    unsafe: str = ""
    outputs: str = ""
    needs: str = ""
    only: str = ""
    operands: int | None = None
    otherwise: Judge = lambda arguments: UNKNOWN
    style: Literal["getopt", "exact", "go"] = "getopt"

    def __call__(self, words: Words, stdin: Stream) -> Use:
        valued = f"{self.valued} {self.outputs}"
        if not (self.unsafe or self.outputs or self.needs or self.only or self.operands is not None):
            return self._judge(split(words, valued, stdin=stdin))  # no option can make it write
        return parsed(valued, clusters=self.style != "go", abbreviates=self.style == "getopt")(self._judge)(
            words, stdin
        )

    def _judge(self, arguments: Arguments) -> Use:
        outputs = arguments.values(self.outputs)
        known = f"{self.only} {self.valued} {self.needs} {self.outputs}"
        culprit = arguments.find(self.unsafe) or (self.only and arguments.other_than(known))
        if self.needs and not arguments.has(self.needs):
            culprit = f"without {self.needs.split()[0]}"
        if culprit:
            use = self.otherwise(arguments)
            return use._replace(culprit=culprit, targets=writes(outputs).targets + use.targets)
        if self.operands is not None and arguments.has_more_operands_than(self.operands):
            outputs += arguments.operands[self.operands :] or [ANYTHING]
        written = writes((path for path in outputs if path != "-"), "with an output file")
        if written.targets:
            return written
        if self.prints == "files":
            return shows(arguments.operands, arguments.stdin)
        picks_names = self.prints == "lines" and arguments.stdin.is_names and not arguments.operands
        return LISTS if self.prints == "names" or picks_names else LOOK


@attrs.frozen
class Wrapper:
    """A program that runs what follows its options.

    Attributes:
        flags: The safe options that take no value.
        valued: Those that take one.
        folder: Those whose value is the folder to run in.
        own: How many operands are its own.
        program: Its name, if what follows is a subcommand, under which the table lists it.
        alone: What it does when nothing follows.
    """

    flags: str = ""
    valued: str = ""
    folder: str = ""
    own: int = 0
    program: str = ""
    alone: Use = LOOK

    def __call__(self, words: Words, stdin: Stream) -> Use:
        arguments = split(words, f"{self.valued} {self.folder}", in_order=True, abbreviates=False)
        flag = arguments.other_than(f"{self.flags} {self.valued} {self.folder}")
        use = self.alone
        if command := arguments.operands[self.own :]:
            if self.program and (flag or not arguments.options):
                return unknown(flag or words[0])
            use = runs([*self.program.split(), *command], *arguments.values(self.folder))
        if flag:
            return use.doubted(flag)
        return use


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
