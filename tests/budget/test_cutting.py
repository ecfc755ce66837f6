import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import TokenBudget, ToolResult, estimate_tokens

PIECES = [
    "\n",
    "\r\n",
    "ERROR: no 7\n",
    "\x1b[31m",
    "é",
    "e\u0301",
    "漢字",
    "👩‍👩‍👧",
    "\ud800",
    "{",
    '"',
    " ",
    "word",
]
texts = st.builds(
    lambda pieces, times: "".join(pieces) * times,
    st.lists(st.sampled_from(PIECES) | st.text(max_size=20), max_size=30),
    st.integers(1, 60),
)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=9) | st.dictionaries(st.text(max_size=9), inner, max_size=9),
    max_leaves=20,
)


def with_line(log, number, line):
    lines = log.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    texts,
    st.integers(1, 400),
    st.sampled_from(["build", "read_file"]),
    st.sampled_from([estimate_tokens, len, lambda text: len(text.split())]),
)
def test_the_cap_holds_for_any_text_limit_and_counter(session, text, limit, tool, count):
    shown = session(text, per_result=limit, count=count).text(tool)
    assert count(shown) <= limit
    assert shown.encode().decode() == shown
    if "\ud800" not in text and count(text) <= limit:
        assert shown == text


@settings(derandomize=True, deadline=None)
@given(documents, st.integers(3, 400), st.sampled_from([None, 2]))
def test_json_stays_json(session, document, limit, indent):
    shown = session(json.dumps([document], indent=indent), per_result=limit).text()
    assert estimate_tokens(shown) <= limit
    assert isinstance(json.loads(shown), list | str)


def test_a_log_keeps_its_start_and_end_and_uses_its_room(session, long_log):
    shown = session(long_log, per_result=500).text()
    lines = shown.splitlines()
    assert (lines[0], lines[-2]) == ("compiling unit 1 of the project", "compiling unit 3000 of the project")
    assert 470 <= estimate_tokens(shown) <= 500


def test_the_markers_say_exactly_what_went(session, long_log):
    *lines, marker = session(long_log, per_result=300).text().splitlines()
    (gap,) = (line for line in lines if line.startswith("["))
    first, last = map(int, re.findall(r"\d+", gap))
    original = long_log.splitlines(keepends=True)
    assert lines == [line.strip() for line in [*original[: first - 1], gap, *original[last:]]]
    shown = "\n".join(lines)
    assert marker.startswith(f"[{len(long_log):,} characters cut to {len(shown):,}.")


@pytest.mark.parametrize(
    "error",
    [
        "src/fees.c:13:18: error: expected ';' before 'return'",
        "error[E0308]: mismatched types",
        "fees.ts(3,5): error TS2322: Type 'string' is not assignable",
        "KeyError: 'currency'",
        "java.lang.NullPointerException",
        "E       assert 0 == 1500",
        "--- FAIL: TestBoundary (0.00s)",
        "npm ERR! code ELIFECYCLE",
        "thread 'main' panicked at src/main.rs:2:5:",
        "not ok 3 - nets the batch",
        "  ✕ nets the batch",
        "cp: cannot stat 'fees.csv': No such file or directory",
        "Segmentation fault (core dumped)",
        '{"level":"error","msg":"disk full"}',
        "DeprecationWarning: use settle_batch",
    ],
)
def test_the_one_error_in_the_middle_is_kept(session, long_log, error):
    assert f"\n{error}\n" in session(with_line(long_log, 1500, error), per_result=200).text()


def test_colour_neither_hides_an_error_nor_takes_room(session, long_log):
    shown = session(with_line(long_log, 1500, "\x1b[31mERROR\x1b[0m disk full"), per_result=200).text()
    assert "\nERROR disk full\n" in shown


def test_an_error_keeps_its_stack(session, long_log):
    stack = 'Traceback (most recent call last):\n  File "fees.py", line 3\n    rate[code]\nKeyError: 7'
    assert stack in session(with_line(long_log, 1500, stack), per_result=300).text()


