"""These hosts run a call after any failing status but 2, so a gate's faults must all end in 2."""

import json

import pytest

from agentsensors._cli.conversations import SavedConversation

REDACT = (
    "def redact(call, context):\n"
    "    result = yield call\n"
    "    return attrs.evolve(result, text=result.text.replace('secret', '***'))\n"
    "redact.redacts = True\n"
    "pipeline = Pipeline(redact)"
)


def try_a_write(hooks):
    event = "BeforeTool" if hooks.host == "gemini" else "PreToolUse"
    return hooks.run(json.dumps(hooks.payload(event, **hooks.call("touch new.py"))).encode())


def damage_the_records(hooks):
    hooks.both("ls")
    (SavedConversation(hooks.host, "one").folder / "records.sqlite").write_text("no database" * 100)


@pytest.mark.parametrize(
    "data", [b"", b"{", b"[]", b"\xff\xfe", b"[" * 100_000, b'{"session_id": 1}'], ids=len
)
def test_input_that_is_no_payload_refuses_and_says_how_to_set_up(hooks, data):
    status, _, errors = hooks.run(data)
    assert status == 2 and "--print-settings" in errors


def test_the_wrong_hosts_name_refuses(hooks):
    event = "PreToolUse" if hooks.host == "gemini" else "BeforeTool"
    status, _, errors = hooks.run(json.dumps(hooks.payload(event, **hooks.call("ls"))).encode())
    assert status == 2 and "Name the host" in errors


@pytest.mark.parametrize("source", ["1 / 0", "raise SystemExit(0)", "def broken(:", "pipeline = None"])
def test_a_pipeline_that_cannot_be_loaded_refuses(hooks, source):
    hooks.use_pipeline(source)
    assert try_a_write(hooks)[0] == 2


def test_a_middleware_that_crashes_refuses_and_its_prints_do_not_spoil_the_reply(hooks):
    hooks.use_pipeline(
        "def gate(call, context):\n    print('Hm.')\n    yield 1 / 0\npipeline = Pipeline(gate)"
    )
    assert hooks.is_refusal(hooks.before("ls"))


def test_a_wrong_key_is_named(hooks):
    hooks.configure("gaet = true")
    status, _, errors = try_a_write(hooks)
    assert status == 2 and "Its keys: " in errors


def test_settings_that_break_during_a_conversation_hold_as_they_were(hooks):
    hooks.configure("gate = true")
    hooks.both("ls")
    hooks.configure("gate = ")
    assert hooks.before("cat pyproject.toml") == {}
    assert "submit_impact_plan" in hooks.both("touch new.py")


def test_damaged_records_close_a_gate(hooks):
    hooks.configure("gate = true")
    damage_the_records(hooks)
    status, _, errors = try_a_write(hooks)
    assert status == 2 and "records.sqlite cannot be used" in errors


def test_damaged_records_only_warn_where_there_is_no_gate(hooks):
    damage_the_records(hooks)
    for reply in (hooks.before("touch new.py"), hooks.after("touch new.py")):
        assert list(reply) == ["systemMessage"] and "cannot be used" in reply["systemMessage"]


def test_output_that_could_not_be_redacted_is_withheld(hooks):
    hooks.use_pipeline(REDACT)
    assert hooks.text(hooks.after("env", "a secret")).endswith("a ***")
    damage_the_records(hooks)
    assert "withheld" in hooks.text(hooks.after("env", "a secret"))


@pytest.mark.parametrize("value", [None, 3, "text", [], [None], {}, {"llmContent": None}], ids=ascii)
def test_an_input_or_response_of_any_shape_passes(hooks, value):
    assert hooks.before("odd", tool_input=value) == {}
    assert hooks.after("odd", tool_input=value, tool_response=value) == {}
