"""Words as a program receives them: strings, with marks where only running the line would tell."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from agentsensors._effects.shell.parser import Bare, Expansion, Word
from agentsensors._effects.targets import WriteTarget

Words: TypeAlias = Sequence[str]

ANYTHING = "\0"
"""Stands for any text, so at the start of a word it could be an option."""
NAME = "\1"
"""Stands for a file name, a revision or a number: unknown, but no option and no code."""
SEVERAL = "\2"
"""Precedes a wildcard, or a `NAME` that may be several words."""
ONE_OF = SEVERAL * 2
"""Takes the place of `SEVERAL` in a loop's variable, which holds one of those words at a time."""
TEMPORARY = f"/tmp/{NAME}"
"""Stands for `$TMPDIR`, and for what `mktemp` makes."""

_MARK = re.compile("[\0\1\2]")
_LONE_SEVERAL = "(?<!\2)\2(?!\2)"
_BREAK = "\3"  # where one word ends and the next begins
_OPEN, _COMMA, _CLOSE = "\4", "\5", "\6"  # unquoted, so a part of a brace expansion
RESERVED = re.compile("[\0-\6]")
_BRACES_IN = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_BRACES_OUT = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}")
_INNERMOST_BRACES = f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}"
_WILDCARD = r"[*?\[]"
_SPACE = r"[ \t\n]+"
_PLAIN = r"[\w./~\1\2][\w./~*?@+\1\2-]*"
_MAX_BRACE_STEPS = 256
_MAX_BRACE_LENGTH = 1024
# A wildcard that no `SEVERAL` precedes was quoted, so it stands for itself.
_QUOTED_WILDCARD = rf"(?<!{SEVERAL})[*?\[]"
_UNKNOWN_PART = f"[{SEVERAL}]*+[{ANYTHING}{NAME}][{ANYTHING}{NAME}{SEVERAL}]*"


def is_literal(word: str) -> bool:
    return not _MARK.search(word)


def is_unknown(word: str) -> bool:
    """Whether it holds more doubt than a wildcard."""
    return ANYTHING in word or NAME in word


def is_several(word: str) -> bool:
    """Whether it could be more than one argument."""
    return bool(re.search(_LONE_SEVERAL, word))


def is_plain(word: str) -> bool:
    """Whether a `NAME` could stand for it."""
    return bool(re.fullmatch(_PLAIN, word))


def spelled(word: str) -> str:
    """The word for a message."""
    return word.replace(SEVERAL, "").replace(NAME, "...").replace(ANYTHING, "...")


def expand(word: Word, value_of: Callable[[Expansion], str]) -> list[str]:
    """The arguments that a word becomes."""
    text = "".join(_expanded(part, value_of) for part in word)
    if SEVERAL + "[" in text and "]" not in text:  # as in `[ -f a ]`, where it is no wildcard
        text = text.replace(SEVERAL + "[", "[")
    fields = [field for choice in _choices(text) for field in choice.split(_BREAK) if field]
    if not fields and any(isinstance(part, str) or part.quoted for part in word):
        return [""]
    return fields


def _expanded(part: str | Expansion, value_of: Callable[[Expansion], str]) -> str:
    if isinstance(part, Bare):
        return wild(part).translate(_BRACES_IN)
    if isinstance(part, str):
        return part
    value = value_of(part)
    if part.quoted and part.name != "@":
        return value
    # Without quotes the shell splits the value, so one unknown may become several words.
    value = value.replace(NAME, SEVERAL + NAME).replace(ANYTHING, f"{ANYTHING} {ANYTHING}")
    return re.sub(_SPACE, _BREAK, wild(value))


def wild(text: str) -> str:
    """The text with its wildcards marked as live."""
    return re.sub(_WILDCARD, SEVERAL + r"\g<0>", text)


def _choices(text: str) -> Iterator[str]:
    """Brace expansion. One that is too large to follow could be anything."""
    pending = [text]
    for _ in range(_MAX_BRACE_STEPS):
        text = pending.pop()
        found = re.search(_INNERMOST_BRACES, text)
        if not found:
            yield text.translate(_BRACES_OUT)
        elif len(text) > _MAX_BRACE_LENGTH:
            break
        else:
            before, after = text[: found.start()], text[found.end() :]
            pending += [before + choice + after for choice in reversed(_alternatives(found[1]))]
        if not pending:
            return
    yield from (ANYTHING, ANYTHING)


def _alternatives(inside: str) -> list[str]:
    if _COMMA in inside:
        return inside.split(_COMMA)
    if ".." not in inside:
        return [f"{{{inside}}}"]
    if re.fullmatch(r"\w+\.\.\w+(\.\.\d+)?", inside):
        return [SEVERAL + NAME]
    return [ANYTHING, ANYTHING]


def under(folder: str, path: str) -> str:
    """`path` as seen from outside `folder`. `..` is kept, since it may follow a link."""
    if path.startswith("~"):
        return path
    return posixpath.join(folder, path)


def plain_target(target: WriteTarget) -> WriteTarget:
    """The target without marks. Where a name is unknown, that leaves some files of the folder above it."""
    start = _MARK.split(target.path)[0]
    if is_unknown(target.path):
        return WriteTarget(posixpath.dirname(start), "some")
    if any(map(is_unknown, target.sources)):
        return WriteTarget(start, "some")
    if SEVERAL in "".join([target.path, *target.sources]):
        sources = tuple(map(_pattern, target.sources))
        return WriteTarget(_pattern(target.path), target.how, sources=sources, is_pattern=True)
    return target


def plain_path(path: str) -> str:
    """A path without marks, or a pattern for all that it could be. An unknown name could be in any folder."""
    if is_literal(path):
        return path
    known, *rest = re.split(_UNKNOWN_PART, path)
    if not rest:
        return _pattern(path)
    folder, name = posixpath.split(known)
    return posixpath.join(_pattern(folder), "**", "*".join(map(_pattern, [name, *rest])))


def _pattern(path: str) -> str:
    return re.sub(_QUOTED_WILDCARD, r"[\g<0>]", path).replace(SEVERAL, "")
