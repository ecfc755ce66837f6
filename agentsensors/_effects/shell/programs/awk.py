"""awk, whose program can write files and run commands."""

import re
from collections.abc import Iterator

from agentsensors._effects.shell.arguments import split
from agentsensors._effects.shell.rules import (
    NAMES,
    OTHER,
    Stream,
    Use,
    contents,
    doubt,
    is_device,
    looks,
    table,
    writes,
)
from agentsensors._effects.shell.words import ANYTHING, SEVERAL, Words

_TOKEN = re.compile(r'"(?>(?:[^"\\\n]|\\.)*)"|#[^\n]*|\\\n|[\w.\1]+|\+\+|--|\|\||&&|>>|>=|.', re.DOTALL)
_REGEX = re.compile(r"/(?>(?:\\.|\[\^?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]\n])*)\]|[^/\\\[\n])*)/")
_ENDS_OPERAND = re.compile(r'(?!(?:print|printf|return|else|do|in|case)\Z)[\w.\1")\]]|\+\+|--')
_SORT = re.compile(r'"sort(?: -[nrugk\d,]+| [\d,]+)*"')
_CONTINUES = (",", "&&", "||", "?", ":")
# Prints whole lines, chosen by number or between two patterns, perhaps numbered.
_LISTING = re.compile(
    r"(?:(?>(?:F?NR|[\d\1<>=&|,()])*)|/[^/]*/,/[^/]*/)"
    r'(?:\{print(?:f?\(?(?>(?:F?NR|"[^"]*"|,)*)\$0\)?)?;?\})?'
)
_LINE_NUMBERS = re.compile(r"(?:/[^/]*/|END)\{printF?NR(?:;exit)?;?\}")


def _tokens(program: str) -> Iterator[str]:
    position, previous = 0, "\n"
    while position < len(program):
        starts_regex = program[position] == "/" and not _ENDS_OPERAND.match(previous)
        found = (_REGEX if starts_regex else _TOKEN).match(program, position)
        if not found or found[0] == '"':
            yield ANYTHING
            return
        position, token = found.end(), '""' if starts_regex else found[0]
        if not (
            token in (" ", "\t", "\\\n") or token[0] == "#" or (token == "\n" and previous in _CONTINUES)
        ):
            yield token
            previous = token


def _objection(program: str) -> Use | None:
    tokens = [*_tokens(program), "\n", "\n"]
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
    return None if all(map(is_device, outputs)) else writes(outputs, "with a redirect")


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
    return _objection(program) or looks(_output("".join(program.split()), files, stdin))


def _output(program: str, files: Words, stdin: Stream) -> Stream:
    if program and _LISTING.fullmatch(program):
        return contents(files, stdin)
    is_key = stdin.is_keyed and not files and program == "{print$1}"
    return NAMES if is_key or _LINE_NUMBERS.fullmatch(program) else OTHER


TABLE = table({"awk, mawk, nawk": _awk})
