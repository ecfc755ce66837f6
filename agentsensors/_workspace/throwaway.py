"""Tells a throw-away file, such as a script that reproduces a bug, from a first edit.

A new file's place and name say which it is. Agents put their experiments at the top of the project and
name them for what they try, while code that is meant to stay goes into the project's own folders.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import PurePath, PurePosixPath

# These words mark a name as throw-away wherever it is.
_ANYWHERE = re.compile(r"repro|reproduc(?:e|er|tion)|scratch|throwaway|tmp|mre|poc")
# Real modules have these too, so they count only for a script or a folder at the top.
_AT_THE_TOP = re.compile(
    r"test|check|verify|debug|inspect|probe|trace|try|run|demo|example|minimal|issue|bug|temp"
    r"|fix|patch|apply|update|edit|modify"
)
_SCRIPTS = frozenset(
    {".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".pl", ".go", ".rs", ".c", ".cpp", ".java"}
)
# The words of `reproduce_issue2`, `repro-app` and `ReproTest`.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/var/folders", "/private/var/folders")


def throwaway_names(name: str, *, is_folder: bool) -> Iterator[str]:
    """Of a path from the root and the folders above it, those named as throw-away, outermost first."""
    parts = name.split("/")
    for depth, part in enumerate(parts, 1):
        words = [word.lower() for word in _WORD.findall(part.partition(".")[0] or part)]
        may_be_run = depth < len(parts) or is_folder or PurePosixPath(part).suffix in _SCRIPTS
        if any(map(_ANYWHERE.fullmatch, words)) or (
            depth == 1 and may_be_run and any(map(_AT_THE_TOP.fullmatch, words))
        ):
            yield "/".join(parts[:depth])


def is_temporary(path: PurePath) -> bool:
    """Whether an absolute path is one of the system's temporary folders, or in one."""
    return any(map(path.is_relative_to, (*_TEMPORARY, os.path.realpath(tempfile.gettempdir()))))
