"""Tells from a call what kind of text its result is, which decides how it is cut."""

import json
import logging
import re
from typing import Literal, TypeAlias

from agentsensors._budget.cutting.cut import Source
from agentsensors._effects.effects import Effects
from agentsensors._pipeline.context import Context
from agentsensors._protocol import ToolCall, ToolResult

logger = logging.getLogger("agentsensors")

ResultKind: TypeAlias = Literal["file", "diff", "search"]

# `tail` as a command, but not `tail -n +20`, which asks for all from line 20 on.
_TAIL = re.compile(r"(?:^|[\s|;&(/'\"])tail\s(?![^|;&\n]{0,40}\+\d)")
_LOG_FILE = re.compile(r"\.(?:log|out|err)(?:\.\d+)?$")
_EXIT_FIELDS = ("exit_code", "exitCode", "exit_status", "returncode", "return_code")


def is_page(call: ToolCall) -> bool:
    return call.name == "read_output"


def exit_code(result: ToolResult) -> int | None:
    """The result's exit code, which a tool may have put inside its own JSON."""
    return _wrapped_exit_code(result.text) if result.exit_code is None else result.exit_code


def source_of(call: ToolCall, result: ToolResult, context: Context) -> Source:
    try:
        effects = context.effects(call)
    except Exception:  # a faulty rule, and of all cuts an unbroken range misleads least
        logger.exception("Could not tell what %s does", call.name)
        return Source("file")
    if not effects.is_read_only or effects.kind == "bookkeeping":
        return Source("log")
    if _asks_for_the_end(call, effects):  # the cuts of files and searches would drop it
        return Source("log")
    if effects.kind != "read" and not effects.reads:
        return Source("lookup")
    is_wrapped = _is_wrapped(result)
    is_log = not is_wrapped and effects.reads and all(map(_LOG_FILE.search, effects.reads))
    # A log's last lines and a failure's message are at the end, which a file's cut would drop.
    if result.is_error or is_log:
        return Source("log")
    return Source("file", effects.reads, is_wrapped)


def _asks_for_the_end(call: ToolCall, effects: Effects) -> bool:
    offset = call.args.get("offset")
    counts_back = isinstance(offset, int) and offset < 0
    return bool(call.args.get("tail")) or counts_back or any(map(_TAIL.search, effects.commands))


def _is_wrapped(result: ToolResult) -> bool:
    """Whether a file came inside the tool's own JSON, like `{"stdout": ..., "exit_code": 0}`."""
    return isinstance(result.value, dict | list) or _wrapped_exit_code(result.text) is not None


def _wrapped_exit_code(text: str) -> int | None:
    try:
        fields = json.loads(text) if text.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return None
    return next((fields[name] for name in _EXIT_FIELDS if type(fields.get(name)) is int), None)
