"""What the sensors need to know about a call, with its shell lines taken into account."""

import logging
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from agentsensors._core.calls import ToolCall
from agentsensors._core.protocol import Context
from agentsensors._effects.catalogue import Action, Catalogue

if TYPE_CHECKING:
    from agentsensors._effects.shell import Effects

logger = logging.getLogger("agentsensors")

_ACTION = "agentsensors.action"

LOOKING = ("read", "search", "bookkeeping")
"""The kinds of call that change nothing and run nothing."""


def action_of(call: ToolCall, context: Context) -> Action:
    """What the call does, worked out once for all the middleware that it reaches unchanged."""
    known: tuple[ToolCall, Action] | None = context.scratch.get(_ACTION)
    if known is None or known[0] is not call:
        known = context.scratch[_ACTION] = (call, context.catalogue.classify(call))
    return known[1]


def only_looks(action: Action, catalogue: Catalogue) -> bool:
    """Whether the call only reads, searches or keeps books, so that its result is never a test run."""
    if action.kind != "shell":
        return action.kind in LOOKING
    return bool(_looks(action, catalogue))


def shows_file(action: Action, catalogue: Catalogue) -> bool:
    """Whether the call's result is the contents of files."""
    if action.kind != "shell":
        return action.kind == "read"
    return any(effects.shown for effects in _looks(action, catalogue))


def line_effects(action: Action, catalogue: Catalogue, folder: str = ".") -> "list[Effects]":
    """What each of the call's shell lines would do in `folder`."""
    return [_line_reader()(line, catalogue.programs, folder) for line in action.commands]


@cache
def _line_reader() -> "Callable[..., Effects]":
    from agentsensors._effects.shell import read_line  # its tables load with the first shell call

    return read_line


def _looks(action: Action, catalogue: Catalogue) -> "list[Effects]":
    """The effects of the call's lines if all of them only look, and otherwise none."""
    try:
        lines = line_effects(action, catalogue)
    except Exception:  # a sensor goes on without the answer
        logger.exception("Could not read a shell line")
        return []
    return [] if any(effects.objection or effects.runs_tests for effects in lines) else lines
