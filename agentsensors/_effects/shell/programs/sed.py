"""sed, whose script can write files and run commands."""

import re

import attrs

from agentsensors._effects.shell.arguments import split
from agentsensors._effects.shell.rules import LOOK, Stream, Use, contents, doubt, looks, table, writes
from agentsensors._effects.shell.words import ANYTHING, NAME, SEVERAL, Words

_SAFE_FLAGS = (
    "-e -l -n -r -s -u -z -E --expression --line-length --quiet --silent --regexp-extended --separate "
    "--unbuffered --null-data --posix --sandbox --debug"
)
_BRACKETS = r"\[\^?+\]?+(?>(?:\[:\w+:\]|[^\]\n])*)\]"


def _pattern(delimiter: str) -> str:
    return rf"(?>(?:(?!{delimiter})(?:\\.|{_BRACKETS}|[^\\\[\n]))*){delimiter}"


def _text(delimiter: str, without: str = "") -> str:
    return rf"(?>(?:(?!{delimiter})(?:\\.|[^\\{re.escape(without)}]))*){delimiter}"


def _address(group: str) -> str:
    return rf"(?:[\d${NAME}+~]++|(?:/{_pattern('/')}|\\(?P<{group}>.){_pattern(f'(?P={group})')})[IM]*+)"


_COMMAND = re.compile(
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
class _Script:
    """What a script does. A search by pattern, or an edit, does not count as showing a file."""

    is_understood: bool = True
    outputs: list[str] = attrs.Factory(list)
    prints_range: bool = False
    edits: bool = False


def _read_script(text: str) -> _Script:
    script, position, text = _Script(), 0, text.replace(SEVERAL, "").rstrip("; \t\n")
    in_search = False
    while position < len(text):
        found = _COMMAND.match(text, position)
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
    if flag := arguments.other_than(_SAFE_FLAGS):
        return doubt(arguments) or Use("unknown", flag)
    shows = script.prints_range if arguments.has("-n --quiet --silent") else True
    if shows and not script.edits:
        return looks(contents(files, stdin))
    return LOOK


TABLE = table({"sed": _sed})
