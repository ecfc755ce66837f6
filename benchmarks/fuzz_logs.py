"""Fuzz the readers of test logs and of diagnostics, and their reports, with atheris.

    python -m benchmarks.fuzz_logs -max_total_time=300

Install atheris apart, with `pip install atheris`. The regression logs are the seeds, and
every argument goes to libFuzzer.
"""

import json
import re
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

_SEEDS = Path(__file__).parent.parent / "tests/runs/data"
_SEED_LENGTH = 5000


def check(data: bytes) -> None:
    """No text raises, a failed command never passes, and every report is JSON with the verdict."""
    from agentsensors._filter.json_report import short_form
    from agentsensors._runs.notes import failure_lines
    from agentsensors._runs.parse import parse_run

    text = data.decode(errors="replace")
    check_diagnostics(text)
    exit_code = (None, 0, 1)[len(data) % 3]
    if (run := parse_run(text, exit_code)) is None:
        return
    assert run.verdict != "passed" or not (exit_code or run.failures or run.failed), run
    for failure in run.failures:
        failure_lines(failure)
    raw = "." * 10**6  # longer than any report, so that it never passes whole
    for length in (len(raw), 600):
        fits = partial(_is_within, length)
        report = short_form(run, raw, None, fits, whole_under=len(data) % 2, mixes_output=False)
        assert report is None or json.loads(report)["summary"]["verdict"] == run.verdict


def _is_within(length: int, text: str) -> bool:
    return len(text) <= length


def check_diagnostics(text: str) -> None:
    """No text raises, each diagnostic is counted, and one that is read twice is left and not new."""
    from agentsensors._runs.checkers import read_diagnostics
    from agentsensors._runs.diagnostics import CheckerRun, Folding, compare

    diagnostics, _ = read_diagnostics(text)
    if not diagnostics:
        return
    run = CheckerRun(diagnostics=tuple(diagnostics))
    assert compare(compare([], run).known, run).left == run.errors
    folded = Folding(diagnostics, {}).largest_that_fits(lambda _: True, "") or ""
    counts = re.findall(r"(\d+) (?:error|warning|note)s?(?:,| with)", folded.partition("\n")[0][-80:])
    assert sum(map(int, counts)) == len(diagnostics), folded


def main() -> None:
    atheris = import_module("atheris")
    seeds = [path.read_bytes() for path in sorted(_SEEDS.rglob("*.txt"))]
    with atheris.instrument_imports(include=["agentsensors"]):
        for seed in seeds:  # each reader loads when its output is first seen
            check(seed)
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(seeds):
            Path(corpus, f"head-{index}").write_bytes(seed[:_SEED_LENGTH])
            Path(corpus, f"tail-{index}").write_bytes(seed[-_SEED_LENGTH:])
        atheris.Setup([sys.argv[0], corpus, "-timeout=2", *sys.argv[1:]], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
