"""Reads a JavaScript error, with its stack and code frame, as any of the runners print it."""
# ruff: noqa: RUF001, RUF003 (the symbols are those that runners print)

import re
from textwrap import dedent

import attrs

from agentsensors._runs.cleaning import without_escapes
from agentsensors._runs.frames import Frame, Raised, is_library_path, own_frame
from agentsensors._runs.model import Failure, Phase, failure_at
from agentsensors._runs.outcomes import up_to

_PATH = r"(?:file://)?((?:[A-Za-z]:|node:)?[^\s():][^():\n]{0,400}+):(\d{1,9}):\d++"
# V8 prints `at name (path)` or `at path`, and vitest `❯ name path`.
_FRAME = rf"\n *+(?:at (?:async )?(?:(.{{1,200}}?) \()?|❯ (?:(\S++) )?){_PATH}"
_SOURCE = r"\n *+(?:> *+)?(\d{1,9}) ?\|(.*+)"
_MARKED = r"\n *+> *+(\d{1,9}) \|(.*+)"
# Code that does not parse has no frame. node puts its place above the message, and vite below.
_UNPARSED = r"\n *+(?:file://)?(\S{1,400}):(\d{1,9})\n(.*+)\n *+\^++\n"
_UNTRANSFORMED = rf"\n *+File: {_PATH}"
_CAUSE = r"\n *+(?:Caused by:|Cause:|\[cause\]:|cause:(?= \w*Error))\s*+"
_AGGREGATED = "Errors contained in AggregateError:"
_STACK_END = r"(?<=\d\))\n(?=\n)"
# A message ends at the first frame, or at the numbered source that jest puts above the frames.
_AFTER_MESSAGE = r"(?m)\n *+(?:at .*(?::\d+|<anonymous>|index \d+)\)?(?: \{)?$|❯ |(?:> *+)?\d+ ?\|)"
# A test's line in a verbose report, with any time. vitest ticks whole files too, with their counts.
_RESULT = r" (?!\S++ \(\d++(?:\)| tests?\b))(.+?)(?: \(\d+ ?m?s\)| \d+ms)?(?=\n|\Z)"
TICKED = re.compile(rf"\n ++[✔✓√]{_RESULT}")
_CROSSED = rf"\n ++[✕×]{_RESULT}"


def crossed(text: str) -> list[Failure]:
    """The failures that a verbose report names before it gives their errors."""
    return list(map(Failure, re.findall(_CROSSED, text)))


def read_error(
    text: str, test: str = "", phase: Phase = "call", *, file: str | None = None, output: str = ""
) -> Failure:
    """The failure that `text` shows. `file` is the test's own, for an error with no frame in the project."""
    text, _, members = without_escapes(text).partition(_AGGREGATED)  # JSON keeps colour
    error, *chain = re.split(_CAUSE, "\n" + text.strip("\n"), maxsplit=8)
    parts = [*reversed(chain), *re.split(_STACK_END, members, maxsplit=8)]
    final, *causes = (Raised(_frames(part), _message(part)) for part in (error, *filter(str.strip, parts)))
    if (
        causes and causes[0].message.split() == final.message.split()
    ):  # jest wraps a timeout in a copy of itself
        final, causes = Raised(causes[0].frames or final.frames, final.message), []
    elif (
        causes and "[ERR_TEST_FAILURE]" in final.message[:40]
    ):  # and node wraps every error in one of its own
        final, *causes = causes
    failure = failure_at(test, *final, causes, phase=phase, output=output)
    if failure.file and not re.search("^node:|node_modules/", failure.file):
        return failure
    if (unparsed := re.match(_UNPARSED, error)) and not is_library_path(unparsed[1]):
        frame = Frame(unparsed[1], unparsed[2], code=unparsed[3].strip())
        return failure_at(test, [frame], final.message, phase=phase)
    line, code = None, ""
    if file and (untransformed := re.search(_UNTRANSFORMED, error)) and untransformed[1].endswith(file):
        line = int(untransformed[2])
    elif file and (marked := re.search(_MARKED, error)):
        line, code = int(marked[1]), marked[2].strip()
    return attrs.evolve(failure, file=file, line=line, assertion=code)


def _message(text: str) -> str:
    if unparsed := re.match(_UNPARSED, text):
        text = text[unparsed.end() - 1 :]
    message = dedent(up_to(_AFTER_MESSAGE, text)).strip()
    return re.sub(r"^(\w+) \[(?:Error|ERR_ASSERTION)\]", r"\1", message)


def _frames(text: str) -> list[Frame]:
    printed = reversed(re.findall(_FRAME, text))
    frames = [Frame(file, line, called or named) for called, named, file, line in printed]
    if own := own_frame(frames):  # the one code frame that runners print is this frame's
        code = next((code.strip() for line, code in re.findall(_SOURCE, text) if int(line) == own.line), "")
        frames = [attrs.evolve(frame, code=code) if frame is own else frame for frame in frames]
    return frames
