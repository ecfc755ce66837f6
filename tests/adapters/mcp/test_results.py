"""Structured content never carries what the text left out, and fits its schema."""

import datetime
import json
import random
from typing import Literal

import attrs
import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from agentsensors import Pipeline, TokenBudget, ToolCall, ToolResult
from agentsensors.adapters.mcp._tools import read_result, rewrite_result

LOG = "".join(f"line {number} of the log\n" for number in range(5000))


def reply_of(data, text=None):
    return {
        "content": [{"type": "text", "text": json.dumps(data) if text is None else text}],
        "structuredContent": data,
    }


def rewritten(reply, schema, change):
    seen = read_result(reply)
    result = rewrite_result(attrs.evolve(seen, text=change(seen.text)), seen, schema)
    if not result.get("isError"):
        jsonschema.validate(result["structuredContent"], schema)
    return result


def capped(text):
    return Pipeline(TokenBudget(per_result=500)).wrap(lambda _: text)(ToolCall("tool")).text


def test_an_untouched_result_is_the_servers_own():
    reply = reply_of({"n": 1}) | {"_meta": {"a": 1}, "new": True}
    assert rewritten(reply, {}, str) is reply


def test_a_report_takes_the_logs_place_and_the_facts_stay():
    class Finished(BaseModel, extra="forbid"):
        state: Literal["exited", "killed"]
        started: datetime.datetime | None
        stdout: str
        stderr: str
        exit_code: int

    data = {
        "state": "exited",
        "started": "2026-01-02T03:04:05Z",
        "stdout": LOG,
        "stderr": "boom",
        "exit_code": 1,
    }
    result = rewritten(reply_of(data), Finished.model_json_schema(), lambda _: "3 failed")
    assert result["structuredContent"] == data | {"stdout": "3 failed", "stderr": "[left out]"}
    assert read_result(reply_of(data)).exit_code == 1


def test_cut_json_stays_data():
    data = {"rows": [{"id": number, "name": f"item {number}"} for number in range(2000)]}
    result = rewritten(reply_of(data), {"required": ["rows"]}, capped)
    assert result["structuredContent"] == json.loads(result["content"][0]["text"])


@pytest.mark.parametrize("text", ["", "Done."])
def test_data_that_the_text_does_not_repeat_is_capped_too(text):
    result = rewritten(reply_of({"stdout": LOG}, text), {"required": ["stdout"]}, capped)
    assert len(json.dumps(result)) < 6000 and text in result["content"][0]["text"]


def test_a_list_of_failures_is_never_emptied():
    data = {"failures": [{"test": f"test_{n}", "log": "trace" * (n % 9)} for n in range(99)]}
    result = rewritten(reply_of(data), {}, lambda _: "99 failed")
    assert result["structuredContent"] == {"failures": [{"test": "[left out]", "log": "99 failed"}]}


def test_a_note_leaves_the_data_whole():
    data = {"names": ["a", "b"]}
    assert rewritten(reply_of(data), {}, lambda text: f"{text}\n[Note]")["structuredContent"] == data


@pytest.mark.parametrize(
    "schema", [{"properties": {"key": {"pattern": "^sk-"}}}, {"$ref": "#/missing"}, {"$ref": "other.json"}]
)
def test_what_cannot_fit_becomes_an_error_that_says_so(schema):
    result = rewritten(reply_of({"key": "sk-123"}), schema, lambda text: text.replace("sk-123", "***"))
    assert result["isError"] and "sk-123" not in json.dumps(result)
    assert "reported no error" in result["content"][-1]["text"]


def test_a_middlewares_own_answer_fits_the_schema():
    schema = {"properties": {"result": {"type": "string"}}, "required": ["result"]}
    assert rewrite_result(ToolResult("cached"), None, schema)["structuredContent"] == {"result": "cached"}
    assert "structuredContent" not in rewrite_result(ToolResult("Refused.", is_error=True), None, schema)


def test_blocks_keep_their_places_and_annotations():
    blocks = [
        {"type": "resource_link", "uri": "shop://log", "name": "log"},
        {"type": "text", "text": "one", "annotations": {"priority": 1}},
        {"type": "resource", "resource": {"uri": "shop://log", "text": "two"}},
        {"type": "text", "text": "mine", "annotations": {"audience": ["user"]}},
    ]
    seen = read_result({"content": blocks})
    result = rewrite_result(attrs.evolve(seen, text=seen.text.upper()), seen, None)
    assert result["content"] == [blocks[0], blocks[1] | {"text": "ONE\nTWO"}, blocks[3]]


def random_value(chance, depth=0):
    """A type, and a value of it."""
    kind = chance.choice(
        ["text", "number", "choice", "list", "model"][: 5 if depth < 3 else 3] if depth else ["model"]
    )
    if kind == "list":
        item, value = random_value(chance, depth + 1)
        return list[item], [value] * chance.choice([1, 2, 40])
    if kind == "model":
        fields = {f"field{n}": random_value(chance, depth + 1) for n in range(chance.randint(1, 3))}
        model = create_model("Model", **{name: (one[0], Field()) for name, one in fields.items()})
        return model, {name: one[1] for name, one in fields.items()}
    return {
        "text": (str, 'a "hidden" é\n' * chance.choice([1, 50])),
        "number": (int, 7),
        "choice": (Literal["on", "off"], "on"),
    }[kind]


@pytest.mark.parametrize("change", [lambda text: text.replace("hidden", "***"), lambda _: "A summary."])
def test_any_model_still_fits_and_keeps_nothing_hidden(change):
    chance = random.Random(0)
    for _ in range(100):
        model, data = random_value(chance)
        result = rewritten(reply_of(data), model.model_json_schema(), change)
        assert not result.get("isError") and "hidden" not in json.dumps(result)
