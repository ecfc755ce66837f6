"""Programs written for a release keep working.

Change a file in data/ only in a check of wording, or by an upgrade step that the changelog gives.

Each `.program` is the code of one page of that release's manual. In `signatures.txt`, a line is a public name
and its parameters, of which those that end in `=` could only be given by keyword.
"""

import inspect
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import pytest

RELEASES = Path(__file__).parent / "data"
SIGNATURES = [line for path in RELEASES.glob("*/signatures.txt") for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    "program", sorted(RELEASES.glob("*/*.program")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_program_runs(run_program, program):
    if program.stem.startswith("hosts-") and not find_spec("langchain"):
        pytest.skip("needs the frameworks")
    run_program(program.read_text("utf-8"))


def test_every_name_and_parameter_is_still_there():
    broken = []
    for name, *released in map(str.split, SIGNATURES):
        target = resolve_name(f"agentsensors.{name}")
        if not released:
            continue
        now = [one for one in inspect.signature(target).parameters.values() if one.name != "self"]
        positional = [word.lstrip("*") for word in released if not word.endswith("=") and word[:2] != "**"]
        names = {word.strip("*=") for word in released}
        needed = {one.name for one in now if one.default is one.empty}
        in_place = [one.name for one in now if one.kind != one.KEYWORD_ONLY][: len(positional)] == positional
        if not (in_place and needed <= names <= {one.name for one in now}):
            broken.append(name)
    assert broken == []
