"""Works out which files a result showed to the model.

A file counts as read in three ways: the call read it, the result holds a passage of it (a search with
context, a diff, a traceback), or a middleware added its lines and said so in `scratch["shown_source"]`.
"""

import codecs
import json
import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from agentsensors._gate import record
from agentsensors._gate.scope import WriteScope
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult, logger
from agentsensors._workspace.paths import SKIP_CACHES, glob
from agentsensors._workspace.protocol import Workspace, WorkspaceError

# Many tools report a failure as ordinary text. To take a file's own words for one costs nothing, since its
# lines are then looked for, and found.
_FAILURE = re.compile(
    r"(?:error|failed|refused|cannot|could not|unable to|traceback|killed|terminated)\b(?![./])"
    r"|<tool_use_error>|\[errno |\{\s*\"error\":\s*[\"{]|(?:cat|head|tail|sed|nl): "
    r"|.{0,200}(?:no such file|not found|permission denied|access denied|does not exist"
    r"|exceeds (?:the )?(?:max|file)|shorter than the provided offset)"
    # Some tools give an exit code, or say that the call never finished, only after a few lines of header.
    r"|(?:.{0,80}\n){0,3}.{0,20}exit(?:ed with)? (?:code|status):? [1-9]"
)
_UNFINISHED = re.compile(
    r"timed[ _]out|time-?out|deadline exceeded|interrupted|cancell?ed|aborted|rejected"
    r"|running in (?:the )?background|(?:process|still) running"
)
_FAILING_FIELD = re.compile(r'"(?:exit|return)_?(?:code|status)":\s*-?[1-9]', re.IGNORECASE)
# A range that could start past the end, as in `offset=90` or `90,99p`, or a command that may not have run.
_MAY_SHOW_NOTHING = re.compile(r"(?<![\w/.,-])(?:[2-9]|[1-9]\d+)(?![\d/._-])|/,/|[;&|]|\\n")
# In a call's arguments: `grep -nA3`, `rg --context 3`, a tool's `"-C": 3` or `context_lines=3`, `git diff`.
_ASKS_FOR_CONTEXT = re.compile(
    r"[ ']-[a-zA-Z]*[ABC][ ':]*[1-9]|context\w*[ =':]+[1-9]|grep -[1-9]|-context\b|\bgit (?:diff|show|log)\b"
)
_PATH = r"[\w./-]{1,200}?\.\w+(?![\w/.])"
_PATH_IN_CALL = re.compile(rf"(?<![\w./-]){_PATH}")
_PATH_IN_RESULT = re.compile(rf"^(?:\+\+\+ b/)?({_PATH})(?=[-:]|$| \(\d)", re.MULTILINE)
# What tools put before a line: `a.py:12:`, `a.py-12-`, `L12:`, a number with a tab, a bar or an arrow, and
# the marks of a diff or a traceback. It is taken off a file's own lines too, so that the two compare.
_MARKS = r"[\s\d:|>+\u2192-]*+"
_PREFIX = re.compile(rf"(?:[^\s:]+:(?=\d+:)|L(?=\d+:))?{_MARKS}(?>(?:{_PATH}[-:]{_MARKS})*)")
_JSON_STRING = re.compile(r'"(?>(?:[^"\\]|\\.)*)"')
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd)\b *([^\s;&|]*)")
_ADDED = "shown_source"
_SHORTEST_LINE = 4
_LINE_START = 20
_MAX_LINES = 5000
_MAX_FILES = 1000
_MAX_BYTES = 1 << 18
_WORDS_OF_A_FAKE = 2


class _Signs(NamedTuple):
    """The files that one call may have shown, and the signs by which its result will tell.

    Attributes:
        trusted: Files that count even if none of their lines is found, in a result that reports no failure.
        lines: For the other files that the call reads, the lines that tell each from the rest.
        passages: For files that it only mentions, each pair of adjacent lines.
        checksums: Of all these files, as they are now.
    """

    trusted: list[str]
    lines: dict[str, set[str]]
    passages: dict[str, set[tuple[str, str]]]
    checksums: dict[str, str]


