"""Stack frames, which of them are the project's, and the Python tracebacks that list them.

A traceback is in the interpreter's own style, or in pytest's long or short one. A large log has thousands,
so each is read in one pass of a pattern that stops only at the lines that matter. Each starts with a newline.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import attrs

_GO_PACKAGES = (
    "bufio|bytes|container|context|crypto|database|encoding|errors|fmt|internal|io|log|maps|math|net|os|path|"
    "reflect|regexp|runtime|slices|sort|strconv|strings|sync|syscall|testing|text|time"
)
_LIBRARY = (
    r"(?:^|/)(?:site-packages|dist-packages|node_modules|\.cargo/registry|\.cargo/git|\.rustup|pkg/mod)/"
    # Python's standard library on POSIX, in a Windows installer's folder, and anywhere on a Windows drive.
    r"|/lib(?:64)?/(?:python|pypy)\d|(?i:python)[^/]*/(?:[\d.]+/\w+/)?[Ll]ib/.*\.py$"
    r"|^[A-Za-z]:/.*/Lib/.*\.py$"
    # Launchers, generated code, and the runtimes of node, Rust and C.
    r"|/(?:bin|Scripts)/py\.?test\b|^<|^node:|^internal/.*\.js$|^/rustc/|_testmain\.go$|^nptl/|/sysdeps/"
    # A project may live under go/src too, so only the standard library's own packages count there.
    rf"|/(?:[Gg]o(?:lang|root|[-@\d][^/]*)?|libexec|x64|arm64)/src/(?:{_GO_PACKAGES})/.*\.(?:go|s)$"
)


_CHAIN = (
    r"\n(?:The above exception was the direct cause of the following exception"
    r"|During handling of the above exception, another exception occurred):(?=\n)"
)
_PYTEST_LINE = (
    r"(?m)\n(?:    (?:async )?def (?P<function>\w++)"  # the long style shows each function's source,
    r"|>(?P<marked>   .*+(?:\n    .*+)*)"  # with the statement that was running marked
    r"|E(?P<error>   .*+(?:\nE(?: .*+|$))*)"
    # A place ends a frame of the long style, and starts one of the short style.
    r"|(?P<place>(?:[A-Za-z]:)?[^\s:][^:\n]*+:\d{1,9}):(?: in (?P<short>.*+(?:\n    .*+)*)| ?\w*+$))"
)
_NATIVE_FRAME = r'\n {1,4}File "([^"\n]{1,999})", line (\d{1,9})(?:, in (.*+))?((?:\n    .*+)*)'
_NATIVE_START = r"\n(?: *+\+ Exception Group )?Traceback \(most recent call last\):"
_GROUP_RULE = r"\n *+(?:\+-)?\+-{8,}+(?: [\d.]+ -++)?"
_GROUP = r"(?m).*\(\d+ sub-exceptions?\)$"
_GROUP_MARGIN = r"\n *+\| ?"
_VARIABLE = re.compile(r"\n *+(?!self *+= <[^,\n]*+\n)([A-Za-z_]\w*+ *+= .{0,400})")
_FIXTURE_USER = r"\nfile (.{1,999}), line (\d{1,9})(?:\n(?:  .*+\n)*?  .*?(def (\w+).*))?"
_DEFINITION = r"\s*+(?:async )?def (\w+)"
_DOCTEST_SOURCE = r"\n(?:\d{3,}+|\?\?\?) (.*)"
_ADVICE = (
    r"\n *+(?:Hint: make sure your test modules|Traceback:|ImportError while importing test module"
    r"|\[Previous line).*+"
)
_MAX_STATEMENT = 2000


@lru_cache(maxsize=4096)
def is_library_path(path: str) -> bool:
    """Whether a path, with forward slashes, lies in a standard library or an installed package."""
    return re.search(_LIBRARY, path[-400:]) is not None


def captured(found: re.Match[str] | None, group: int | str = 1) -> str:
    """A group of a match, or `""` if there is no match or the group took no part in it."""
    return (found and found[group]) or ""


def _forward_slashes(path: str) -> str:
    return path.replace("\\", "/")


@attrs.frozen
class Frame:
    """One entry of a stack trace.

    Attributes:
        file: The path as the log printed it, with forward slashes.
        line: Counted from 1.
        function: The function's name, if the log tells.
        code: The source at that line, if the log shows it. A statement of several lines is joined.
    """

    file: str = attrs.field(converter=_forward_slashes)
    line: int = attrs.field(converter=int)
    function: str = ""
    code: str = ""


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame in the project's own code, or else the innermost of all."""
    return next(iter(own_frames(frames) or frames[-1:]), None)


def stack_in(text: str, frame: str) -> list[Frame]:
    """The frames of a stack that is printed innermost first. The groups are function, file and line."""
    return [Frame(file, line, function) for function, file, line in reversed(re.findall(frame, text))]


def own_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Those in the project's own code, innermost first."""
    return [frame for frame in reversed(frames) if not is_library_path(frame.file)]


class Raised(NamedTuple):
    """One exception of a chain, in any language."""

    frames: list[Frame]
    message: str

    def __str__(self) -> str:
        if frame := own_frame(self.frames):
            first, newline, rest = self.message.partition("\n")
            return f"{first} ({frame.file}:{frame.line}){newline}{rest}"
        return self.message


