"""What is known about programs: one table, by a command's first words."""

import re
from collections.abc import Mapping

from agentsensors._effects.shell.programs import (
    git,
    interpreters,
    text_scripts,
    toolchains,
    utilities,
)
from agentsensors._effects.shell.rules import LOOK, UNKNOWN, Program, Rule, Stream, Use, rewrites_some
from agentsensors._effects.shell.words import Words

_TABLE = {**git.TABLE, **interpreters.TABLE, **text_scripts.TABLE, **toolchains.TABLE, **utilities.TABLE}
_LONGEST_NAME = max(len(name.split()) for name in _TABLE)
# Only these can be trusted to stop at --version or --help: a project's script may ignore its arguments.
_WELL_KNOWN = {name.split()[0] for name in _TABLE} | toolchains.OTHER_PROGRAMS
# Where programs are installed: the system's folders, and those of environments and version managers.
_INSTALLED = (
    r"(?:/usr|/usr/local|/opt/[\w./-]+)?/s?bin/|.*(?:node_modules/\.|\.local/|\.cargo/|/go/)bin/"
    r"|(?=.*(?:env|conda|mamba|\.[tn]ox/|\.nvm/|\.asdf/|mise/)).*/(?:bin|shims)/"
)
# Nobody gives a script of their own one of these names, so they are known in any folder.
_UNMISTAKABLE = frozenset({"python", "pytest", "py.test", "node", "agentsensors"})
# `python3.12`, `python3.13t` and `pip3`, and the GNU programs as macOS names them.
_VERSIONED = r"(python|pip)[\d.]+t?|g(sed|awk|grep|find|tar)"
_DECLARED: Mapping[str, Rule] = {
    "read": Program("files"),
    "search": Program(),
    "test": toolchains.RunnerRule("-k -m"),
    "write": rewrites_some,
}


def judge(words: Words, stdin: Stream, declared: Mapping[str, str]) -> tuple[str, Use]:
    """The name under which a command is known, and what it does. What the user `declared` comes first."""
    usual = [_usual_name(words[0]), *words[1:]]
    for name in sorted(declared, key=len, reverse=True):
        first = name.split()
        if first in (list(words[: len(first)]), usual[: len(first)]):
            return name, _DECLARED[declared[name]](words[len(first) :], stdin)
    if usual[0] in _WELL_KNOWN and usual[1:] in (["--version"], ["--help"]):
        return usual[0], LOOK
    for length in range(min(len(usual), _LONGEST_NAME), 0, -1):
        name = " ".join(usual[:length])
        if name in _TABLE and name.count(" ") == length - 1:
            return name, _TABLE[name](usual[length:], stdin)
    return words[0], toolchains.test_script(words, stdin) or UNKNOWN


def is_program(name: str, declared: Mapping[str, str]) -> bool:
    """Whether the table, or what the user `declared`, has a program of this name."""
    return _usual_name(name) in _WELL_KNOWN or any(name == one.split()[0] for one in declared)


def _usual_name(program: str) -> str:
    """`python` for `.venv/bin/python3.12`. A project's own `./cat` or `bin/test` keeps its path."""
    folder, slash, name = program.rpartition("/")
    if found := re.fullmatch(_VERSIONED, name):
        name = found[1] or found[2]
    if not slash or name in _UNMISTAKABLE or re.fullmatch(_INSTALLED, folder + slash):
        return name
    return program