def note_reads(scope: WriteScope, result: ToolResult) -> Flow:
    """Return `result`, and note which files it shows once it has been delivered to the model."""
    context = scope.context
    mentioned = _mentioned(scope, result)
    if scope.effects.reads or mentioned or _ADDED in context.scratch:
        try:
            signs = yield Offload(_look_at_files, scope, context.original(result), mentioned)
            context.on_delivery(partial(_note, scope, signs))
        except WorkspaceError as error:  # the model may have its result, but no plan can rest on it
            logger.warning("The gate could not check what %s showed: %s", scope.call.name, error)
    if any(map(_CHANGES_FOLDER.search, scope.effects.commands)):
        context.state.set(record.SHELL_MOVED, True)
    return result


def _mentioned(scope: WriteScope, result: ToolResult) -> list[str]:
    """The files of which the result may hold a passage. A search for hits alone holds none."""
    if scope.effects.kind not in ("search", "shell", "test"):
        return []
    arguments = str(scope.call.args)
    if not (scope.effects.runs_tests or _ASKS_FOR_CONTEXT.search(arguments)):
        return []
    paths = _PATH_IN_CALL.findall(arguments) + _PATH_IN_RESULT.findall(_text(result.text[:_MAX_BYTES]))
    folders = ["", *_CHANGES_FOLDER.findall(";".join(scope.effects.commands))]
    return list({posixpath.join(folder, path): None for folder in folders for path in paths})


def _look_at_files(scope: WriteScope, result: ToolResult, mentioned: list[str]) -> _Signs:
    """One named file and a clean result are taken on trust. Otherwise the files' lines must be found."""
    workspace, state, reads = scope.workspace, scope.state, scope.effects.reads
    trusted, lines = [], {}
    asked = _names(workspace, [path for path in reads if not _is_pattern(path)])
    # In a lasting shell an earlier `cd` still holds, and a relative path may mean another folder's file.
    doubtful = []
    if scope.effects.commands and state.get(record.SHELL_MOVED):
        doubtful = [path for path in reads if not path.startswith(("/", "~"))]
    if len(asked) == len(reads) == 1 and not doubtful and _is_clean(result, scope.call):
        trusted = asked
    elif reads:
        for pattern in filter(_is_pattern, reads):  # a name such as `[id].tsx` stands for itself too
            asked += _names(workspace, [pattern, *glob(workspace, pattern)[:_MAX_FILES]])
        contents = workspace.read([*asked, *_namesakes(workspace, doubtful)][:_MAX_FILES], limit=_MAX_BYTES)
        lines = _telling_lines(contents)
        # A line such as `find ... -exec cat` may have shown any of these files, or none.
        is_sure = not doubtful and not (scope.effects.commands and "**" in "".join(reads))
        if is_sure or len(result.text.split(None, _WORDS_OF_A_FAKE)) <= _WORDS_OF_A_FAKE:
            trusted = [path for path in asked if path in contents]
    unread = [name for name in _names(workspace, mentioned[:_MAX_FILES]) if not state.get(record.READ + name)]
    passages = {
        path: set(pairwise(_lines_in(data.decode(errors="replace"))))
        for path, data in workspace.read(unread, limit=_MAX_BYTES).items()
    }
    # A line or two of a file that was read before says nothing of what else has changed in it since.
    added = [path for path in scope.context.scratch.get(_ADDED, ()) if not state.get(record.READ + path)]
    return _Signs(trusted, lines, passages, workspace.checksums([*trusted, *lines, *passages, *added]))


def _names(workspace: Workspace, paths: list[str]) -> list[str]:
    """The paths from the root of those that are in the project."""
    if any(path.startswith(("/", "~")) or ".." in path for path in paths):
        return [place.relative for place in workspace.stat(paths) if place.relative]
    return [posixpath.normpath(path) for path in paths]  # the usual spellings need no round trip


