"""Works out which files a result showed to the model.

A file counts as read in three ways: the call read it, the result holds a passage of it (a search with
context, a diff, a traceback), or a middleware added its lines and said so in `scratch["shown_source"]`.
"""

import codecs
import json
import logging
import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import attrs

from agentsensors._effects.effects import Effects
from agentsensors._gate import record
from agentsensors._pipeline.context import Context
from agentsensors._protocol import Flow, Offload, ToolCall, ToolResult
from agentsensors._workspace.paths import SKIP_CACHES, glob
from agentsensors._workspace.protocol import Workspace, WorkspaceError

logger = logging.getLogger("agentsensors")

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
_PATH_IN_RESULT = re.compile(rf"^(?:\+\+\+ b/)?({_PATH})(?=[-:]|$)", re.MULTILINE)
# What tools put before a line: `a.py:12:`, `a.py-12-`, `L12:`, a number with a tab, a bar or an arrow, and
# the marks of a diff or a traceback. It is taken off a file's own lines too, so that the two compare.
_MARKS = r"[\s\d:|>+\u2192-]*+"
_PREFIX = re.compile(rf"(?:[^\s:]+:(?=\d+:)|L(?=\d+:))?{_MARKS}(?:{_PATH}[-:]{_MARKS})*+")
_JSON_STRING = re.compile(r'"(?>(?:[^"\\]|\\.)*)"')
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd)\b *([^\s;&|]*)")
_SHORTEST_LINE = 4
_LINE_START = 20
_MAX_LINES = 5000
_MAX_FILES = 500
_MAX_SEARCHED = 20_000
_MAX_BYTES = 1 << 18
_OPENING_BYTES = 256
_WORDS_OF_A_FAKE = 2


