"""The parts of a parsed shell line."""

from typing import Literal, TypeAlias

import attrs

MAX_DEPTH = 32


class NotUnderstood(Exception):
    """The line is no valid bash, or uses a form that is not followed here. The message names it."""


@attrs.frozen
class Text:
    text: str
    quoted: bool


@attrs.frozen
class Expansion:
    """Text that the shell works out when the line runs.

    Attributes:
        form: `$name`; `${name%suffix}`; `$(script)`; `<(script)`; `$((inner))`; or any other `${inner}`.
    """

    form: Literal["variable", "trimmed", "output", "process", "number", "other"]
    quoted: bool
    name: str = ""
    script: "Script" = ()
    inner: "Word" = ()


Word: TypeAlias = tuple[Text | Expansion, ...]


@attrs.define
class Redirect:
    """Not frozen, since a here-document's text becomes its `word` only at the end of the line."""

    descriptor: str
    operator: str
    word: Word


@attrs.frozen
class Command:
    assignments: list[tuple[str, Word]]
    words: list[Word]
    redirects: list[Redirect]


@attrs.frozen
class Block:
    """A compound command. A `"branch"` holds every arm of an `if` or a `case`, one after another.

    Attributes:
        words: What its header expands, such as the list of a `for`.
        name: The variable of a `for`, or the name of a function.
    """

    form: Literal["group", "subshell", "branch", "while", "for", "function"]
    body: "Script" = ()
    words: tuple[Word, ...] = ()
    name: str = ""
    redirects: list[Redirect] = attrs.Factory(list)


@attrs.frozen
class Pipe:
    """Commands joined by `|`. It is conditional when it follows `&&` or `||`."""

    stages: list[Command | Block]
    conditional: bool


Script: TypeAlias = tuple[Pipe, ...]
