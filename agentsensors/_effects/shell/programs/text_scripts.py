"""Programs that search and edit text. Some run a command on what they find, and a script can write files."""

import re
from collections.abc import Iterator
from itertools import takewhile

from agentsensors._effects.shell.rules import (
    DEVICES,
    LISTS,
    LOOK,
    SILENCE,
    Arguments,
    Program,
    Stream,
    Use,
    in_place,
    parsed,
    runs,
    shows,
    split,
    table,
    unknown,
    writes,
)
from agentsensors._effects.shell.words import ANYTHING, NAME, SEVERAL, Words, is_literal, is_plain, wild

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_OUTPUTS = ("-fprint", "-fprint0", "-fprintf", "-fls")
# The tests that take a value, which could itself look like `-delete`.
_FIND_VALUED = (
    r"-(?:i?(?:l?name|path|wholename|regex)|[ac]?newer(?:[aBcm][aBcmt])?|[acm](?:time|min)|m(?:ax|in)depth"
    r"|printf|type|size|perm|user|group)"
)
_FD_RUNS = ("-x", "-X", "--exec", "--exec-batch")
_EVERY_LINE = ("", "^", ".", ".*", "$")
_SAFE_SED_FLAGS = (
    "-e -l -n -r -s -u -z -E --expression --line-length --quiet --silent --regexp-extended --separate "
    "--unbuffered --null-data --posix --sandbox --debug"
)
_BRACKETS = r"\[\^?+\]?+(?>(?:\[:\w+:\]|[^\]\n])*)\]"
_AWK_TOKEN = re.compile(r'(?s)"(?>(?:[^"\\\n]|\\.)*)"|#[^\n]*|\\\n|[\w.\1]+|\+\+|--|\|\||&&|>>|>=|.')
_AWK_REGEX = re.compile(r"/(?>(?:\\.|\[\^?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]\n])*)\]|[^/\\\[\n])*)/")
_ENDS_OPERAND = r'(?!(?:print|printf|return|else|do|in|case)\Z)[\w.\1")\]]|\+\+|--'
_SORT = r'"sort(?: -[nrugk\d,]+| [\d,]+)*"'
_CONTINUES = (",", "&&", "||", "?", ":")
# Prints whole lines, chosen by number or between two patterns, perhaps numbered.
_LISTING = (
    r"(?:(?>(?:F?NR|[\d\1<>=&|,()])*)|/[^/]*/,/[^/]*/)"
    r'(?:\{print(?:f?\(?(?>(?:F?NR|"[^"]*"|,)*)\$0\)?)?;?\})?'
)
_LINE_NUMBERS = r"(?:/[^/]*/|END)\{printF?NR(?:;exit)?;?\}"


def _pattern(delimiter: str) -> str:
    return rf"(?>(?:(?!{delimiter})(?:\\.|{_BRACKETS}|[^\\\[\n]))*){delimiter}"


def _text(delimiter: str, without: str = "") -> str:
    return rf"(?>(?:(?!{delimiter})(?:\\.|[^\\{re.escape(without)}]))*){delimiter}"


def _address(group: str) -> str:
    return rf"(?:[\d${NAME}+~]++|(?:/{_pattern('/')}|\\(?P<{group}>.){_pattern(f'(?P={group})')})[IM]*+)"


_SED_COMMAND = re.compile(
    rf"""[\s;]*+(?>(?P<first>{_address("a")})?)[ \t]*+(?>(?:,[ \t]*+(?P<last>{_address("b")}))?)[ \t!]*+
    (?: s(?P<s>[^\\\n]){_pattern("(?P=s)")}{_text("(?P=s)")}[gpiImM\d \t]*+
      | y(?P<y>[^\\\n]){_text("(?P=y)", without="[")}{_text("(?P=y)")}  # seds differ on a bracket here
      | [wW][ \t]*+(?P<file>[^\n]++)
      | [aic](?>(?:\\.|[^\\\n])*)
      | [rR\#][^\n]*+
      | [:btT][ \t]*+\w*+
      | (?P<letter>[{{}}=dDgGhHlnNpPxzFqQ])[ \t]*+\d*+
    )""",
    re.VERBOSE | re.DOTALL,
)


def _picks_or_edits(command: re.Match[str]) -> bool:
    """A search by pattern, or an edit, does not count as showing a file."""
    is_search = (command["first"] or "").startswith(("/", "\\")) and not command["last"]
    return bool(is_search or command["s"] or command["y"])


@parsed("-e -f -l --expression --file --line-length", attached="-i -I")
def _sed(arguments: Arguments) -> Use:
    edits = arguments.find("-i -I --in-place")
    # On macOS the suffix after -i is a word of its own, usually empty.
    files = [word for word in arguments.operands if word or not edits]
    texts = arguments.values("-e --expression")
    if not texts and not arguments.find("-f --file"):
        texts, files = files[:1], files[1:]
    script = "\n".join(texts).replace(SEVERAL, "").rstrip("; \t\n")
    commands, position = [], 0
    while found := _SED_COMMAND.match(script, position):
        commands.append(found)
        position = found.end()
    saved = writes(command["file"] for command in commands)
    if edits:
        use = in_place(files, arguments.value("-i -I --in-place"))
        return use._replace(targets=use.targets + saved.targets)
    if saved.targets:
        return saved
    if flag := arguments.other_than(_SAFE_SED_FLAGS):
        return unknown(flag)
    if ANYTHING in script or position < len(script):
        return unknown("with this script")
    prints = not arguments.has("-n --quiet --silent") or any(one["letter"] in ("p", "l") for one in commands)
    if prints and not any(map(_picks_or_edits, commands)):
        return shows(files, arguments.stdin)
    return LOOK


