"""Whatever a tool returns or raises becomes a result."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentsensors import Pipeline, ToolCall, ToolResult
from agentsensors._tools.returns import find_log, media_blocks, reports_failure, to_result

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
FAILING = [sys.executable, "-c", "import sys; print('out'); sys.exit('err')"]


@dataclasses.dataclass
class Outcome:
    stdout: str
    exit_code: int


def result_of(function):
    return Pipeline().bind({"tool": function})(ToolCall("tool"))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("a\r\n\x1b[0m ", "a\r\n\x1b[0m "),
        (None, ""),
        (0, "0"),
        (False, "false"),
        ("é".encode(), "é"),
        ("é".encode("utf-16"), "é"),
        (b"a\xff", "a\ufffd"),
        (b"\x89PNG\r\n\x1a\n\0\0", "[10 bytes of binary data]"),
        ({"é": [1, None]}, '{"é": [1, null]}'),
        ({"b", "a"}, '["a", "b"]'),
        (Path("a"), "a"),
        ({"stdout": b"hi"}, '{"stdout": "hi"}'),
        (Outcome("hi", 0), '{"stdout": "hi", "exit_code": 0}'),
        ({(1, 2): 3}, "{(1, 2): 3}"),
        ([{"type": "text", "text": "a chart"}, IMAGE], "a chart"),
        (IMAGE, "[1 attached]"),
        ([{"type": "image", "source": "logo.png"}], '[{"type": "image", "source": "logo.png"}]'),
    ],
)
def test_a_value_becomes_text_and_is_kept(value, text):
    result = result_of(lambda: value)
    assert (result.text, result.is_error) == (text, False) and result.value is value


def test_a_value_that_contains_itself_is_still_answered():
    value = []
    value.append(value)
    assert result_of(lambda: value).text == "[[...]]"


@pytest.mark.parametrize("value", [{"stdout": "hi", "returncode": 2}, Outcome("hi", 2)])
def test_an_exit_code_is_found_in_data(value):
    assert result_of(lambda: value).exit_code == 2


@pytest.mark.parametrize("options", [{}, {"text": True}, {"check": True}])
def test_a_process_gives_both_streams_and_its_status(options):
    result = result_of(lambda: subprocess.run(FAILING, capture_output=True, **options))
    assert (result.text.split(), result.is_error, result.exit_code) == (["out", "err"], True, 1)


def test_a_silent_failure_is_put_into_words():
    assert result_of(lambda: subprocess.CompletedProcess([], 3)).text == "No output; exit code 3."


def test_a_timeout_keeps_what_the_process_had_printed():
    def tool():
        raise subprocess.TimeoutExpired("pytest", 5, output=b"collected 3 items")

    result = result_of(tool)
    assert result.is_error and result.text.startswith("collected 3 items\nError: tool raised TimeoutExpired")


def test_an_exception_becomes_an_error_result():
    result = result_of(lambda: {}["path"])
    assert (result.text, result.is_error) == ("Error: tool raised KeyError: 'path'", True)
    assert isinstance(result.value, KeyError)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_log_is_found_inside_json(indent):
    wrapped = json.dumps({"stdout": "out", "stderr": "err", "exit_code": 1, "seconds": 2}, indent=indent)
    log = find_log(ToolResult(wrapped))
    assert (log.text, log.exit_code, log.other_fields) == ("out\nerr", 1, {"seconds": 2})


@pytest.mark.parametrize(
    "text", ["plain", "{broken", '{"name": "x"}', '{"a":' * 5000], ids=lambda text: text[:9]
)
def test_any_other_text_is_its_own_log(text):
    assert find_log(ToolResult(text, exit_code=4)).text == text


def test_text_in_content_blocks_is_the_result_s_text():
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    blocks = [{"type": "text", "text": "1 failed"}, image, {"type": "text", "text": "in 2s"}]
    assert to_result(blocks).text == "1 failed\nin 2s"
    assert media_blocks(blocks) == [image]


def test_a_record_that_only_looks_like_a_block_keeps_its_fields():
    assert "line" in to_result([{"type": "text", "text": "TODO", "line": 7}]).text


def test_names_between_null_bytes_are_no_utf_16():
    done = subprocess.CompletedProcess([], 0, b"a\0bb.py\0cc.py\0", b"")
    assert to_result(done).text == "a\0bb.py\0cc.py\0"


@pytest.mark.parametrize(
    "packed", [{"rc": 1, "out": "F\n1 failed\n"}, {"data": {"stdout": "F\n1 failed\n", "exit_code": 1}}]
)
def test_a_log_is_found_under_any_key(packed):
    log = find_log(to_result(packed))
    assert (log.text, log.exit_code) == ("F\n1 failed\n", 1)


@pytest.mark.parametrize(
    ("reply", "has_failed"),
    [
        *((one, True) for one in ["Error: no match", {"ok": False}, {"status": "failed"}, False]),
        *((one, False) for one in ["Edited errors.py", "errors.py is saved", "error.py is saved"]),
        ({"ok": True, "error": None}, False),
    ],
)
def test_a_failure_is_told_from_a_short_answer(reply, has_failed):
    assert reports_failure(to_result(reply)) == has_failed
