"""Fuzz the log readers and the report with atheris, which is installed apart: `pip install atheris`.

    python -m benchmarks.fuzz_logs -max_total_time=300

The regression logs are the seeds, and every argument goes to libFuzzer.
"""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

_SEEDS = Path(__file__).parent.parent / "tests/runs/data"
_SEED_LENGTH = 5000


def check(data: bytes) -> None:
    """No text raises, a failed command never passes, and every report is JSON with the verdict."""
    from agentsensors._filter.json_report import JsonReport
    from agentsensors._runs.failure_lines import failure_lines
    from agentsensors._runs.notes import run_notes
    from agentsensors._runs.parse import parse_run

    text = data.decode(errors="replace")
    exit_code = (None, 0, 1)[len(data) % 3]
    if (run := parse_run(text, exit_code)) is None:
        return
    assert run.verdict != "passed" or not (exit_code or run.failures or run.failed), run
    for failure in run.failures:
        failure_lines(failure)
    report = JsonReport(run, run_notes(run), None, len(text))
    for size in (report.sizes[0], report.sizes[-1]):
        assert json.loads(report.render(size))["summary"]["verdict"] == run.verdict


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