def _awk_tokens(program: str) -> Iterator[str]:
    position, previous = 0, "\n"
    while position < len(program):
        starts_regex = program[position] == "/" and not re.match(_ENDS_OPERAND, previous)
        found = (_AWK_REGEX if starts_regex else _AWK_TOKEN).match(program, position)
        if not found or found[0] == '"':
            yield ANYTHING
            return
        position, token = found.end(), '""' if starts_regex else found[0]
        if not (
            token in (" ", "\t", "\\\n") or token[0] == "#" or (token == "\n" and previous in _CONTINUES)
        ):
            yield token
            previous = token


def _awk_objection(program: str) -> Use | None:
    if ANYTHING in program:
        return unknown("with a program that is not known")
    tokens = [*_awk_tokens(program), "\n", "\n"]
    outputs = []
    depth: int | None = None  # of parentheses in a print statement, where a bare `>` is a redirect
    for token, operand, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_whole = operand.startswith('"') and after in (";", "\n", "}")
        if token in ("system", "@", ANYTHING) or (
            token == "|" and not (is_whole and re.fullmatch(_SORT, operand))
        ):
            return unknown("with this program")
        if token in ("print", "printf"):
            depth = 0
        elif token in (";", "\n", "}") and not depth:
            depth = None
        elif depth is not None and token in ("(", ")"):
            depth += 1 if token == "(" else -1
        elif depth is not None and depth <= 0 and token in (">", ">>"):
            outputs.append(operand[1:-1] if is_whole else ANYTHING)
    if set(outputs) <= set(DEVICES):
        return None
    return writes(outputs, "with a redirect")


@parsed("-F -v -f -i --field-separator --assign --include", in_order=True)
def _awk(arguments: Arguments) -> Use:
    program, *operands = arguments.operands or [""]
    files = [word for word in operands if "=" not in word]
    if "inplace" in arguments.values("-i --include"):
        return writes(files, "-i inplace")
    if flag := arguments.other_than("-F -v --field-separator --assign --posix --csv"):
        return unknown(flag)
    program = program.replace(SEVERAL, "")
    if objection := _awk_objection(program):
        return objection
    program = "".join(program.split())
    if program and re.fullmatch(_LISTING, program):
        return shows(files, arguments.stdin)
    return LISTS if re.fullmatch(_LINE_NUMBERS, program) else LOOK


def _grep(arguments: Arguments) -> Use:
    if flag := arguments.find("--pre --hostname-bin --pager --output"):
        return unknown(flag)
    if arguments.has("-l -L -c --files --files-with-matches --files-without-match --count"):
        return LISTS
    pattern, *files = arguments.operands or [ANYTHING]
    if pattern in _EVERY_LINE and not arguments.other_than("-n -H -h --line-number"):
        return shows(files, arguments.stdin)
    picks_names = (
        arguments.stdin.is_names and not files and not arguments.has("-o -r -R --only-matching --replace")
    )
    return LISTS if picks_names else LOOK


def _plain_grep(words: Words, stdin: Stream) -> Use:
    """None of its own options runs or writes anything, so an expansion cannot be one that does."""
    return _grep(split(words, "-e -f -m -A -B -C -d -D --regexp --file", abbreviates=False, stdin=stdin))


def _find(words: Words, stdin: Stream) -> Use:
    commands: list[Words] = []
    pattern = _found_pattern(words)
    names = Stream(is_names=True, pattern=pattern)
    use = LOOK if "-printf" in words else Use("look", output=names)
    rest = iter(words)
    for word in rest:
        if re.fullmatch(_FIND_VALUED, word):
            next(rest, "")
        elif word in _FIND_RUNS:
            commands.append(list(_find_command(rest, "" if word.endswith("dir") else pattern)))
        elif word in _FIND_OUTPUTS:
            use = writes([next(rest, "")], word)
        elif word == "-delete":
            starts = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words)) or ["."]
            use = writes([pattern], word, "entry") if pattern else writes(starts, word, "some")
        elif use.kind == "look" and split([word], clusters=False).is_doubtful:
            use = unknown("with an expansion that could be an option")
    if any(ANYTHING in word for command in commands for word in command):  # it could be the closing `;`
        use = unknown("with an expansion in its command")
    folder = NAME if {"-execdir", "-okdir"}.intersection(words) else ""
    output = SILENCE if commands and use.output == names else use.output
    return use._replace(commands=tuple(filter(None, commands)), folder=folder, output=output)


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
        return unknown("with several commands")
    filled = [re.sub(r"\{[/.]*\}", NAME, word) for word in command if word != ";"]
    return runs([*filled, SEVERAL + NAME])


TABLE = table(
    {
        "grep, egrep, fgrep, zgrep, zegrep, bzgrep, xzgrep": _plain_grep,
        "rg": parsed("-e -f -g -t -T -m -A -B -C -M -j -r -E -d --regexp --glob --type", abbreviates=False)(
            _grep
        ),
        "ag, ack": parsed("-A -B -C -G -g -m", abbreviates=False)(_grep),
        "find": _find,
        "fd, fdfind": _fd,
        "locate": Program("names"),
        "awk, mawk, nawk": _awk,
        "sed": _sed,
    }
)
