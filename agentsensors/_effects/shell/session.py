"""A shell's own state, and the builtins that change it."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import attrs

from agentsensors._effects.shell.parser import Script
from agentsensors._effects.shell.rules import Stream, split
from agentsensors._effects.shell.words import (
    ANYTHING,
    NAME,
    TEMPORARY,
    Words,
    is_plain,
    is_several,
    spelled,
    under,
)

_HARMLESS = (
    r"PYTHONPATH|NODE_PATH|MYPYPATH|(?:NODE|APP|RAILS|RACK|FLASK|DJANGO|MIX)_ENV|GIT_OPTIONAL_LOCKS"
    r"|GIT_TERMINAL_PROMPT|GIT_CONFIG_NOSYSTEM|CARGO_TERM_COLOR|PYTEST_DISABLE_PLUGIN_AUTOLOAD"
)
# Each picks the program that runs, loads code, adds options, or names a file to write.
_POWERFUL = (
    r"^(?:LD_|DYLD_|GIT_|BASH|ZDOTDIR|XDG_|LESS|PERL|RUBY|CARGO_|RUSTC|RUSTDOC|UV_|PIP_|MAKE|COVERAGE|INSTA_"
    r"|PYTEST_|TOX|(?i:npm_config)|YARN_|PS\d|PROMPT|POSIXLY|GLOBIGNORE|RUFF_|JAVA_|_JAVA|NODE_V8)"
    r"|^(?:IFS|HOME|PWD|SHELL|CC|CXX|VISUAL|BROWSER|TAPE|GZIP|BZIP2?|UNZIP|ZIPINFO|MORE"
    r"|PYTHON(?:HOME|STARTUP|INSPECT|BREAKPOINT|USERBASE|PYCACHEPREFIX))$"
    r"|(?:^|_|CD|EXEC|CLASS)(?<!FILE_)PATH$|ENV$|OPTS?$|OPTIONS$|FLAGS$|PAGER$|EDITOR$|COMMAND$|LOGFILE$"
    r"|HISTFILE|CONFIG_(?:FILE|DIR)|UPDATE|SNAPSHOT|OVERWRITE|BLESS|REGEN|GOLDEN|RECORD"
)
_MOVES = ("cd", "pushd", "popd")
_DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")
_READS = ("read", "mapfile", "readarray")
BUILTINS = (*_MOVES, *_DECLARATIONS, *_READS, "unset")
# Variables that hold a number or a path, and so can never be an option.
_PRESET = dict.fromkeys(["?", "#", "$", "!", "RANDOM", "USER", "OLDPWD", "VIRTUAL_ENV"], NAME) | {
    "HOME": "~",
    "TMPDIR": TEMPORARY,
}
# Functions that bash or zsh calls by itself.
_HOOKS = ("command_not_found", "chpwd", "precmd", "preexec", "periodic", "zsh", "TRAP")
_LONGEST_VALUE = 4096


def is_harmless(name: str, value: str) -> bool:
    if name.endswith("PAGER"):
        return value in ("", "cat")
    if name == "NODE_OPTIONS":
        return bool(
            re.fullmatch(r"(?:--(?:experimental-[\w-]+|max-old-space-size=\d+|no-warnings) ?)*", value)
        )
    return name.isidentifier() and (bool(re.fullmatch(_HARMLESS, name)) or not re.search(_POWERFUL, name))


def positional(arguments: Words) -> dict[str, str]:
    """The values of `$1`, `$@` and the rest."""
    everything = NAME if all(map(is_plain, arguments)) else ANYTHING
    # After a wildcard or an unknown list, nothing is known of which argument has which number.
    is_counted = not any(map(is_several, arguments))
    numbered = {str(number): one if is_counted else everything for number, one in enumerate(arguments, 1)}
    return {**numbered, "@": everything, "*": everything}


@attrs.define
class ShellState:
    """The working folder, variables and functions.

    Attributes:
        object: Takes the reason why a change to them is not known to be harmless.
        arguments: The `positional` values of the script or the function that is running.
    """

    folder: str
    object: Callable[[str], None]
    arguments: dict[str, str] = attrs.Factory(dict)
    variables: dict[str, str] = attrs.Factory(dict)
    functions: dict[str, Script] = attrs.Factory(dict)
    _pushed: tuple[str, ...] = ()
    _previous: str = ANYTHING
    _is_certain: bool = True

    def copy(self) -> Self:
        return attrs.evolve(self, variables=dict(self.variables), functions=dict(self.functions))

    def define(self, name: str, body: Script) -> bool:
        """Define a function, unless that may not happen or it may be called unseen."""
        is_followed = self._is_certain and not (name in BUILTINS or name.startswith(_HOOKS))
        if is_followed:
            self.functions[name] = body
        return is_followed

    @contextmanager
    def perhaps(self, is_conditional: bool) -> Iterator[None]:
        """Follow commands that may not run."""
        was_certain = self._is_certain
        self._is_certain &= not is_conditional
        yield
        self._is_certain = was_certain

    def value(self, name: str) -> str:
        return ChainMap(self.arguments, self.variables, {"PWD": self.folder}, _PRESET).get(name, ANYTHING)

    def assign(self, name: str, value: str) -> None:
        """Set a variable. If that may not happen, it is left standing for either value."""
        old = self.variables.get(name, value)
        if old != value and not self._is_certain:
            value = NAME if is_plain(old) and is_plain(value) else ANYTHING
        self.bind(name, value)

    def bind(self, name: str, value: str) -> None:
        if name != "_":  # the shell sets it after every command
            self.variables[name] = value if len(value) <= _LONGEST_VALUE else ANYTHING
        self.check(name, value)

    def check(self, name: str, value: str) -> None:
        if not is_harmless(name, value):
            self.object(f"setting {spelled(name)[:80]} can change what programs do")

    def run(self, words: Words, stdin: Stream) -> None:
        """Follow a builtin."""
        builtin, *rest = words
        arguments = split(rest, "-a -d -n -N -p -t -u" if builtin == "read" else "")
        if builtin in _MOVES:
            self._move(builtin, [*arguments.operands, "~"][0])
        elif arguments.is_doubtful or arguments.find("-n -i" if builtin in _DECLARATIONS else "-C"):
            self.object(f"these options of `{builtin}` are not understood")
        elif builtin in _DECLARATIONS:
            for name, _, value in (
                one.partition("=") for one in arguments.operands if not one.isidentifier()
            ):
                self.assign(name, value)
        else:
            if builtin == "unset":
                self.functions.clear()
            for name in [*arguments.operands, *filter(None, arguments.values("-a"))]:
                self.bind(name, stdin.as_word if builtin in _READS else ANYTHING)

    def _move(self, builtin: str, target: str) -> None:
        here = self.folder
        if builtin == "popd":
            self.folder, self._pushed = (*self._pushed, ANYTHING)[0], self._pushed[1:]
        elif target == "-":
            self.folder = self._previous
        else:
            self.folder = under(here, target)
        if len(self.folder) > _LONGEST_VALUE:
            self.folder = ANYTHING
        if builtin == "pushd":
            self._pushed = (here, *self._pushed[:64])
        self._previous = here