@attrs.define
class ReadCheck:
    """The files that one call may have shown, and the signs by which its result will tell.

    Attributes:
        trusted: Files that count even if none of their lines is found, in a result that reports no failure.
        lines: For the other files that the call reads, the lines that tell each from the rest.
        passages: For files that it only mentions, each pair of adjacent lines.
        checksums: Of all these files, as they are now.
    """

    workspace: Workspace
    call: ToolCall
    effects: Effects
    context: Context
    trusted: list[str] = attrs.Factory(list)
    lines: dict[str, set[str]] = attrs.Factory(dict)
    passages: dict[str, set[tuple[str, str]]] = attrs.Factory(dict)
    checksums: dict[str, str] = attrs.Factory(dict)

    def around(self, flow: Flow) -> Flow:
        """Run `flow`, and note which files its result shows once that is delivered to the model."""
        state, effects = self.context.state, self.effects
        has_moved = bool(effects.commands and state.get(record.SHELL_MOVED))
        result = yield from flow
        if any(map(_CHANGES_FOLDER.search, effects.commands)):
            state.set(record.SHELL_MOVED, True)
        mentioned = self._mentioned(result)
        if effects.reads or mentioned or self._added:
            try:
                yield Offload(self._look_at_files, self.context.original(result), mentioned, has_moved)
                self.context.on_delivery(self._note)
            except WorkspaceError as error:  # the model may have its result, but no plan can rest on it
                logger.warning("The gate could not check what %s showed: %s", self.call.name, error)
        return result

    @property
    def _added(self) -> Mapping[str, Sequence[str]]:
        added: Mapping[str, Sequence[str]] = self.context.scratch.get("shown_source", {})
        return added

    def _mentioned(self, result: ToolResult) -> list[str]:
        """The unread files of which the result may hold a passage. A search for hits alone holds none."""
        if self.effects.kind not in ("search", "shell", "test"):
            return []
        arguments = str(self.call.args)
        if not (self.effects.runs_tests or _ASKS_FOR_CONTEXT.search(arguments)):
            return []
        paths = _PATH_IN_CALL.findall(arguments) + _PATH_IN_RESULT.findall(_text(result.text[:_MAX_BYTES]))
        folders = ["", *_CHANGES_FOLDER.findall(";".join(self.effects.commands))]
        names = (self._from_root(posixpath.join(folder, path)) for folder in folders for path in paths)
        return [name for name in dict.fromkeys(names) if not self.context.state.get(record.READ + name)]

    def _from_root(self, path: str) -> str:
        return posixpath.normpath(path.removeprefix(f"{self.workspace.root.as_posix()}/"))

    def _look_at_files(self, result: ToolResult, mentioned: list[str], has_moved: bool) -> None:
        if self.effects.reads:
            self._look_at_reads(result, has_moved)
        if mentioned:
            for path, data in self.workspace.read(mentioned[:_MAX_FILES], limit=_MAX_BYTES).items():
                self.passages[path] = set(pairwise(_lines_in(data.decode(errors="replace"))))
        self.checksums = self.workspace.checksums([*self.trusted, *self.lines, *self.passages, *self._added])

    def _look_at_reads(self, result: ToolResult, has_moved: bool) -> None:
        """One named file and a clean result are taken on trust. Otherwise the files' lines must be found."""
        workspace, reads = self.workspace, self.effects.reads
        asked = [self._short_name(path) for path in reads]
        # In a lasting shell an earlier `cd` still holds, and a relative path may mean another folder's file.
        doubtful = [path for path in reads if has_moved and not path.startswith(("/", "~"))]
        if len(asked) == 1 and not (doubtful or _is_pattern(asked[0])) and _is_clean(result, self.call):
            self.trusted = asked
            return
        named: list[str] = []
        guessed = _namesakes(workspace, doubtful)
        for path in asked:
            matched = [path]  # a name such as `[id].tsx` stands for itself too
            if _is_pattern(path):
                matched += glob(workspace, path, recursive=True)
            if "**" in path and self.effects.commands:  # from `find` or `$(...)`: any of thousands, or none
                guessed += _with_opening_shown(workspace, matched[:_MAX_SEARCHED], result)
            else:
                named += matched
        contents = workspace.read(list(dict.fromkeys(named + guessed))[:_MAX_FILES], limit=_MAX_BYTES)
        self.lines = _telling_lines(contents)
        if not doubtful or len(result.text.split(None, _WORDS_OF_A_FAKE)) <= _WORDS_OF_A_FAKE:
            self.trusted = [path for path in named if path in contents]

    def _short_name(self, path: str) -> str:
        """A path from the root if it is in the project. The usual spellings need no round trip for that."""
        name = self._from_root(path)
        if _is_pattern(path) or not (name.startswith(("/", "~")) or ".." in path):
            return name
        return self.workspace.stat([path])[0].relative or path

    def _note(self, delivered: ToolResult) -> None:
        whole = self.context.original(delivered)
        text = _text(delivered.text)
        if not delivered.is_error:  # lines may be left out because the model has them from an earlier result
            text += "\n" + _text(self.context.scratch.get("repeated_text", ""))
        if whole is not delivered and _is_withheld(_text(whole.text), text) and not self._added:
            return
        shown = []
        if self.lines or self.passages:
            lines = _lines_in(text)
            shown += [path for path, own in self.lines.items() if not own or not own.isdisjoint(lines)]
            shown += [path for path, own in self.passages.items() if not own.isdisjoint(pairwise(lines))]
        if not any(map(self.lines.get, shown)) and _is_clean(delivered, self.call):
            shown += self.trusted  # a fake, or a tool that shows files in a form of its own
        shown += [path for path, own in self._added.items() if _holds_one_of(own, text)]
        record.add_reads(self.context.state, shown, self.call.turn)
        record.put(self.context.state, record.SEEN, {path: self.checksums.get(path) for path in shown})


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


def _is_withheld(whole: str, delivered: str) -> bool:
    """Whether a limit left the model nothing of the output, not even the start of a line."""
    starts = (line.strip()[:_LINE_START] for line in whole.split("\n", _MAX_LINES))
    return not any(start in delivered for start in starts if len(start) >= _SHORTEST_LINE)


def _holds_one_of(lines: Sequence[str], text: str) -> bool:
    """A short line such as `else:` could be anyone's, so it counts only if there is no longer one."""
    lines = sorted(filter(None, map(str.strip, lines)), key=len)
    return any(line in text for line in lines if len(line) >= min(len(lines[-1]), _LINE_START))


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


def _with_opening_shown(workspace: Workspace, paths: list[str], result: ToolResult) -> list[str]:
    """The files whose first lines are all in the result, and after them the empty ones."""
    shown, found = set(_lines_in(_text(result.text))), {}
    for path, start in workspace.read(paths, limit=_OPENING_BYTES).items():
        if len(start) == _OPENING_BYTES:
            start = start.rpartition(b"\n")[0]
        if shown.issuperset(lines := _lines_in(start.decode(errors="replace"))):
            found[path] = lines
    return sorted(found, key=lambda path: not found[path])
