"""Logs that a terminal broke at its edge."""

import pytest

from agentsensors import parse_run
from tests.runs.support import RUNS


def on_screen(log, width):
    rows = (
        line[start : start + width] for line in log.split("\n") for start in range(0, len(line) or 1, width)
    )
    return "\n".join(rows)


def facts(log):
    run = parse_run(log)
    return run.verdict, run.passed, [(failure.test, failure.frames[-1:]) for failure in run.failures]


@pytest.mark.parametrize("width", [60, 72, 80])
def test_a_log_from_a_narrow_screen_reads_like_the_whole_one(width):
    log = RUNS["pytest-default"]
    assert on_screen(log, width) != log
    assert facts(on_screen(log, width)) == facts(log)


def test_a_header_line_that_just_fills_the_width_is_not_joined_to_the_next():
    root = "/" + "a" * (80 - len("rootdir: /"))
    lines = [
        f"{' test session starts ':=^80}",
        f"rootdir: {root}",
        "configfile: pytest.ini",
        "collected 1 item",
        "",
    ]
    assert parse_run("\n".join([*lines, f"{' 1 passed in 0.01s ':=^80}", ""])).root == root