@pytest.mark.parametrize(
    "noise",
    [
        "12:00:{n} ERROR retry {n} was refused",
        "ERROR skipping {word}",
        "warning: {word} is unused",
        "tests/test_errors.py::test_error_{word} PASSED",
        "{word}: 0 errors, failures=0",
    ],
)
def test_a_flood_does_not_drown_a_rare_error(session, noise):
    words = ("".join(chr(ord("g") + int(digit)) for digit in str(n)) for n in range(4000))
    log = "\n".join(noise.format(n=n, word=word) for n, word in enumerate(words))
    assert "ERROR disk is full" in session(with_line(log, 2000, "ERROR disk is full"), per_result=300).text()


def test_repeats_are_collapsed_and_counted(session):
    retries = "".join(f"12:00:{n} ERROR retry {n} was refused\n" for n in range(900))
    lines = session("start\n" + "waiting\n" * 9000 + retries + "done\n", per_result=300).text().splitlines()
    assert lines[:-1] == [
        "start",
        "waiting [9,000 times in a row]",
        "[lines 3-9001 cut]",
        "12:00:0 ERROR retry 0 was refused [900 lines like this]",
        "[lines 9003-9901 cut]",
        "done",
    ]


def test_a_few_errors_that_differ_only_in_numbers_are_all_kept(session, long_log):
    for number in (700, 1400, 2100):
        long_log = with_line(long_log, number, f"ERROR batch {number} is short")
    assert session(long_log, per_result=300).text().count("is short\n") == 3


def test_one_huge_line_keeps_both_ends_and_its_error(session):
    shown = session(f"start {'ab ' * 50_000}fatal: no disk {'cd ' * 50_000}end", per_result=150).text()
    assert re.match(r"start .* cut\] .*fatal: no disk .* cut\] .* end\n", shown)


@pytest.mark.parametrize("tool", ["build", "read_file"])
@pytest.mark.parametrize("character", ["e\u0301", "👩‍👩‍👧", "👍🏽"])
def test_no_cut_splits_a_character(session, tool, character):
    for limit in range(100, 110):
        shown = session(character * 3000, per_result=limit).text(tool)
        assert character in shown
        assert shown.replace(character, "").isascii()


@pytest.mark.parametrize("limit", range(200, 300, 11))
def test_json_keeps_its_short_fields_and_whole_first_items(session, limit):
    rows = [{"id": number, "name": f"row {number}"} for number in range(2000)]
    data = json.loads(session({"rows": rows, "status": "partial", "next": None}, per_result=limit).text())
    *kept, marker = data["rows"]
    assert kept == rows[: len(kept)] != []
    assert marker == f"[{2000 - len(kept):,} more items cut]"
    assert (data["status"], data["next"]) == ("partial", None)
    assert "read_output" in data["_cut"]


@pytest.mark.parametrize(
    "failure", [{"id": 7, "status": "failed"}, {"error": {"code": 28}}, "ERROR: no disk"]
)
def test_a_json_array_keeps_the_one_failure_in_the_middle(session, failure):
    rows = [{"id": number, "status": "passed", "error": None} for number in range(2000)]
    *first, before, kept, after, _ = json.loads(session([*rows, failure, *rows], per_result=200).text())
    assert first == rows[: len(first)] != []
    assert (before, kept, after) == (
        f"[{2000 - len(first):,} more items cut]",
        failure,
        "[2,000 more items cut]",
    )


def test_json_with_many_keys_counts_those_that_went(session):
    data = json.loads(session({f"key{n}": n for n in range(5000)}, per_result=200).text())
    assert data["key3"] == 3
    assert data["..."] == f"[{5000 - (len(data) - 2):,} more keys cut]"


def test_json_numbers_keep_their_spelling(session):
    numbers = f'"price":0.10,"far":1e999,"long":{"7" * 30}'
    assert numbers in session(f'{{{numbers},"pad":"{"word " * 3000}"}}', per_result=200).text()


def test_a_log_inside_json_is_cut_as_a_log(session, long_log):
    reply = {"stdout": with_line(long_log, 1500, "error: no disk"), "stderr": "stopped", "exit_code": 2}
    data = json.loads(session(reply, per_result=300).text())
    assert "\nerror: no disk\n" in data["stdout"]
    assert (data["stderr"], data["exit_code"]) == ("stopped", 2)


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_still_capped_and_stored(session, depth):
    shown = session("[" * depth + json.dumps("word " * 3000) + "]" * depth, per_result=200).text()
    assert estimate_tokens(shown) <= 200
    assert "read_output" in shown


