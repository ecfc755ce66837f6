"""A shell's own state, and the builtins that change it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import attrs

from agentsensors._effects.shell.rules import Stream, split
from agentsensors._effects.shell.scanner import Script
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

_HARMLESS = re.compile(
    r"PYTHONPATH|NODE_PATH|MYPYPATH|(?:NODE|APP|RAILS|RACK|FLASK|DJANGO|MIX)_ENV|GIT_OPTIONAL_LOCKS"
    r"|GIT_TERMINAL_PROMPT|GIT_CONFIG_NOSYSTEM|CARGO_TERM_COLOR|PYTEST_DISABLE_PLUGIN_AUTOLOAD"
)
# Each picks the program that runs, loads code, adds options, or names a file to write.
_POWERFUL = re.compile(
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
_BUILTINS = frozenset({*_MOVES, *_DECLARATIONS, *_READS, "unset"})
# Variables that hold a number or a path, and so can never be an option.
_NAMES = frozenset({"?", "#", "$", "!", "RANDOM", "USER", "OLDPWD", "VIRTUAL_ENV"})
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
    return name.isidentifier() and (bool(_HARMLESS.fullmatch(name)) or not _POWERFUL.search(name))


def _positional(arguments: Words) -> dict[str, str]:
    everything = NAME if all(map(is_plain, arguments)) else ANYTHING
    # After a wildcard or an unknown list, nothing is known of which argument has which number.
    is_counted = not any(map(is_several, arguments))
    numbered = {str(number): one if is_counted else everything for number, one in enumerate(arguments, 1)}
    return {**numbered, "@": everything, "*": everything}


@attrs.define
class Session:
    """The working folder, variables and functions. Methods that set variables return an objection, if any."""

    folder: str
    variables: dict[str, str] = attrs.Factory(dict)
    functions: dict[str, Script] = attrs.Factory(dict)
    _pushed: tuple[str, ...] = ()
    _previous: str = ANYTHING
    _is_certain: bool = True

    @classmethod
    def for_script(cls, folder: str, parameters: Words) -> Self:
        """The session of `sh -c SCRIPT PARAMETERS`."""
        name, *arguments = parameters or [NAME]
        return cls(folder, {"0": name, **_positional(arguments)})

    @staticmethod
    def is_builtin(name: str) -> bool:
        return name in _BUILTINS

    @staticmethod
    def objection_to(name: str, value: str) -> str | None:
        if is_harmless(name, value):
            return None
        return f"setting {spelled(name)[:80]} can change what programs do"

    def copy(self) -> Self:
        return attrs.evolve(self, variables=dict(self.variables), functions=dict(self.functions))

    def define(self, name: str, body: Script) -> bool:
        """Define a function, unless that may not happen or it may be called unseen."""
        is_followed = self._is_certain and not (self.is_builtin(name) or name.startswith(_HOOKS))
        if is_followed:
            self.functions[name] = body
        return is_followed

    @contextmanager
    def calling(self, arguments: Words) -> Iterator[None]:
        """Follow a function's body, which has `$1` and the rest to itself."""
        outer = self._take_positional()
        self.variables |= _positional(arguments)
        yield
        self._take_positional()
        self.variables |= outer

    def _take_positional(self) -> dict[str, str]:
        names = [name for name in self.variables if name in ("@", "*") or (name.isdigit() and name != "0")]
        return {name: self.variables.pop(name) for name in names}

    @contextmanager
    def perhaps(self, is_conditional: bool) -> Iterator[None]:
        """Follow commands that may not run."""
        was_certain = self._is_certain
        self._is_certain &= not is_conditional
        yield
        self._is_certain = was_certain

    def value(self, name: str) -> str:
        folders = {"HOME": "~", "PWD": self.folder, "TMPDIR": TEMPORARY}
        return self.variables.get(name, folders.get(name, NAME if name in _NAMES else ANYTHING))

    def assign(self, name: str, value: str) -> str | None:
        """Set a variable. If that may not happen, it is left standing for either value."""
        old = self.variables.get(name, value)
        if old != value and not self._is_certain:
            value = NAME if is_plain(old) and is_plain(value) else ANYTHING
        return self.bind(name, value)

    def bind(self, name: str, value: str) -> str | None:
        if name != "_":  # the shell sets it after every command
            self.variables[name] = value if len(value) <= _LONGEST_VALUE else ANYTHING
        return self.objection_to(name, value)

    def run(self, words: Words, stdin: Stream) -> str | None:
        """Follow a builtin."""
        builtin, *rest = words
        arguments = split(rest, "-a -d -n -N -p -t -u" if builtin == "read" else "")
        names = arguments.operands
        if builtin in _MOVES:
            self._move(builtin, names)
            return None
        if arguments.is_doubtful or arguments.find("-n -i" if builtin in _DECLARATIONS else "-C"):
            return f"these options of `{builtin}` are not understood"
        if builtin == "unset":
            self.functions.clear()
        if builtin in _DECLARATIONS:
            pairs = [name.partition("=") for name in names if "=" in name or not name.isidentifier()]
            objections = [self.assign(name, value) for name, _, value in pairs]
        else:
            value = stdin.as_word if builtin in _READS else ANYTHING
            objections = [self.bind(name, value) for name in [*names, *filter(None, arguments.values("-a"))]]
        return next(filter(None, objections), None)

    def _move(self, builtin: str, operands: Words) -> None:
        here = self.folder
        if builtin == "popd":
            self.folder, self._pushed = (*self._pushed, ANYTHING)[0], self._pushed[1:]
        elif list(operands) == ["-"]:
            self.folder = self._previous
        else:
            self.folder = under(here, operands[0] if operands else "~")
        if len(self.folder) > _LONGEST_VALUE:
            self.folder = ANYTHING
        if builtin == "pushd":
            self._pushed = (here, *self._pushed[:64])
        self._previous = here
