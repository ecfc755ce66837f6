"""Fuzz the shell reader. It needs `pip install atheris`, and runs no line.

Arguments go to libFuzzer: `python -m benchmarks.fuzz_shell -max_total_time=300`.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris  # type: ignore[import-untyped, unused-ignore]

from benchmarks.support import REPOSITORY

with atheris.instrument_imports(include=["agentsensors"]):
    from agentsensors._effects.shell.reader import read_lines


def check(data: bytes) -> None:
    line = data.decode(errors="replace")
    effects = read_lines((line,), {})
    assert effects.reason or not effects.targets, "a write without an objection"
    if effects.reason is None and "<<" not in line:
        # A write that follows must be seen, or some quote or comment was misread.
        assert read_lines((f"{line}\n\nrm x",), {}).reason, "a later write is hidden"


def main() -> None:
    with tempfile.TemporaryDirectory() as corpus:
        for cases in (REPOSITORY / "tests/effects/data").glob("*.jsonl"):
            for number, row in enumerate(cases.read_text().splitlines()):
                Path(corpus, f"{cases.stem}-{number}").write_text(json.loads(row)["command"])
        limits = ["-max_total_time=180", "-max_len=1024", "-timeout=5"]
        atheris.Setup([sys.argv[0], *limits, *sys.argv[1:], corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
