"""What is particular to pydantic-ai."""

import asyncio
from pathlib import Path

import attrs
import pydantic_ai.tools
import pytest
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    Tool,
    ToolReturn,
)
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import ModelRequest, ToolReturnPart
from pydantic_ai.models.test import TestModel

from agentsensors import Pipeline, PlanLockGate, TokenBudget
from agentsensors.adapters.pydantic_ai import capability, conversation
from tests.adapters.hosts import pydantic_model
from tests.adapters.policies import Hide, count, echo, shout, swallow

ECHO = [("echo", {})]


def agent_of(provider, policy, *tools):
    outputs = [str, DeferredToolRequests]
    layers = [capability(Pipeline(policy))]
    return Agent(pydantic_model(provider), tools=tools, capabilities=layers, output_type=outputs)


def returns(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return [part for part in parts if isinstance(part, ToolReturnPart)]


def raising(error):
    def tool():
        raise error

    return tool


@pytest.mark.parametrize("error", [ApprovalRequired(), CallDeferred()])
def test_a_pause_gets_past_a_middleware_that_catches_everything(provider, error):
    provider.script([("tool", {})])
    output = agent_of(provider, swallow, raising(error)).run_sync("main").output
    assert isinstance(output, DeferredToolRequests)


def test_a_retry_is_left_alone_and_a_failure_is_a_result(provider):
    for error, text in (ModelRetry("again"), "again"), (ToolFailed("no luck"), '{"error":"NO LUCK"}'):
        provider.script([("tool", {})])
        agent_of(provider, Pipeline(swallow, shout), raising(error)).run_sync("main")
        assert text in provider.results()[0]


def test_state_and_the_turn_survive_an_approval_however_often_it_is_resumed(provider):
    turns = set()

    def note(call, context):
        turns.add(call.turn)
        result = yield call
        return attrs.evolve(result, text=str(context.state.add("done")))

    def risky(ctx: RunContext):
        if not ctx.tool_call_approved:
            raise ApprovalRequired

    agent = agent_of(provider, note, echo, risky)
    provider.script([*ECHO, ("risky", {})])
    paused = agent.run_sync("main")
    approved = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    for _ in range(2):
        agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=approved)
        assert provider.results() == ["1", "2"] and len(turns) == 1


def test_a_rich_return_keeps_everything_but_its_text(provider):
    image = BinaryContent(b"\x89PNG", media_type="image/png")

    def chart():
        return ToolReturn(["a chart", image], metadata={"rows": 3})

    provider.script([("chart", {})])
    (part,) = returns(agent_of(provider, shout, chart).run_sync("main"))
    assert (part.content[0], part.files[0].data, part.metadata) == ("A CHART", image.data, {"rows": 3})


def test_untouched_data_stays_the_tools_own_object(provider):
    data = {"rows": (1, 2)}

    def tool():
        return data

    provider.script([("tool", {})])
    assert returns(agent_of(provider, swallow, tool).run_sync("main"))[0].content == data


def test_middleware_see_json_and_changed_arguments_are_validated(provider):
    def move(call, context):
        return (yield attrs.evolve(call, args={"path": "src/" + call.args["path"]}))

    def folder(path: Path):
        return path.parent.name

    provider.script([("folder", {"path": "a.py"})])
    agent_of(provider, move, folder).run_sync("main")
    assert provider.results() == ["src"]


def test_hidden_tools_are_not_offered_and_state_is_not_sent(provider):
    provider.script([("read_output", {"handle": "none"})])
    agent_of(provider, Pipeline(Hide(), TokenBudget()), echo).run_sync("main")
    assert list(provider.tools()) == ["read_output"] and "counters" not in str(provider.requests)


def test_a_run_keeps_state_in_its_last_exchange_which_a_compacted_history_can_keep(provider):
    agent = agent_of(provider, count, echo)
    provider.script(ECHO, ECHO)
    history = agent.run_sync("main").all_messages()
    assert ["agentsensors" in (message.metadata or {}) for message in history] == [False] * 4 + [True] * 2
    provider.script(ECHO)
    agent.run_sync("more", message_history=[ModelRequest.user_text_prompt("main"), history[-1]])
    assert provider.results() == ["3"]


def test_a_streamed_run_keeps_state():
    agent = Agent(TestModel(), tools=[echo], capabilities=[capability(Pipeline(count))])

    async def stream():
        async with agent.run_stream("main") as result:
            await result.get_output()
        return result.all_messages()

    with conversation(Pipeline(count), asyncio.run(stream())) as dispatch:
        assert dispatch.state_of(count).total("calls") == 1


def test_changes_to_an_empty_history_are_not_lost_in_silence():
    with pytest.raises(ValueError, match="empty history"), conversation(Pipeline(count), []) as dispatch:
        dispatch.state_of(count).add("calls")


def test_a_history_that_was_passed_in_is_never_changed(provider):
    history = [ModelRequest.user_text_prompt("main")]
    agent = agent_of(provider, count, echo, raising(ApprovalRequired()))
    for _ in range(2):
        provider.script([*ECHO, ("tool", {})])
        paused = agent.run_sync(message_history=history)
        with conversation(Pipeline(count), paused.all_messages()) as dispatch:
            assert dispatch.state_of(count).total("calls") == 2
    assert not history[0].metadata


def test_a_budget_does_not_cut_the_search_that_reveals_tools(provider):
    names = [f"deploy_{'very_long_service_name_' * 2}{n}" for n in range(10)]
    tools = [Tool(echo, name=name, description="Deploy it.", defer_loading=True) for name in names]
    provider.script([("search_tools", {"queries": ["deploy"]})], [(names[0], {})])
    agent_of(provider, TokenBudget(per_result=100), *tools).run_sync("main")
    assert provider.results()[-1] == "hi"


@pytest.mark.skipif(not hasattr(pydantic_ai.tools, "ToolAnnotations"), reason="this release has none")
def test_a_tool_that_declares_itself_read_only_passes_the_locked_gate(provider, tmp_path):
    read_only = pydantic_ai.tools.ToolAnnotations(read_only=True)
    tools = [Tool(echo, name="recall", annotations=read_only), Tool(echo, name="erase")]
    provider.script([("recall", {}), ("erase", {})])
    agent_of(provider, PlanLockGate(tmp_path), *tools).run_sync("main")
    assert provider.results()[0] == "hi" and "Refused" in provider.results()[1]
