"""Programs that search, some of which run a command on what they find."""

import re
from collections.abc import Iterator
from itertools import takewhile

import attrs

from agentsensors._effects.shell.rules import (
    LOOK,
    NAMES,
    OTHER,
    SILENCE,
    Program,
    Stream,
    Use,
    contents,
    doubt,
    looks,
    split,
    table,
    writes,
)
from agentsensors._effects.shell.words import ANYTHING, NAME, SEVERAL, Words, is_literal, is_plain, wild

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_OUTPUTS = ("-fprint", "-fprint0", "-fprintf", "-fls")
# The tests that take a value, which could itself look like `-delete`.
_FIND_VALUED = re.compile(
    r"-(?:i?(?:l?name|path|wholename|regex)|[ac]?newer(?:[aBcm][aBcmt])?|[acm](?:time|min)|m(?:ax|in)depth"
    r"|printf|type|size|perm|user|group)"
)
_FD_RUNS = ("-x", "-X", "--exec", "--exec-batch")
_EVERY_LINE = ("", "^", ".", ".*", "$")


@attrs.frozen
class _Grep:
    valued: str
    unsafe: str = ""

    def __call__(self, words: Words, stdin: Stream) -> Use:
        arguments = split(words, self.valued, abbreviates=False)
        if flag := arguments.find(self.unsafe):
            return Use("unknown", flag)
        if self.unsafe and (doubtful := doubt(arguments)):
            return doubtful
        if arguments.has("-l -L -c --files --files-with-matches --files-without-match --count"):
            return looks(NAMES)
        pattern, *files = arguments.operands or [ANYTHING]
        if pattern in _EVERY_LINE and not arguments.other_than("-n -H -h --line-number"):
            return looks(contents(files, stdin))
        picks_names = stdin.is_names and not files and not arguments.has("-o -r -R --only-matching --replace")
        return looks(NAMES) if picks_names else LOOK


def _find(words: Words, stdin: Stream) -> Use:
    commands: list[Words] = []
    pattern = _found_pattern(words)
    names = Stream(is_names=True, pattern=pattern)
    use = looks(OTHER if "-printf" in words else names)
    rest = iter(words)
    for word in rest:
        if _FIND_VALUED.fullmatch(word):
            next(rest, "")
        elif word in _FIND_RUNS:
            commands.append(list(_find_command(rest, "" if word.endswith("dir") else pattern)))
        elif word in _FIND_OUTPUTS:
            use = writes([next(rest, "")], word)
        elif word == "-delete":
            starts = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words)) or ["."]
            use = writes([pattern], word, "entry") if pattern else writes(starts, word, "some")
        elif use.kind == "look" and word.startswith((ANYTHING, "-")):
            use = doubt(split([word], clusters=False)) or use
    if any(ANYTHING in word for command in commands for word in command):  # it could be the closing `;`
        use = Use("unknown", "with an expansion in its command")
    folder = NAME if "-execdir" in words or "-okdir" in words else ""
    output = SILENCE if commands and use.output == names else use.output
    return attrs.evolve(use, commands=tuple(filter(None, commands)), folder=folder, output=output)


def _found_pattern(words: Words) -> str:
    """The wildcard word for what `find FOLDER -name GLOB` finds, or "" if other tests narrow the search."""
    tests = list(takewhile(lambda word: word not in (*_FIND_RUNS, "-delete", "-print", "-print0"), words))
    match re.sub(r"\n-type\nf(?=\n|\Z)", "", "\n".join(tests)).split("\n"):
        case [folder, "-name", name] if is_literal(folder + name) and is_plain(folder):
            return f"{folder}/{wild('**')}/{wild(name)}"
    return ""


def _find_command(rest: Iterator[str], pattern: str) -> Iterator[str]:
    previous = ""
    for word in rest:
        if word == ";" or (word == "+" and previous == "{}"):
            if word == "+" and not pattern:
                yield SEVERAL + NAME
            return
        yield pattern if word == "{}" and pattern else word.replace("{}", NAME)
        previous = word


def _fd(words: Words, stdin: Stream) -> Use:
    own = list(takewhile(lambda word: word not in _FD_RUNS, words))
    use = Program("names", valued="-e -t -d -E -S -c -j -o", unsafe=" ".join(_FD_RUNS), style="exact")(
        own, stdin
    )
    command = words[len(own) + 1 :]
    if use.kind != "look" or not command:
        return use
    if ";" in command[:-1]:
        return Use("unknown", "with several commands")
    filled = [re.sub(r"\{[/.]*\}", NAME, word) for word in command if word != ";"]
    return Use("look", output=SILENCE, commands=([*filled, SEVERAL + NAME],))


TABLE = table(
    {
        "grep, egrep, fgrep, zgrep, zegrep, bzgrep, xzgrep": _Grep("-e -f -m -A -B -C -d -D --regexp --file"),
        "rg": _Grep(
            "-e -f -g -t -T -m -A -B -C -M -j -r -E -d --regexp --glob --type", unsafe="--pre --hostname-bin"
        ),
        "ag, ack": _Grep("-A -B -C -G -g -m", unsafe="--pager --output"),
        "find": _find,
        "fd, fdfind": _fd,
        "locate": Program("names"),
    }
)
