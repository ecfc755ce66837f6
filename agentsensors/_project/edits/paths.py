"""One name for each file of a project, however a model spells it."""

import os
from pathlib import Path

from agentsensors._project.paths import OutOfBounds as OutOfBounds


def existing_folder(root: str | os.PathLike[str]) -> Path:
    """`root` with its links followed.

    Raises:
        ValueError: It is no folder.
    """
    folder = Path(os.path.realpath(root))
    if not folder.is_dir():
        raise ValueError(f"root must be the project's folder, and {os.fspath(root)!r} is no folder.")
    return folder


def resolve(root: Path, path: str | os.PathLike[str]) -> Path:
    """Where `path` leads from `root`, with `~`, `..` and links followed.

    Raises:
        OutOfBounds: The system takes no such path.
    """
    try:
        real = Path(os.path.realpath(root / os.path.expanduser(path)))  # noqa: PTH111 (Path's can raise)
        real.exists()  # raises for a name that is too long
    except (ValueError, OSError) as error:
        raise OutOfBounds(f"{os.fspath(path)!r:.200} is not a valid path") from error
    return real


def locate(root: Path, path: str) -> str:
    """The POSIX path, relative to `root`, at which `path` really is.

    Raises:
        OutOfBounds: That is outside `root`, or in a `.git` folder.
    """
    real = resolve(root, path)
    if not real.is_relative_to(root):
        raise OutOfBounds(f"{path} leads outside the project")
    relative = real.relative_to(root)
    if any(part.casefold() == ".git" for part in relative.parts):
        raise OutOfBounds(f"{relative.as_posix()} belongs to git")
    return relative.as_posix()
