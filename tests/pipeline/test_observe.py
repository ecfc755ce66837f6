"""`Pipeline(..., observe=True)` changes nothing, and its ledger shows what would have changed."""

import logging

import attrs
import pytest

from agentsensors import Halt, Pipeline, PlanLockGate, TokenBudget, ToolCall, ToolResult, standard_pipeline
from agentsensors.testing import RecordingTool

LONG = "".join(f"line {number} of the output, with key-123 in it\n" for number in range(3000))


def hide(call, context):
    result = yield call
    return attrs.evolve(result, text=result.text.replace("key-123", "[key]"))


hide.redacts = True


def test_a_refused_call_runs_and_a_long_result_stays_whole(tmp_path, send, caplog):
    caplog.set_level(logging.INFO, "agentsensors")
    tool = RecordingTool(LONG)
    dispatch = Pipeline(PlanLockGate(tmp_path), TokenBudget(), observe=True).wrap(tool)
    calls = [ToolCall("write_file", {"path": "a.py"}, id="c1"), ToolCall("grep", {"pattern": "a"}, id="c2")]
    assert [send(dispatch, call).text for call in calls] == [LONG, LONG]
    assert tool.calls == calls
    ledger = dispatch.ledger()
    assert ledger.middleware["PlanLockGate"].refused == ledger.tools["write_file"].refused == 1
    assert ledger.tools["grep"].tokens_out < ledger.tools["grep"].tokens_in / 2
    refusal = next(record for record in caplog.records if "refused" in record.getMessage())
    assert refusal.call_id == "c1" and "write_file" in refusal.reason


def test_the_model_is_offered_and_told_nothing_more(tmp_path):
    def bash(command: str) -> str:
        """Run a line."""

    dispatch = Pipeline(standard_pipeline(tmp_path, verify=True), observe=True).bind([bash])
    dispatch(ToolCall("bash", {"command": "echo 1 > a.py"}))
    assert [(spec.name, spec.description) for spec in dispatch.tools] == [("bash", "Run a line.")]
    assert (dispatch.briefing(), dispatch.forget(), dispatch.objection()) == ("", "", None)


def rewrites(call, context):
    return (yield attrs.evolve(call, args={"changed": True}))


def retries(call, context):
    yield call
    return (yield call)


def halts(call, context):
    yield from ()
    raise Halt("enough")


def crashes(call, context):
    yield from ()
    raise RuntimeError


@pytest.mark.parametrize("policy", [rewrites, retries, halts, crashes])
def test_the_call_runs_once_as_it_is_and_a_redactor_still_redacts(policy):
    tool = RecordingTool("key-123")
    assert Pipeline(policy, hide, observe=True).wrap(tool)(ToolCall("run")).text == "[key]"
    assert tool.calls == [ToolCall("run")]


def test_no_middleware_swallows_the_tools_exception():
    def swallows(call, context):
        try:
            return (yield call)
        except OSError:
            return ToolResult("fine")

    def tool(call):
        raise OSError

    with pytest.raises(OSError):
        Pipeline(swallows, observe=True).wrap(tool)(ToolCall("run"))


def test_nesting_keeps_observing_and_never_switches_a_policy_off():
    observing = Pipeline(TokenBudget(), observe=True)
    assert Pipeline(observing, hide).observe
    with pytest.raises(ValueError, match="outermost"):
        Pipeline(halts, observing)
