"""sed and awk, whose scripts can write files and run commands."""

import re
from collections.abc import Iterator

import attrs

from agentsensors._effects.shell.rules import (
    LOOK,
    NAMES,
    OTHER,
    Stream,
    Use,
    contents,
    doubt,
    is_device,
    looks,
    split,
    table,
    writes,
)
from agentsensors._effects.shell.words import ANYTHING, NAME, SEVERAL, Words

_SAFE_SED_FLAGS = (
    "-e -l -n -r -s -u -z -E --expression --line-length --quiet --silent --regexp-extended --separate "
    "--unbuffered --null-data --posix --sandbox --debug"
)
_BRACKETS = r"\[\^?+\]?+(?>(?:\[:\w+:\]|[^\]\n])*)\]"
_AWK_TOKEN = re.compile(r'"(?>(?:[^"\\\n]|\\.)*)"|#[^\n]*|\\\n|[\w.\1]+|\+\+|--|\|\||&&|>>|>=|.', re.DOTALL)
_AWK_REGEX = re.compile(r"/(?>(?:\\.|\[\^?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]\n])*)\]|[^/\\\[\n])*)/")
_ENDS_OPERAND = re.compile(r'(?!(?:print|printf|return|else|do|in|case)\Z)[\w.\1")\]]|\+\+|--')
_SORT = re.compile(r'"sort(?: -[nrugk\d,]+| [\d,]+)*"')
_CONTINUES = (",", "&&", "||", "?", ":")
# Prints whole lines, chosen by number or between two patterns, perhaps numbered.
_LISTING = re.compile(
    r"(?:(?>(?:F?NR|[\d\1<>=&|,()])*)|/[^/]*/,/[^/]*/)"
    r'(?:\{print(?:f?\(?(?>(?:F?NR|"[^"]*"|,)*)\$0\)?)?;?\})?'
)
_LINE_NUMBERS = re.compile(r"(?:/[^/]*/|END)\{printF?NR(?:;exit)?;?\}")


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


@attrs.define
class _SedScript:
    """What a script does. A search by pattern, or an edit, does not count as showing a file."""

    is_understood: bool = True
    outputs: list[str] = attrs.Factory(list)
    prints_range: bool = False
    edits: bool = False


def _read_script(text: str) -> _SedScript:
    script, position, text = _SedScript(), 0, text.replace(SEVERAL, "").rstrip("; \t\n")
    in_search = False
    while position < len(text):
        found = _SED_COMMAND.match(text, position)
        if not found:
            script.is_understood = False
            break
        position = found.end()
        is_search = (found["first"] or "").startswith(("/", "\\")) and not found["last"]
        if found["letter"] in ("{", "}"):
            in_search = is_search and found["letter"] == "{"
        script.prints_range |= found["letter"] in ("p", "l") and not (is_search or in_search)
        script.edits |= bool(found["s"] or found["y"]) or (
            found["letter"] == "d" and "!" in found[0] and is_search
        )
        script.outputs += [found["file"]] if found["file"] else []
    return script


def _sed(words: Words, stdin: Stream) -> Use:
    arguments = split(words, "-e -f -l --expression --file --line-length", attached="-i -I")
    in_place = arguments.find("-i -I --in-place")
    # On macOS the suffix after -i is a word of its own, usually empty.
    files = [word for word in arguments.operands if word or not in_place]
    texts = arguments.values("-e --expression")
    if not texts and not arguments.find("-f --file"):
        texts, files = files[:1], files[1:]
    text = "\n".join(texts)
    script = _read_script(text)
    if in_place:
        suffix = arguments.values("-i -I --in-place")[-1]
        backups = [file + suffix for file in files if suffix and SEVERAL not in file]
        return writes([*files, *backups, *script.outputs], in_place)
    if (use := writes(script.outputs, "with a w command")).targets:
        return use
    if arguments.find("-f --file") or ANYTHING in text or not script.is_understood:
        return Use("unknown", "with this script")
    if flag := arguments.other_than(_SAFE_SED_FLAGS):
        return doubt(arguments) or Use("unknown", flag)
    shows = script.prints_range if arguments.has("-n --quiet --silent") else True
    if shows and not script.edits:
        return looks(contents(files, stdin))
    return LOOK


def _awk_tokens(program: str) -> Iterator[str]:
    position, previous = 0, "\n"
    while position < len(program):
        starts_regex = program[position] == "/" and not _ENDS_OPERAND.match(previous)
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
    tokens = [*_awk_tokens(program), "\n", "\n"]
    outputs = []
    depth: int | None = None  # of parentheses in a print statement, where a bare `>` is a redirect
    for token, operand, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_whole = operand.startswith('"') and after in (";", "\n", "}")
        if token in ("system", "@", ANYTHING) or (
            token == "|" and not (is_whole and _SORT.fullmatch(operand))
        ):
            return Use("unknown", "with this program")
        if token in ("print", "printf"):
            depth = 0
        elif token in (";", "\n", "}") and not depth:
            depth = None
        elif depth is not None and token in ("(", ")"):
            depth += 1 if token == "(" else -1
        elif depth is not None and depth <= 0 and token in (">", ">>"):
            outputs.append(operand[1:-1] if is_whole else ANYTHING)
    if all(map(is_device, outputs)):
        return None
    return writes(outputs, "with a redirect")


def _awk(words: Words, stdin: Stream) -> Use:
    safe = "-F -v --field-separator --assign"
    arguments = split(words, f"{safe} -f -i --include", in_order=True)
    program, *operands = arguments.operands or [""]
    files = [word for word in operands if "=" not in word]
    if "inplace" in arguments.values("-i --include"):
        return writes(files, "-i inplace")
    if flag := arguments.other_than(f"{safe} --posix --csv"):
        return doubt(arguments) or Use("unknown", flag)
    program = program.replace(SEVERAL, "")
    if ANYTHING in program:
        return Use("unknown", "with a program that is not known")
    return _awk_objection(program) or looks(_awk_output("".join(program.split()), files, stdin))


def _awk_output(program: str, files: Words, stdin: Stream) -> Stream:
    if program and _LISTING.fullmatch(program):
        return contents(files, stdin)
    is_key = stdin.is_keyed and not files and program == "{print$1}"
    if is_key or _LINE_NUMBERS.fullmatch(program):
        return NAMES
    return OTHER


TABLE = table({"awk, mawk, nawk": _awk, "sed": _sed})
