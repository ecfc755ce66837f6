"""What is known about programs: one table, by a command's first words."""

from collections.abc import Mapping

from agentsensors._shell.rules import UNKNOWN, Program, Stream, Use, table
from agentsensors._shell.words import Words

_TABLE = table(
    {
        "cat, head, tail, nl, sed": Program("files", valued="-n -c", unsafe="-i"),
        "ls, grep, rg, wc, find, echo, pwd, diff, git diff, git log, git show, git status": Program(),
    }
)


def judge(words: Words, stdin: Stream, declared: Mapping[str, str]) -> tuple[str, Use]:
    """The name under which a command is known, and what it does."""
    for length in (2, 1):
        if rule := _TABLE.get(name := " ".join(words[:length])):
            return name, rule(words[length:], stdin)
    return words[0], UNKNOWN
