"""The files that a patch's text changes."""

import codecs
import re

_ENVELOPE = re.compile(r"^[ \t]*+\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)", re.MULTILINE)
_DIFF = re.compile(
    r"^--- ([^\t\n]++).*\n\+\+\+ ([^\t\n]+)"
    r"|^(?:rename from|rename to|copy to) (.+)"
    # The only header of a binary file, an empty file or a change of mode.
    r'|^diff --git (?>.*? (?="?b/))(.+)',
    re.MULTILINE,
)


def patch_paths(patch: str) -> list[str]:
    """The paths in a `*** Begin Patch` envelope or a unified diff, with both ends of a move."""
    paths = [path.strip() for path in _ENVELOPE.findall(patch)]
    for old, new, moved, header in [] if paths else _DIFF.findall(patch):
        paths += [_unquoted(old).removeprefix("a/"), _unquoted(new).removeprefix("b/")]
        paths += [_unquoted(moved), _unquoted(header).removeprefix("b/")]
    return [path for path in dict.fromkeys(paths) if path and path != "/dev/null"]


def _unquoted(path: str) -> str:
    """Git quotes an unusual name, and spells its bytes in octal."""
    path = path.strip()
    if not re.fullmatch(r'"(?>(?:[^"\\]|\\[0-3][0-7]{2}|\\["\\tn])*)"', path):
        return path
    return (
        codecs.decode(path[1:-1].encode(errors="replace"), "unicode_escape")
        .encode("latin-1")
        .decode(errors="replace")
    )