@pytest.mark.parametrize(
    ("tool", "args"), [("read_file", {"path": "a.py"}), ("bash", {"command": "cat a.py"})]
)
def test_a_file_is_one_verbatim_range_that_says_where_to_go_on(session, tool, args):
    source = "".join(f"\x1b[1mx = {n}\r\nraise ValueError\r\n\r\n\r\n\r\n" for n in range(900))
    talk = session(source, per_result=300)
    shown, _, marker = talk.text(tool, **args).rpartition("[First")
    assert "The file is intact" in marker
    start_line = int(re.search(r"start_line=(\d+)", marker)[1])
    assert shown
    assert shown + "".join(talk.pages(talk.handle(marker), start_line=start_line)) == source


def test_a_json_file_of_one_line_is_a_verbatim_range_too(session):
    source = json.dumps({"output": list(range(3000))})
    talk = session(source, per_result=300)
    shown, marker = talk.text("read_file").split("\n")
    offset = int(re.search(r"offset=(\d+)", marker)[1])
    assert shown + "".join(talk.pages(talk.handle(marker), offset=offset)) == source


def test_a_file_inside_a_tools_json_is_a_verbatim_range_in_valid_json(session, long_log):
    reply = json.dumps({"stdout": long_log, "exit_code": 0})
    data = json.loads(session(reply, per_result=300).text("bash", command="cat build.log"))
    assert long_log.startswith(data["stdout"].rpartition("[")[0])
    assert "The file is intact" in data["_cut"]


def test_a_failed_read_keeps_its_message(session, long_log):
    reply = ToolResult(long_log + "cat: b.log: No such file or directory", is_error=True)
    assert "No such file" in session(reply, per_result=200).text("bash", command="cat a.log b.log")


def test_json_after_much_white_space_stays_json(session):
    assert json.loads(session("\n" * 300 + json.dumps([*range(9000)]), per_result=100).text())[0] == 0


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("bash", {"command": "tail -n 501 server.log"}),
        ("bash", {"command": "cat requests.txt | tail -n 501"}),
        ("bash", {"command": "grep -rn served logs/ | tail -501"}),
        ("bash", {"command": "cat server.log"}),
        ("read_file", {"path": "requests.txt", "offset": -501}),
        ("read_text_file", {"path": "requests.txt", "tail": 501}),
    ],
)
def test_whoever_asks_for_the_end_gets_it(session, tool, args):
    log = "".join(f"logs/web.txt:{number}: served request {number}\n" for number in range(501))
    assert "served request 499\nlogs/web.txt:500: served request 500\n" in session(log).text(tool, **args)


def test_tail_from_a_line_on_asks_for_that_line(session, long_log):
    assert "The file is intact" in session(long_log).text("bash", command="tail -n +20 notes.txt")


def test_a_checkers_findings_are_folded_and_every_code_is_shown(session):
    def finding(number, heading):
        return f"{heading}\n  --> cart.py:{number}:1\n   |\n{number} | total_{number}\n   | ^^^^^\n   |"

    findings = [finding(number, f"F821 Undefined name `total_{number}`") for number in range(10, 99)]
    findings.insert(50, finding(60, "B018 Found useless expression"))
    output = "\n\n".join(findings) + "\n\nFound 90 errors.\n"
    talk = session(ToolResult(output, exit_code=1), per_result=600, per_kind={"search": 100})
    text = talk.text("bash", command="ruff check")
    shown = re.findall(r"cart.py:(\d+): error: F821 Undefined name `total_\1`", text)
    assert "cart.py:60: error: B018 Found useless expression" in text and len(shown) > 20
    assert (
        f"[Not shown: {89 - len(shown)} more messages in {89 - len(shown)} places]\nFound 90 errors." in text
    )
    assert "".join(talk.pages(talk.handle(text))) == output


def test_a_tighter_budget_further_out_cuts_the_original(session, long_log):
    talk = session(long_log, TokenBudget(name="wide"), per_result=300)
    text = talk.text()
    ((first, last),) = re.findall(r"\[lines (\d+)-(\d+) cut\]", text)
    assert f"unit {int(first) - 1} of the project\n[lines" in text
    assert f"cut]\ncompiling unit {int(last) + 1} of" in text
    assert "".join(talk.pages(talk.handle(text))) == long_log
