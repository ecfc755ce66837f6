"""Reads a JavaScript error, with its stack and code frame, as any of the runners print it."""
# ruff: noqa: RUF001 (the symbols are those that runners print)

import re
from textwrap import dedent

import attrs

from agentsensors._runs.model import Failure, Frame, Phase, own_frame
from agentsensors._runs.outcomes import failure_at

_PATH = r"(?:file://)?((?:[A-Za-z]:|node:)?[^\s():][^():\n]{0,400}+):(\d{1,9}):\d++"
_FRAME = re.compile(rf"\n *+(?:at (?:async )?(?:(.{{1,200}}?) \()?|❯ (?:(\S++) )?){_PATH}")
_SOURCE = re.compile(r"\n *+(?:> *+)?(\d{1,9}) ?\|(.*+)")
_MARKED = re.compile(r"\n *+> *+(\d{1,9}) \|(.*+)")
_CAUSE = re.compile(r"\n *+(?:Caused by:|Cause:|\[cause\]:|cause:(?= \w*Error))\s*+")
_AFTER_MESSAGE = re.compile(
    r"\n *+(?:at .*(?::\d+|<anonymous>|index \d+)\)?(?: \{)?$|❯ |(?:> *+)?\d+ ?\|)", re.M
)


def read_error(
    text: str, test: str, phase: Phase = "call", *, file: str | None = None, output: str = ""
) -> Failure:
    """The failure that `text` shows. `file` is the test's own, for an error with no frame in the project."""
    error, *chain = _CAUSE.split("\n" + text.strip("\n"), maxsplit=8)
    causes = [(_message(cause), _frames(cause)) for cause in reversed(chain)]
    message, frames = _message(error), _frames(error)
    if causes and causes[0][0].split() == message.split():  # jest wraps a timeout in a copy of itself
        frames, causes = causes[0][1] or frames, []
    failure = failure_at(
        test,
        frames,
        message,
        causes=[cause for cause, _ in causes],
        cause_frames=causes[0][1] if causes else (),
        phase=phase,
        output=output,
    )
    if failure.file and not failure.file.startswith("node:") and "node_modules/" not in failure.file:
        return failure
    marked = _MARKED.search(error)
    line, code = (int(marked[1]), marked[2].strip()) if marked and file else (None, "")
    return attrs.evolve(failure, file=file, line=line, assertion=code)


def describe_error(text: str) -> str:
    """An error outside any test, for a note: its message and its place."""
    failure = read_error(text, "")
    return failure.message + (f"\nat {failure.file}:{failure.line}" if failure.file else "")


def _message(text: str) -> str:
    message = dedent(_AFTER_MESSAGE.split(text, maxsplit=1)[0]).strip()
    return re.sub(r"^(\w+) \[(?:Error|ERR_ASSERTION)\]", r"\1", message)


def _frames(text: str) -> list[Frame]:
    frames = [Frame(file, int(line), called or named) for called, named, file, line in _FRAME.findall(text)][
        ::-1
    ]
    if own := own_frame(frames):  # the one code frame that runners print is this frame's
        code = next((code.strip() for line, code in _SOURCE.findall(text) if int(line) == own.line), "")
        frames = [attrs.evolve(frame, code=code) if frame is own else frame for frame in frames]
    return frames
