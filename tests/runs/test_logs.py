"""The scored logs as they are, decorated, and cut."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import parse_run
from benchmarks.fuzz_logs import check
from benchmarks.score_logs import mistakes
from tests.runs.support import LOGS, PLAIN, RUNS, each_line

DECORATIONS = {
    "colour": each_line(lambda line: f"\x1b[1;31m{line}\x1b[0m"),
    "hyperlinks": each_line(lambda line: f"\x1b]8;;file:///a\x1b\\{line}\x1b]8;;\x07"),
    "crlf": each_line(lambda line: f"{line}\r"),
    "cr": lambda text: text.replace("\n", "\r"),
    "progress": each_line(lambda line: f"working 10%\rworking 99%\r\x1b[K{line}" if line else line),
    "bom": lambda text: "\ufeff" + text,
    "github": each_line(lambda line: f"2026-03-01T10:11:12.1234567Z {line}"),
    "gh run view": each_line(lambda line: f"test\tRun tests\t2026-03-01T10:11:12.1234567Z {line}"),
    "jenkins": each_line(lambda line: f"[2026-03-01T10:11:12.123Z] {line}"),
    "compose": each_line(lambda line: f"web-1  | {line}"),
    "stamped compose": each_line(lambda line: f"2026-03-01T10:11:12Z app_1 | {line}"),
    "docker build": each_line(lambda line: f"#12 3.456 {line}"),
    "turbo": each_line(lambda line: f"@shop/web:test: {line}"),
}


@pytest.mark.parametrize("name", LOGS)
def test_log_is_read_right(name):
    assert list(mistakes(*LOGS[name])) == []


@pytest.mark.parametrize("decoration", DECORATIONS)
def test_decoration_does_not_change_the_run(decoration):
    texts = {name: raw.removesuffix("\n") + "\n" for name, raw in PLAIN.items()}
    changed = [
        name for name, raw in texts.items() if parse_run(DECORATIONS[decoration](raw)) != parse_run(raw)
    ]
    assert changed == []


@pytest.mark.parametrize("name", ["pytest-q-short", "vitest-agent-env"])
def test_lines_copied_from_a_web_page_are_read_as_plain_ones(name):
    copied = re.sub(r"(?m)^(?:E  | FAIL ).*", lambda line: line[0].replace(" ", "\xa0"), PLAIN[name])
    assert copied != PLAIN[name]
    assert parse_run(copied) == parse_run(PLAIN[name])


@pytest.mark.parametrize("line", ["1\xa0000\xa0000\xa0EUR", "got Dr\xa0A\xa0B"])
def test_a_no_break_space_that_a_test_may_be_about_is_kept(line):
    log = (
        f"--- FAIL: TestText (0.00s)\n    text_test.go:5: differs:\n        {line}\nFAIL\nFAIL\tshop\t0.1s\n"
    )
    assert line in repr(parse_run(log, 1).failures).replace("\\xa0", "\xa0")


SHOWS_TROUBLE = re.compile(
    r"(?m)^ *(?:FAILED |FAIL\b|--- FAIL|not ok|[✖✕\N{MULTIPLICATION SIGN}] |E  )|\.\.\. (?:FAIL|ERROR)"
)


@pytest.mark.parametrize("name", PLAIN)
def test_log_cut_after_a_failure_is_never_green(name):
    raw = PLAIN[name]
    if (trouble := SHOWS_TROUBLE.search(raw)) is None or parse_run(raw).verdict == "passed":
        return
    for end in range(trouble.end(), len(raw), 37):
        run = parse_run(raw[:end], 0)
        assert run is None or run.verdict not in ("passed", "empty"), raw[:end]


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ("pytest-all-pass", "=== 71 passed"),
        ("pytest-cov-gate", "=== 71 passed"),
        ("pytest-ra-lookalike", "=== 1 failed, 3"),
        ("pytest-s-interleaved", "=== 1 failed, 3"),
        ("jest-all-pass", "Tests:"),
        ("cargo-pass-filtered", "test result"),
        ("unittest-313-v", "FAILED"),
        ("vitest-unhandled", "Test Files"),
        ("node-tap-late", "# pass"),
        ("go-json", "FAIL\\t"),
        ("mocha-dot-color", "passing"),
    ],
)
def test_log_cut_before_its_summary_is_never_green(name, summary):
    raw = RUNS[name]
    runs = [parse_run(raw[:end], 0) for end in range(0, raw.index(summary), 7)]
    assert {run.verdict for run in runs if run} <= {"incomplete", "failed"}


LINES = sorted({line for raw in PLAIN.values() for line in raw.split("\n")})


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(sorted(PLAIN)), st.lists(st.tuples(st.integers(0), st.sampled_from(LINES) | st.text()))
)
def test_any_text_gives_a_result(name, edits):
    lines = PLAIN[name].split("\n")
    for index, line in edits:
        lines[index % len(lines)] = line
    check("\n".join(lines).encode())


def test_windows_paths_get_forward_slashes():
    raw = RUNS["pytest-default"].replace("/opt/python/3.13.0/lib/python3.13", "C:\\Python313\\Lib")
    raw = re.sub(r"(?m)^(tests|shopcart)/", r"\1\\", raw).replace("/json/", "\\json\\")
    places = [(failure.test, failure.file, failure.line) for failure in parse_run(raw).failures]
    assert places == [(one.test, one.file, one.line) for one in parse_run(RUNS["pytest-default"]).failures]


def test_runs_of_several_runners_add_up():
    run = parse_run(RUNS["pytest-all-pass"] + "building...\n" + RUNS["jest-npm-test"] + RUNS["cargo-default"])
    assert (run.runner, run.verdict, run.passed, run.failed) == ("pytest+jest+cargo", "failed", 77, 6)
    assert "building..." in run.other_output


def test_run_after_a_crashed_one_keeps_its_failures():
    run = parse_run(RUNS["pytest-segfault"] + RUNS["pytest-default"] + RUNS["pytest-all-pass"])
    assert (run.verdict, run.passed, len(run.failures)) == ("failed", 145, 6)
    assert "Segmentation fault" in run.notes[0]


def test_report_file_of_the_same_run_is_not_counted_twice():
    xml = '<testsuite name="x">' + '<testcase name="t"/>' * 71 + "</testsuite>"
    assert parse_run(RUNS["pytest-all-pass"] + xml).passed == 71


def tail(name, lines):
    return "".join(RUNS[name].splitlines(keepends=True)[-lines:])


@pytest.mark.parametrize("lines", range(2, 60, 3))
def test_tail_keeps_the_counts_and_every_name_that_it_shows(lines):
    run = parse_run(tail("pytest-default", lines))
    assert (run.verdict, run.failed, len(run.failures)) == ("failed", 5, min(lines - 1, 6))


@pytest.mark.parametrize("lines", [4, 12, 30])
def test_linter_before_a_tail_survives(lines):
    linted = "a.py:1:8: F401 `os` imported but unused\nFound 1 error."
    assert parse_run(f"{linted}\n{tail('pytest-default', lines)}").other_output == linted


def test_crashed_binary_is_not_hidden_by_the_next():
    assert parse_run(RUNS["cargo-overflow"] + RUNS["cargo-pass-filtered"]).verdict == "incomplete"


def test_quiet_run_that_crashes():
    run = parse_run(RUNS["pytest-segfault"].partition("test_native.py ")[2])
    assert run.verdict == "incomplete"
    assert "test_barcode_driver" in run.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "12 modules transformed in 3.20s\n",
        "Resolved 5 packages in 1.20s\n",
        "=== Report ===\n___ totals ___\n!!! careful !!!\n",
        "==== ERRORS ====\nrow 3 has no price\n",
        "Fatal Python error: Segmentation fault\n",
        '{"created": 17.5, "duration": 3, "job": "export"}',
    ],
)
def test_other_programs_are_no_run(text):
    assert parse_run(text, 1) is None


@pytest.mark.parametrize(
    "name", ["pytest-default", "jest-npm-test", "go-plain", "cargo-default", "mocha-npm-run"]
)
def test_lines_padded_to_a_console_are_read(name):
    raw, truth = LOGS[name]
    padded = each_line(lambda line: line.ljust(200))(raw)
    assert list(mistakes(padded, truth)) == []


@pytest.mark.parametrize(
    ("name", "lines", "verdict"),
    [
        ("go-plain", 3, "failed"),
        ("cargo-ws", 12, "failed"),
        ("go-build-failure", 2, "failed"),
        ("pytest-keyboard-interrupt", 3, "incomplete"),
    ],
)
def test_tail_that_shows_only_a_sign_of_trouble_is_not_green(name, lines, verdict):
    assert parse_run(tail(name, lines), 0).verdict == verdict


def test_tail_does_not_turn_a_parent_into_a_failure():
    log = "not ok 1 - loans\n  ---\n  failureType: 'subtestsFailed'\n  ...\n1..1\n# tests 4\n# suites 1\n"
    run = parse_run(log + "# pass 2\n# fail 2\n")
    assert (run.verdict, run.failed, run.failures) == ("failed", 2, ())


def test_quiet_log_cut_after_its_errors_title_is_incomplete():
    assert parse_run(".    [100%]\n==== ERRORS ====\n", 0).verdict == "incomplete"


def test_second_runner_that_is_cut_off_is_not_hidden_by_a_green_first():
    log = RUNS["jest-all-pass"] + "\n\n  loans\n    1) deep\n    ✔ ok\n"
    assert parse_run(log, 0).verdict == "incomplete"


def test_failures_of_runs_in_two_folders_keep_their_own_root():
    raw = RUNS["pytest-default"]
    root = parse_run(raw).root
    run = parse_run(raw + raw.replace(root, "/srv/other"))
    assert [failure.root for failure in run.failures] == [root] * 6 + ["/srv/other"] * 6


def test_tail_says_how_many_failures_lost_their_traceback():
    assert "of 6 failures have no traceback" in parse_run(tail("pytest-default", 40)).notes[0]
