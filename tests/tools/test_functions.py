"""`Dispatcher.functions`: tools as plain functions that go through the pipeline."""

import asyncio
import inspect
import typing

import attrs
import pytest

from agentsensors import Pipeline, ToolResult, ToolSpec
from agentsensors.testing import RecordingTool


def shout(call, context):
    result = yield call
    return attrs.evolve(result, text=result.text.upper())


def read_file(path: "str", limit: int = 5) -> bytes:
    """Read a file.

    Args:
        path: Which one.
    """
    return f"{path} {limit}".encode()


def test_a_function_looks_like_its_tool_and_offers_no_way_around_the_pipeline():
    function = Pipeline(shout).bind([read_file]).functions["read_file"]
    assert ToolSpec.from_function(function) == ToolSpec.from_function(read_file)
    assert function.__doc__ == inspect.getdoc(read_file)
    assert str(inspect.signature(function)) == "(path: str, limit: int = 5) -> str"
    assert typing.get_type_hints(function) == {"path": str, "limit": int, "return": str}
    assert inspect.unwrap(function)("a") == "A 5"


def test_arguments_go_by_position_or_name_and_mistakes_are_answered():
    function = Pipeline().bind([read_file]).functions["read_file"]
    assert function("a", 1) == function(limit=1, path="a") == "a 1"
    assert "path is missing" in function()


def test_an_async_tool_gives_an_async_function():
    async def fetch(url: str):
        return url

    function = Pipeline(shout).bind([fetch]).functions["fetch"]
    assert inspect.iscoroutinefunction(function) and asyncio.run(function("a")) == "A"


def test_a_schema_alone_gives_a_signature():
    properties = {"mode": {"enum": ["a"]}, "path": {"type": "string"}, "-n": {"type": "boolean"}}
    spec = ToolSpec("grep", "Search.", {"type": "object", "properties": properties, "required": ["path"]})
    tool = RecordingTool()
    function = Pipeline().wrap(tool, tools=[spec]).functions["grep"]
    assert list(inspect.signature(function).parameters) == ["path", "mode"]
    assert function("a.py", **{"-n": True}) == "ok"
    assert tool.calls[0].args == {"path": "a.py", "-n": True}


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (ToolResult("looks fine\n", exit_code=2), "looks fine\n[exit code 2]"),
        (ToolResult("fine", exit_code=0), "fine"),
        (ToolResult('{"exit_code": 2}', exit_code=2), '{"exit_code": 2}'),
        (ToolResult('{"summary":{"verdict":"failed"}}', exit_code=1), '{"summary":{"verdict":"failed"}}'),
    ],
)
def test_a_failing_exit_code_shows_in_the_text(result, text):
    assert Pipeline().bind({"run": lambda: result}).functions["run"]() == text
