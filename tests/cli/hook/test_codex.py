import json

import pytest

LONG = "".join(f"line {n} of the log\n" for n in range(3000))


@pytest.fixture
def host():
    return "codex"


def transcript(hooks, **item):
    record = {"type": "event_msg", "payload": {"item": {"type": "CommandExecution", "id": "./x", **item}}}
    (path := hooks.root / "transcript.jsonl").write_text(f"not JSON\n{json.dumps(record)}\n")
    return str(path)


def test_a_replacement_keeps_the_exit_code_and_the_output_that_only_the_transcript_has(hooks):
    path = transcript(hooks, exit_code=3, aggregated_output=f"{LONG}the very end")
    text = hooks.both("./x", LONG[:20_000], transcript_path=path)
    assert text.startswith("Process exited with code 3\n") and "the very end" in text


def test_without_a_transcript_no_exit_code_is_made_up(hooks):
    assert hooks.both("./x", LONG, transcript_path="missing").startswith("line 0 of")


def test_a_result_with_an_image_is_not_replaced(hooks):
    response = {"content": [{"type": "text", "text": LONG}, {"type": "image", "data": "AAAA"}]}
    assert "decision" not in hooks.after("", tool_name="mcp__x__y", tool_response=response)


def test_a_replacement_blocks_nothing_and_fits_what_codex_keeps(hooks):
    reply = hooks.after("cat log", LONG.replace("log", "lög"))
    assert "decision" not in reply and 5000 < len(reply["stopReason"].encode()) <= 10_000


def test_a_script_gets_its_result_whole_and_is_not_told_of_a_cut(hooks):
    assert hooks.both("cat log", LONG, tool_use_id="exec-1") == ""
