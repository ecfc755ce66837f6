"""A checker's output, folded."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import OutputFilter, Pipeline, TokenBudget, ToolCall, ToolResult, estimate_tokens
from tests.runs.support import DATA, shown

SHAPES = {
    "tsc": "src/{file}.ts({line},3): {severity} TS2339: {message}\n",
    "mypy": "{file}.py:{line}: {severity}: {message}  [misc]\n",
    "cargo check": "{severity}: {message}\n --> {file}.rs:{line}:3\n  |\n1 | at_{line}\n  | ^^\n\n",
    "eslint": "/srv/shop/{file}.js\n  {line}:3  {severity}  {message}  no-undef\n\n",
}


def printed(command, messages, severity="error"):
    return "".join(
        SHAPES[command].format(file=f"view{n // 7}", line=n + 1, severity=severity, message=message)
        for n, message in enumerate(messages)
    )


@pytest.mark.parametrize("command", SHAPES)
def test_a_cascade_folds_and_the_one_that_differs_stays(command):
    messages = ["no field 'total'"] * 150
    messages[77] = "wrong type"
    text = shown(command, printed(command, messages) + "Found 150 errors.\n", 1)
    assert (text.count("no field 'total'"), text.count("wrong type")) == (1, 1)
    assert "149 times" in text and re.search(r"view21\.\w+:148,149,150\]", text)
    assert "Found 150 errors.\n[Exit code 1." in text


def test_short_output_and_output_that_is_not_understood_pass():
    for text in (printed("tsc", ["no field"] * 20), "Building the index, please wait.\n" * 900):
        assert shown("npx tsc", text, 1) == text


def test_the_whole_output_reads_back():
    output = printed("mypy", ["no field"] * 200)
    dispatch = Pipeline(OutputFilter()).wrap(lambda call: output)
    handle = re.search(r'read_output\("(\w+)"\)', dispatch(ToolCall("bash", {"command": "mypy ."})).text)[1]
    assert dispatch(ToolCall("read_output", {"handle": handle})).text.startswith(output[:500])


def test_errors_come_before_warnings_and_many_of_a_kind_crowd_out_no_other():
    output = printed("mypy", ["old call"] * 9, "warning")
    output += printed("mypy", [*(f"no name 'n{n}'" for n in range(3000)), "wrong type"])
    text = shown("mypy .", output, 1)
    assert "wrong type" in text and "old call" not in text
    assert estimate_tokens(text) < 4200


def test_a_snippet_stays_under_its_own_heading():
    text = shown("ruff check", (DATA / "checkers/ruff.txt").read_text() * 20, 1)
    assert re.search(r"F821 Undefined name `rate`\n +--> cart.py:13:30\n(?:.*\|.*\n)+  \[40 times", text)


def test_what_another_command_printed_stays():
    listing = "".join(f"row {n}\n" for n in range(400))
    assert listing in shown("cat rows.txt; mypy .", listing + printed("mypy", ["no field"] * 200), 1)


def test_errors_that_stop_tests_compiling_are_folded():
    output = printed("cargo check", [*["no field"] * 40, "wrong type", *["no field"] * 40])
    report = json.loads(shown("cargo test", output + "error: could not compile `shop`\n", 101))
    assert report["summary"]["verdict"] == "error"
    assert "80 times" in report["notes"][0] and "wrong type" in report["notes"][0]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(sorted(SHAPES)),
    st.lists(st.integers(1, 30), min_size=1, max_size=120),
    st.sampled_from([150, 600, 5000]),
    st.randoms(use_true_random=False),
)
def test_no_message_is_lost_without_being_counted(command, counts, tokens, random):
    messages = [f"fault <{n}>" for n, count in enumerate(counts) for _ in range(count)] + ["fault <x>"] * 150
    random.shuffle(messages)
    result = ToolResult(printed(command, messages), exit_code=1)
    pipeline = Pipeline(TokenBudget(per_result=tokens), OutputFilter())
    text = pipeline.wrap(lambda call: result)(ToolCall("bash", {"command": command})).text.replace(",", "")
    seen = re.findall(r"fault <\w+>", text)
    unseen = re.search(r"Not shown: (\d+) more messages? in (\d+) place", text) or (None, 0, 0)
    assert len(set(seen)) == len(seen) == len(counts) + 1 - int(unseen[1])
    repeats = sum(int(count) - 1 for count in re.findall(r"\[(\d+) times", text))
    assert len(seen) + repeats + int(unseen[2]) == len(messages)
    assert not (unseen[1] and "also" in text)


def test_what_a_program_prints_after_its_warnings_stays():
    printout = "".join(f"result {n}\n\n\n" for n in range(200)) + "done"
    text = shown("cargo run", printed("cargo check", ["unused"] * 90, "warning") + printout, 0)
    assert "90 times" in text and printout in text