def read_traceback(text: str) -> tuple[Raised, list[Raised], str]:
    """The final exception, its causes, and its variables. If `text` holds no traceback, it is the message."""
    *earlier, last = re.split(_CHAIN, text)
    final, *members = _exceptions(last)
    causes = [raised for part in earlier for raised in _exceptions(part)] + members
    # A group only carries its members, and its own stack ends in the library that gathered them.
    causes = [raised for raised in causes if not re.match(_GROUP, raised.message)] or causes
    if not final.frames and "\nfile " in text:  # a fixture is missing
        users = re.findall(_FIXTURE_USER, text)
        frames = [Frame(file, line, function, code) for file, line, code, function in users]
        available = captured(re.search(r"\n> {7}(available fixtures:.*)", text))
        final = Raised(frames, f"{final.message}\n{available}".strip())
    variables = _variables(last, final)
    # When pytest rethrows a thread's error, only the cause points into the project.
    if causes and final.frames and not own_frames(final.frames) and own_frames(causes[0].frames):
        return causes[0], [*causes[1:], final], variables
    return final, causes, variables


def _exceptions(text: str) -> list[Raised]:
    """The exception that ends one traceback, then its members if it is a group."""
    if text.endswith(("DocTestFailure", "UnexpectedException"), 0, len(text.rstrip())):
        return [_doctest(text)]
    if raised := _pytest_style(text):
        return [raised]
    start = re.search(_NATIVE_START, text)
    if not (start and "Exception Group" in start[0]):
        return [_native(text)]
    parts = re.split(_GROUP_RULE, re.sub(_GROUP_MARGIN, "\n", text[start.end() :]))
    links = [link for part in parts if part.strip() for link in re.split(_CHAIN, part)]
    return list(map(_native, links or [""]))


def _pytest_style(text: str) -> Raised | None:
    frames = []
    function = marked = message = ""
    for defined, marked_lines, error, place, short in re.findall(_PYTEST_LINE, text):
        if place:
            if short or marked:
                frames.append(_pytest_frame(place, function, marked[:_MAX_STATEMENT], short[:_MAX_STATEMENT]))
            function = marked = ""
        elif error:
            message = error
        elif defined:
            function = function or defined
        else:
            marked = marked_lines
    if not message and (not frames or re.search(_NATIVE_START, text)):
        return None
    margin = len(message) - len(message.lstrip(" "))
    if message.startswith('File "', margin):  # a syntax error's place comes before its type
        inner = _native(f"\nE{message}".replace("\nE" + " " * (margin - 2), "\n"))
        return Raised(frames + inner.frames, inner.message)
    message = re.sub(rf"\nE {{0,{margin}}}", "\n", message[margin:]).rstrip()
    return Raised(frames, with_exception_type(message))


def with_exception_type(message: str) -> str:
    """pytest leaves `AssertionError` out before the message of a plain `assert`."""
    return f"AssertionError: {message}" if message.startswith("assert ") else message


@lru_cache(maxsize=512)
def _pytest_frame(place: str, function: str, marked: str, short: str) -> Frame:
    file, _, line = place.rpartition(":")
    if short:
        function, _, marked = short.partition("\n")
    elif not marked.startswith("    "):  # not indented, so outside any function shown before it
        function = captured(re.match(_DEFINITION, marked))
    return Frame(file, line, function, _statement(marked))


@lru_cache(maxsize=512)
def _statement(source: str) -> str:
    """The first statement of some lines of source, on one line and without the carets under it."""
    statement = ""
    for line in source.split("\n"):
        if line.strip(" ^~"):
            if not (statement.endswith(("(", "[", "{")) or line.lstrip().startswith((")", "]", "}"))):
                statement += " "
            statement += line.strip()
            if sum(map(statement.count, "([{")) <= sum(map(statement.count, ")]}")):
                break
    return statement.strip().removeprefix("???")  # pytest's sign for source that it lacks


def _native(text: str) -> Raised:
    frames: list[Frame] = []
    end = 0
    for found in re.finditer(_NATIVE_FRAME, text):
        if frames and found.start() > end and not text.startswith("\n  [Previous line", end):
            break  # the message has begun, and quotes another traceback
        frames.append(Frame(found[1], found[2], found[3] or "", _statement(found[4][:_MAX_STATEMENT])))
        end = found.end()
    return Raised(frames, re.sub(_ADVICE, "", text[end:]).strip())


def _doctest(text: str) -> Raised:
    body, _, place = text.rstrip().rpartition("\n")
    raised = _native(re.sub(_DOCTEST_SOURCE, "", body))
    frames = [frame for frame in raised.frames if not frame.file.endswith("/doctest.py")]
    if (example := re.match(r"(.+):(\d{1,9}):", place)) and (source := re.findall(_DOCTEST_SOURCE, body)):
        frames.insert(0, Frame(example[1], example[2], code=source[-1].strip()))
    return Raised(frames, raised.message)


def _variables(text: str, raised: Raised) -> str:
    """The locals that -l puts below the last entry, or else the arguments above it, if it crashed."""
    error = text.rfind("\nE   ")
    if error < 0 or not raised.frames or is_library_path(raised.frames[-1].file):
        return ""
    lines = _VARIABLE.findall(text, error)
    if not lines and not raised.message.startswith("AssertionError"):
        start = max(text.rfind("\n_ _ _ _ _ _ _ _"), 0)
        lines = _VARIABLE.findall(text, start, text.find("\n    ", start) + 1)
    return "\n".join(lines)
