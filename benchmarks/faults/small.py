"""Projects of a few functions, each with one shape of failure whose right clusters are plain to see.

The libraries are all far larger, so the fit takes these in as well. No figure is ever reported on them.
"""

import shutil
import tomllib
from pathlib import Path

import attrs

from benchmarks.support import REPOSITORY

_CASES = Path(__file__).parent / "cases/small"


@attrs.frozen
class SmallCase:
    """One TOML file in `cases/small`.

    Attributes:
        causes: Each faulty function with its count of failures, upstream first.
        files: The project's text, by path.
        folder: In place of `files`, where the project lies in this repository.
    """

    id: str
    causes: dict[str, int]
    files: dict[str, str] = attrs.Factory(dict)
    folder: str = ""

    def write(self, root: Path) -> None:
        if self.folder:
            shutil.copytree(REPOSITORY / self.folder, root, dirs_exist_ok=True)
        for name, text in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")


def small_cases() -> list[SmallCase]:
    paths = sorted(_CASES.glob("*.toml"))
    return [SmallCase(path.stem, **tomllib.loads(path.read_text(encoding="utf-8"))) for path in paths]
