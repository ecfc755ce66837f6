"""Splits a program's arguments into options and operands, as getopt does."""

from collections.abc import Iterable, Iterator
from functools import cache

import attrs

from agentsensors._effects.shell.words import ANYTHING, is_literal, is_several


@cache
def _flags(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


@attrs.frozen
class Arguments:
    """Wherever a method takes flags, they are one string with spaces between them.

    Attributes:
        options: Each flag with its value, which is empty if it has none.
        abbreviates: Whether the program takes `--out` for `--output`.
    """

    options: list[tuple[str, str]]
    operands: list[str]
    abbreviates: bool = True

    @property
    def is_doubtful(self) -> bool:
        """Whether an expansion could turn into an option."""
        return not all(is_literal(flag) for flag, _ in self.options)

    def has(self, flags: str) -> bool:
        """Whether one of `flags` is there, spelled in full."""
        return not _flags(flags).isdisjoint(flag for flag, _ in self.options)

    def find(self, flags: str) -> str | None:
        """The first option that could be one of `flags`."""
        return next((flag for flag, _ in self._matching(flags)), None)

    def values(self, flags: str) -> list[str]:
        return [value for _, value in self._matching(flags)]

    def other_than(self, flags: str) -> str | None:
        """The first option that is not among `flags`."""
        return next((flag for flag, _ in self.options if flag not in _flags(flags)), None)

    def has_more_operands_than(self, count: int) -> bool:
        return len(self.operands) > count or any(map(is_several, self.operands))

    def _matching(self, flags: str) -> Iterator[tuple[str, str]]:
        return (option for option in self.options if _is_among(option[0], flags, self.abbreviates))


def _is_among(flag: str, flags: str, abbreviates: bool) -> bool:
    if flag in _flags(flags):
        return True
    return abbreviates and flag.startswith("--") and any(one.startswith(flag) for one in _flags(flags))


def split(
    words: Iterable[str],
    valued: str = "",
    *,
    attached: str = "",
    in_order: bool = False,
    clusters: bool = True,
    abbreviates: bool = True,
) -> Arguments:
    """Sort `words` into options and operands.

    Args:
        valued: The flags that take a value.
        attached: The short flags whose value, if any, is in the same word, such as sed's `-i.bak`.
        in_order: Whether options end at the first operand, as for a program that runs another.
        clusters: Whether `-ab` is `-a -b`. If not, `--ab` is `-ab`, as in Go.
    """
    arguments = Arguments([], [], abbreviates)
    rest = iter(words)
    for word in rest:
        if word == "--":
            break
        if word == "-" or not word.startswith(("-", ANYTHING)):
            arguments.operands.append(word)
            if in_order:
                break
        elif word.startswith(ANYTHING):
            arguments.options.append((word, ""))
            arguments.operands.append(word)
        elif word.startswith("--") or not clusters:
            flag, equals, value = word.partition("=")
            flag = flag if clusters else "-" + flag.lstrip("-")
            arguments.options.append(
                (flag, next(rest, "") if not equals and flag in _flags(valued) else value)
            )
        else:
            arguments.options.extend(_cluster(word, rest, valued, attached))
    arguments.operands.extend(rest)
    return arguments


def _cluster(word: str, rest: Iterator[str], valued: str, attached: str) -> Iterator[tuple[str, str]]:
    for end, letter in enumerate(word[1:], 2):
        flag = f"-{letter}"
        if flag in _flags(valued):
            yield flag, word[end:] or next(rest, "")
            return
        if flag in _flags(attached):
            yield flag, word[end:]
            return
        yield flag, ""
