"""The fakes that users test their own policies with."""

import asyncio

import pytest

from agentsensors import Pipeline, ToolCall
from agentsensors.testing import RecordingTool, arun_script, run_script


def test_a_recording_tool_replies_by_name_and_records_every_call():
    tool = RecordingTool("other", replies={"run": {"exit_code": 1}, "echo": lambda call: call.args["x"]})
    assert tool(ToolCall("run")).exit_code == 1
    assert tool(ToolCall("echo", {"x": "hi"})).text == "hi"
    assert tool(ToolCall("edit")).text == "other"
    assert tool.names == ["run", "echo", "edit"] and tool.calls[1].args == {"x": "hi"}


@pytest.mark.parametrize("reply", [OSError("gone"), OSError, lambda call: OSError("gone")])
def test_a_recording_tool_raises_an_exception_after_recording(reply):
    tool = RecordingTool(reply)
    with pytest.raises(OSError):
        tool(ToolCall("run"))
    assert tool.names == ["run"]


@pytest.mark.parametrize("play", [run_script, lambda *args: asyncio.run(arun_script(*args))])
def test_a_script_plays_each_reply_as_one_turn(play):
    tool = RecordingTool(lambda call: call.name)
    results = play(Pipeline().wrap(tool), ToolCall("a"), [ToolCall("b"), ToolCall("c")])
    turn = {call.name: call.turn for call in tool.calls}
    assert [result.text for result in results] == ["a", "b", "c"]
    assert turn["a"] != turn["b"] == turn["c"]
