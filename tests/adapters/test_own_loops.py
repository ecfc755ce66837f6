"""The OpenAI and Anthropic adapters, on plain dicts."""

import asyncio
import base64
from typing import Any, NotRequired, TypedDict

import pydantic
import pytest
from openai.types.responses import ResponseFunctionToolCall

from agentsensors import Pipeline, TokenBudget, ToolResult, ToolSpec
from agentsensors.adapters import anthropic, openai
from agentsensors.testing import RecordingTool
from tests.adapters.policies import echo, withhold

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
ENCODED = base64.b64encode(PNG).decode()
USE = [{"type": "text", "text": "Looking."}, {"type": "tool_use", "id": "t", "name": "echo", "input": {}}]


def chat(*arguments, name="echo"):
    calls = [{"id": f"c{n}", "function": {"name": name, "arguments": one}} for n, one in enumerate(arguments)]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def item(arguments="{}"):
    return {"type": "function_call", "id": "item", "call_id": "call", "name": "echo", "arguments": arguments}


def replying(reply, *middleware):
    return Pipeline(*middleware).wrap(RecordingTool(reply))


def test_every_id_is_answered_whatever_the_arguments():
    reply = chat('{"text":', "[1]", '{"text": 1}', "[" * 10**5, "", None, {"text": "parsed"})
    answers = openai.answer(Pipeline().bind([echo]), {"choices": [{"message": reply}]})
    assert [answer["tool_call_id"] for answer in answers] == [f"c{n}" for n in range(7)]
    assert [answer["content"][:6] for answer in answers] == ["Error:"] * 4 + ["hi", "hi", "parsed"]


def test_responses_are_answered_by_call_id_and_other_items_are_skipped():
    reply = {"output": [{"type": "reasoning"}, item()]}
    expected = [{"type": "function_call_output", "call_id": "call", "output": "hi"}]
    dispatch = Pipeline().bind([echo])
    assert openai.answer(dispatch, reply) == openai.answer(dispatch, reply["output"]) == expected


def test_a_custom_tools_text_is_its_input_argument():
    dispatch = replying(lambda call: call.args["input"])
    custom = {"name": "apply_patch", "input": "*** Begin Patch"}
    (answer,) = openai.answer(dispatch, [{"type": "custom_tool_call", "call_id": "c", **custom}])
    assert answer == {"type": "custom_tool_call_output", "call_id": "c", "output": "*** Begin Patch"}
    (answer,) = openai.answer(dispatch, {"tool_calls": [{"id": "c", "type": "custom", "custom": custom}]})
    assert answer["content"] == "*** Begin Patch"


@pytest.mark.parametrize("adapter", [openai, anthropic])
def test_a_reply_without_calls_needs_no_answer_and_anything_else_raises(adapter):
    assert adapter.answer(replying("ok"), {"role": "assistant", "content": "done"}) == []
    with pytest.raises(TypeError, match="Expected a"):
        adapter.answer(replying("ok"), "done")


def test_an_error_is_said_once_and_text_always_encodes():
    for result, text in [
        (ToolResult("Refused: plan first.", is_error=True), "Refused: plan first."),
        (ToolResult("plan first", is_error=True), "Error: plan first"),
        (ToolResult("é \udc80"), "é \ufffd"),
    ]:
        assert openai.answer(replying(result), chat(""))[0]["content"] == text


def test_anthropic_gets_the_error_flag_and_never_an_empty_error():
    block = {"type": "tool_result", "tool_use_id": "t", "content": "Error", "is_error": True}
    dispatch = replying(ToolResult("", is_error=True))
    assert anthropic.answer(dispatch, USE) == [{"role": "user", "content": [block]}]


def test_image_bytes_reach_the_model_under_each_api():
    dispatch, url = replying(PNG, TokenBudget()), f"data:image/png;base64,{ENCODED}"
    assert openai.answer(dispatch, [item()])[0]["output"][1] == {"type": "input_image", "image_url": url}
    answers = openai.answer(dispatch, chat("", ""))
    assert [answer["role"] for answer in answers] == ["tool", "tool", "user"]
    assert answers[2]["content"][3] == {"type": "image_url", "image_url": {"url": url}}
    image = anthropic.answer(dispatch, USE)[0]["content"][0]["content"][1]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": ENCODED}


def test_content_blocks_keep_their_images_while_their_text_is_cut():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 10**5}}
    blocks = [{"type": "text", "text": "word " * 5000}, image]
    (message,) = anthropic.answer(replying(blocks, TokenBudget(per_result=200)), USE)
    text, kept = message["content"][0]["content"]
    assert kept == image and "read_output" in text["text"]
    assert anthropic.answer(replying(blocks, withhold), USE)[0]["content"][0]["content"] == "withheld"


class Edit(TypedDict):
    path: str
    line: NotRequired[int]


def edit(edits: list[Edit], note: str | None = None, limit: int = 5): ...


