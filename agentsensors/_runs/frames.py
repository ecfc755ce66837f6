"""One entry of a stack trace, and whether it lies in the project or in a library."""

import re
from collections.abc import Sequence
from functools import lru_cache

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


@lru_cache(maxsize=4096)
def is_library_path(path: str) -> bool:
    """Whether a path, with forward slashes, lies in a standard library or an installed package."""
    return re.search(_LIBRARY, path[-400:]) is not None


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
    line: int
    function: str = ""
    code: str = ""


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame in the project's own code, or else the innermost of all."""
    for frame in reversed(frames):
        if not is_library_path(frame.file):
            return frame
    return frames[-1] if frames else None
