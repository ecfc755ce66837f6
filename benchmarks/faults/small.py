"""Projects of a few functions, each with one shape of failure whose right clusters are plain to see.

The libraries are all far larger, so the fit takes these in as well. No figure is ever reported on them.
"""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import attrs

from agentsensors import Failure

_CASES = Path(__file__).parent / "cases/small"


@attrs.frozen
class SmallCase:
    """One TOML file in `cases/small`.

    Attributes:
        causes: Each faulty function with its count of failures, upstream first.
        files: The project's text, by path.
        tests: With several causes, a part of the names of each one's failing tests.
    """

    id: str
    causes: dict[str, int]
    files: dict[str, str]
    tests: Sequence[str] = ("",)

    def owners(self, failures: Sequence[Failure]) -> dict[str, int]:
        """By failing test, the index of its cause."""
        return {one.test: n for n, part in enumerate(self.tests) for one in failures if part in one.test}

    def write(self, root: Path) -> None:
        for name, text in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")


def small_cases() -> list[SmallCase]:
    paths = sorted(_CASES.glob("*.toml"))
    return [SmallCase(path.stem, **tomllib.loads(path.read_text(encoding="utf-8"))) for path in paths]