def test_strict_specs_close_every_object_and_make_optional_nullable():
    dispatch = Pipeline().bind([edit])
    spec = openai.chat_tools(dispatch)[0]["function"]
    assert openai.responses_tools(dispatch) == [{"type": "function", **spec}] and spec["strict"]
    outer, nullable = spec["parameters"], {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    inner = outer["properties"]["edits"]["items"]
    for schema in outer, inner:
        assert schema["required"] == list(schema["properties"]) and schema["additionalProperties"] is False
    assert outer["properties"]["limit"] == inner["properties"]["line"] == nullable
    assert openai.responses_tools(dispatch, strict=False)[0]["parameters"]["required"] == ["edits"]


@pytest.mark.parametrize("annotation", [dict[str, str], dict, list, Any])
def test_a_schema_that_strict_mode_cannot_express_is_sent_as_it_is(annotation):
    def tool(value: annotation): ...

    dispatch = Pipeline().bind([tool])
    (spec,) = openai.responses_tools(dispatch)
    assert not spec["strict"] and spec["parameters"] == dispatch.tools[0].parameters


class Line(pydantic.BaseModel):
    path: str
    line: int = 1


class Edits(pydantic.BaseModel):
    edits: list[Line]
    note: str | None = None
    limit: int = 5


@pytest.mark.parametrize("spec", [edit, ToolSpec("edit", "", Edits.model_json_schema())])
def test_the_nulls_of_strict_mode_never_reach_a_wrapped_function(spec):
    tool = RecordingTool()
    dispatch = Pipeline().wrap(tool, tools=[spec])
    assert openai.responses_tools(dispatch)[0]["strict"]
    openai.answer(
        dispatch, chat('{"edits": [{"path": "a", "line": null}], "note": null, "limit": null}', name="edit")
    )
    assert tool.calls[0].args == {"edits": [{"path": "a"}], "note": None}


def nested(depth):
    inner = nested(depth - 1) if depth > 1 else {"type": "string"}
    return {"type": "object", "properties": {"x": inner}, "required": ["x"]}


@pytest.mark.parametrize(
    ("value", "is_strict"),
    [
        ({"type": "string", "format": "date"}, True),
        ({"type": "string", "format": "uri"}, False),
        ({"type": "string", "pattern": "^a(?:b|c)$"}, True),
        ({"type": "string", "pattern": "^(?!-)"}, False),
        ({"type": "string", "pattern": "(?<=a)b"}, False),
        ({"type": "string", "minLength": 1}, False),
        ({"type": "string", "examples": ["a"], "default": "a"}, True),
        ({"type": "array", "items": {"type": "string"}, "unevaluatedItems": False}, False),
        ({"$ref": "#"}, True),
        ({"$ref": "#/properties/first"}, False),
        ({"type": "object", "properties": {}, "required": ["undeclared"]}, False),
        ({"type": "integer", "enum": list(range(900))}, True),
        ({"type": "integer", "enum": list(range(1001))}, False),
        ({"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(5000)}}, False),
        (nested(9), True),
        (nested(10), False),
    ],
)
def test_strict_mode_is_claimed_only_for_what_openai_takes(value, is_strict):
    schema = {"type": "object", "properties": {"first": {"type": "string"}, "value": value}}
    (sent,) = openai.responses_tools(Pipeline().wrap(RecordingTool(), tools=[ToolSpec("tool", "", schema)]))
    assert sent["strict"] is is_strict and (is_strict or sent["parameters"] == schema)


@pytest.mark.parametrize(
    ("adapter", "reply", "reason"),
    [
        (anthropic, {"content": USE * 2, "stop_reason": "max_tokens"}, "token limit"),
        (anthropic, {"content": USE * 2, "stop_reason": "model_context_window_exceeded"}, "token limit"),
        (anthropic, {"content": USE * 2, "stop_reason": "refusal"}, "refusal"),
        (openai, {"choices": [{"message": chat("{}", '{"te'), "finish_reason": "length"}]}, "token limit"),
        (openai, {"message": chat("{}", "{}"), "finish_reason": "content_filter"}, "content_filter"),
        (
            openai,
            {
                "output": [item(), item('{"te')],
                "status": "incomplete",
                "incomplete_details": {"reason": "max_output_tokens"},
            },
            "token limit",
        ),
        (openai, [item(), item() | {"status": "incomplete"}], "incomplete"),
    ],
)
def test_a_reply_that_ended_early_runs_no_call_and_each_is_told_why(adapter, reply, reason):
    dispatch = Pipeline().wrap(tool := RecordingTool())
    answers = adapter.answer(dispatch, reply)
    assert answers == asyncio.run(adapter.aanswer(dispatch, reply))
    assert tool.calls == [] and str(answers).count(reason) == 2


def test_a_hosted_tools_failure_does_not_end_a_reply():
    reply = {"status": "completed", "output": [{"type": "web_search_call", "status": "failed"}, item()]}
    assert openai.answer(replying("ok"), reply)[0]["output"] == "ok"


def test_an_answer_repeats_the_fields_that_tie_it_to_its_call():
    caller = {"type": "program", "caller_id": "p1"}
    for call in item() | {"caller": caller}, ResponseFunctionToolCall(**item(), caller=caller):
        assert openai.answer(replying("ok"), [call])[0]["caller"] == caller
    (message,) = anthropic.answer(replying("ok"), [USE[1] | {"toolset_name": "browser"}])
    assert message["content"][0]["toolset_name"] == "browser"


IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
    "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{ENCODED}"},
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}},
}


@pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)
def test_an_image_in_one_apis_form_reaches_every_other(image):
    dispatch = replying([image])
    assert openai.answer(dispatch, chat(""))[1]["content"][-1] == IMAGES["chat"]
    assert openai.answer(dispatch, [item()])[0]["output"][-1] == IMAGES["responses"]
    assert anthropic.answer(dispatch, USE)[0]["content"][0]["content"][-1] == IMAGES["anthropic"]


def test_a_block_that_an_api_would_refuse_is_named_instead():
    dispatch = replying([{"type": "input_file", "file_id": "f"}])
    assert (
        "input_file was left out" in anthropic.answer(dispatch, USE)[0]["content"][0]["content"][-1]["text"]
    )