def _note(scope: WriteScope, signs: _Signs, delivered: ToolResult) -> None:
    context, text = scope.context, _text(delivered.text)
    if not delivered.is_error:  # lines may be left out because the model has them from an earlier result
        text += "\n" + _text(context.scratch.get("repeated_text", ""))
    shown = [path for path, own in context.scratch.get(_ADDED, {}).items() if _holds_one_of(own, text)]
    if signs.lines or signs.passages:
        lines = _lines_in(text)
        shown += [path for path, own in signs.lines.items() if not own or not own.isdisjoint(lines)]
        shown += [path for path, own in signs.passages.items() if not own.isdisjoint(pairwise(lines))]
    whole = context.original(delivered)
    is_withheld = whole is not delivered and not _holds_one_of(
        _text(whole.text).split("\n", _MAX_LINES), text
    )
    if not (is_withheld or any(map(signs.lines.get, shown))) and _is_clean(delivered, scope.call):
        shown += signs.trusted  # a fake, or a tool that shows files in a form of its own
    for path in shown:  # parallel calls share their turn, so a race is harmless
        if not record.was_seen(context.state.get(record.READ + path), None):
            context.state.set(record.READ + path, {"turn": scope.call.turn})
        if path in signs.checksums:
            context.state.set(record.SEEN + path, signs.checksums[path])


def _is_clean(result: ToolResult, call: ToolCall) -> bool:
    """Whether nothing in the result says that the call failed or showed nothing."""
    text = result.text
    if result.is_error or result.exit_code:
        return False
    if not text or text.isspace():  # a whole file comes back empty only from a fake, or as an image
        return not _MAY_SHOW_NOTHING.search(str(call.args))
    start = text[:300].lower().lstrip()
    is_report = text.startswith("{") and len(text) < 2000  # a failure's report is short
    return not (
        _FAILURE.match(start) or _UNFINISHED.search(start) or (is_report and _FAILING_FIELD.search(text))
    )


def _holds_one_of(lines: Sequence[str], text: str) -> bool:
    """Whether `text` has the start of a line. One such as `else:` counts only if there is no longer one."""
    starts = [line.strip()[:_LINE_START] for line in lines]
    shortest = min(max(map(len, starts), default=0), _LINE_START // 2)
    return any(start in text for start in starts if len(start) >= shortest)


def _text(text: str) -> str:
    """A result's text, followed by the strings in it if it is JSON."""
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return "\n".join([text, *map(json.loads, _JSON_STRING.findall(text))])
    return text


def _lines_in(text: str) -> list[str]:
    """The lines of a text that are not blank, less any numbering that a tool has put before them."""
    lines = (_PREFIX.sub("", line, count=1).rstrip() for line in text.removeprefix("\ufeff").splitlines())
    return list(filter(None, lines))


def _telling_lines(contents: Mapping[str, bytes]) -> dict[str, set[str]]:
    """For each file, the lines that tell it from the others, or all its lines if none does.

    A file that is not UTF-8 has none, and so counts once asked for: many read tools can never show it.
    """
    lines: dict[str, set[str]] = {path: set() for path in contents}
    for path, data in contents.items():
        with suppress(UnicodeError):  # `data` may end within a character, which this decoder allows
            own = set(_lines_in(codecs.getincrementaldecoder("utf-8")().decode(data)))
            lines[path] = {line for line in own if len(line) >= _SHORTEST_LINE} or own
    counts = Counter(line for own in lines.values() for line in own)
    return {path: {line for line in own if counts[line] == 1} or own for path, own in lines.items()}


def _is_pattern(path: str) -> bool:
    return "*" in path or "?" in path or "[" in path


def _namesakes(workspace: Workspace, paths: Sequence[str]) -> list[str]:
    """The files that `paths` would mean from some other folder of the project."""
    endings = tuple("/" + re.sub(r"^(?:\.\./)+", "", path) for path in paths)
    if not endings:
        return []
    entries = workspace.walk(skip=SKIP_CACHES)
    return [path for path in entries if f"/{path}".endswith(endings)]
