"""Real runs with other flags, plugins and reporters, and the ways in which a run can end."""

from pathlib import Path

import pytest

from agentsensors import parse_run

DATA = Path(__file__).parent / "data/endings"

# By log: the verdict, how many failures it names, the place of one of them, and words that must survive.
ANSWERS = {
    "cargo-mixed": ("failed", 3, "src/lib.rs:3", "expected substring"),
    "cargo-nocapture": ("failed", 3, "src/lib.rs:4", "bad 17"),
    "cargo-none": ("empty", 0, None, ""),
    "cargo-overflow": ("incomplete", 0, None, "has overflowed its stack"),
    "go-bench": ("passed", 0, None, "coverage"),
    "go-exit": ("incomplete", 0, None, "no config"),
    "go-json-build": ("failed", 1, "race/s_test.go:4", "undefined: nope"),
    "go-mixed": ("failed", 3, "a_test.go:4", "nil pointer"),
    "go-mixed-v": ("failed", 3, "a_test.go:4", "parent too"),
    "go-nomatch": ("empty", 0, None, ""),
    "go-timeout": ("incomplete", 0, None, "slow/s_test.go:4"),
    "jest-27": ("failed", 5, "j/a.test.js:3", "db down"),
    "jest-cov": ("failed", 0, None, "does not meet"),
    "jest-exit": ("incomplete", 0, None, "process.exit called"),
    "jest-json": ("failed", 5, "lib/f.js:1", "Received: 6"),
    "jest-mixed": ("failed", 6, "j/a.test.js:3", "Unexpected reserved word"),
    "jest-none": ("empty", 0, None, "No tests found"),
    "jest-pty": ("failed", 6, "j/syntax.test.js:1", "db down"),
    "json-report": ("failed", 5, "tests/test_a.py:11", "db down"),
    "junit-pytest": ("failed", 6, "tests/test_a.py:23", "tests/test_a.py::T::test_sub"),
    "mocha-late": ("failed", 0, None, "late 77"),
    "mocha-load": ("error", 0, None, "m/load.js:1"),
    "mocha-mixed": ("failed", 4, "lib/f.js:1", "inner 42"),
    "mocha-none": ("empty", 0, None, "No test files"),
    "mocha-tap": ("failed", 4, "m/a.js:2", "db down"),
    "mocha-xunit": ("failed", 4, "m/a.js:2", "db down"),
    "node-24": ("failed", 5, "n/load.test.js:1", "db down"),
    "node-junit": ("failed", 3, "n/a.test.js:2", "timed out"),
    "node-spec-a": ("failed", 4, "n/a.test.js:5", "timed out"),
    "node-spec-late": ("failed", 1, None, "late 77"),
    "node-spec-load": ("error", 1, "n/load.test.js:1", "Cannot find module"),
    "node-tap-a": ("failed", 4, "n/a.test.js:5", "timed out"),
    "node-tap-late": ("failed", 1, None, "late 77"),
    "node-tap-load": ("error", 1, "n/load.test.js:1", "Cannot find module"),
    "pytest-classic": ("failed", 6, "tests/test_a.py:6", "computing 2"),
    "pytest-exit": ("incomplete", 0, None, "db gone"),
    "pytest-inner": ("failed", 2, "tests/inner.py:5", "test_after"),
    "pytest-instafail": ("failed", 6, "tests/test_a.py:16", "test_sub (i=2)"),
    "pytest-internal": ("incomplete", 0, None, "hook 9"),
    "pytest-libraries": ("failed", 10, "tests/more.py:10", "OSError: net 5"),
    "pytest-line": ("failed", 6, "tests/test_a.py:8", "Obtained: 0.31"),
    "pytest-mixed": ("failed", 6, "tests/test_a.py:13", "tests/test_a.py::test_plain"),
    "pytest-notfound": ("error", 0, None, "nope.py"),
    "pytest-old": ("failed", 6, "tests/test_a.py:23", "invalid literal"),
    "pytest-ruff": ("passed", 0, None, "Found 2 errors."),
    "pytest-s": ("passed", 0, None, "computing 1"),
    "pytest-sugar": ("failed", 6, "tests/test_a.py:16", "no trace 55"),
    "pytest-thread": ("incomplete", 0, None, "hang.py:4 in test_hang"),
    "pytest-xdist-x": ("failed", 2, "tests/test_a.py:6", "stopping after"),
    "tape": ("failed", 1, "t.js:1", "actual: 2"),
    "unittest-int": ("incomplete", 0, None, "intr.py:4"),
    "unittest-mixed": ("failed", 3, "u/test_u.py:4", "hello 5"),
    "unittest-none": ("empty", 0, None, ""),
    "vitest-1": ("failed", 5, "lib/f.js:1", "inner 42"),
    "vitest-junit": ("failed", 5, "lib/f.js:1", "about to boom"),
    "vitest-mixed": ("failed", 5, "lib/f.js:1", "inner 42"),
    "vitest-none": ("empty", 0, None, "No test files"),
    "vitest-tap": ("failed", 4, "lib/f.js:1", "timed out"),
    "vitest-unhandled": ("failed", 0, None, "late 77"),
}


def log(name):
    return (DATA / f"{name}.txt").read_bytes().decode()


@pytest.mark.parametrize("name", sorted(path.stem for path in DATA.iterdir()))
def test_ending(name):
    verdict, failures, place, words = ANSWERS[name]
    run = parse_run(log(name))
    assert (run.verdict, len(run.failures)) == (verdict, failures)
    assert place is None or any(f"{one.file}:{one.line}".endswith(place) for one in run.failures)
    assert words in repr(run) + run.other_output


@pytest.mark.parametrize(
    ("exit_code", "verdict"), [(0, "passed"), (1, "failed"), (137, "incomplete"), (-9, "incomplete")]
)
def test_exit_code_overrules_a_green_log(exit_code, verdict):
    run = parse_run("..    [100%]\n2 passed in 0.01s\n", exit_code)
    assert run.verdict == verdict
    assert not exit_code or str(exit_code) in run.notes[0]


def test_failed_run_with_exit_code_zero_says_so():
    assert "exit code is 0" in parse_run(log("pytest-classic"), 0).notes[0]


def test_failed_wrapper_overrules_a_green_log():
    assert parse_run("2 passed in 0.01s\nmake: *** [Makefile:3: check] Error 1\n").verdict == "failed"


def test_xml_that_declares_entities_is_refused_by_name():
    xml = (
        '<?xml version="1.0"?>\n<!DOCTYPE x [<!ENTITY a "b">]>\n<testsuite><testcase name="&a;"/></testsuite>'
    )
    run = parse_run(xml)
    assert run.verdict == "incomplete"
    assert "entities" in run.notes[0]


@pytest.mark.parametrize("name", ["junit-pytest", "json-report"])
def test_report_file_cut_short_is_incomplete(name):
    assert parse_run(log(name)[:900]).verdict == "incomplete"


def test_log_over_the_size_limit_is_never_passed():
    run = parse_run(log("pytest-ruff") + ("x" * 1023 + "\n") * 2**18)
    assert run.verdict == "incomplete"
    assert "size limit" in run.notes[0]
