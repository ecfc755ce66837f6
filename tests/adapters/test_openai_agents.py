"""What is particular to the OpenAI Agents SDK."""

import asyncio
import dataclasses
import subprocess

import pydantic
import pytest
from agents import (
    Agent,
    AgentHooks,
    MaxTurnsExceeded,
    RunContextWrapper,
    Runner,
    RunState,
    ToolOutputImage,
    ToolOutputText,
    UserError,
    function_tool,
)

from agentsensors import Pipeline, TokenBudget
from agentsensors.adapters.openai_agents import conversation, wrap_agent
from tests.adapters.hosts import agents_model
from tests.adapters.policies import Hide, count, deny, echo, shout, swallow

ECHO = [("echo", {"text": "hi"})]


def agent_of(provider, policy, *tools, **options):
    return wrap_agent(
        Pipeline(policy), Agent("coder", model=agents_model(provider), tools=list(tools), **options)
    )


def run(agent, given="main", **options):
    return asyncio.run(Runner.run(agent, given, **options))


@pytest.mark.parametrize(("args", "pauses"), [({}, True), ({"text": "hi"}, True), ({"text": "x"}, False)])
def test_approval_is_asked_exactly_when_the_plain_tool_would_ask(provider, args, pauses):
    async def policy(context, args, call_id):
        return args.get("text") == "hi"

    tool = function_tool(echo, needs_approval=policy, strict_mode=False)
    for agent in Agent("plain", model=agents_model(provider), tools=[tool]), agent_of(provider, shout, tool):
        provider.script([("echo", args)])
        assert bool(run(agent).interruptions) == pauses


def test_state_and_the_turn_survive_an_approval_through_json(provider):
    turns = []

    def note(call, context):
        turns.append(call.turn)
        return (yield from count(call, context))

    risky = function_tool(echo, name_override="risky", needs_approval=True)
    agent = agent_of(provider, note, function_tool(echo), risky)
    provider.script([*ECHO, ("risky", {"text": "hi"})])
    paused = run(agent, context={"agentsensors": None})
    state = asyncio.run(RunState.from_json(agent, paused.to_state().to_json()))
    state.approve(state.get_interruptions()[0])
    run(agent, state)
    assert provider.results() == ["1", "2"] and turns[0] == turns[1]


def test_no_field_is_dropped_and_the_original_is_untouched(provider):
    tool = function_tool(echo, needs_approval=True, defer_loading=True)
    before = dict(vars(tool))
    (wrapped,) = agent_of(provider, shout, tool).tools
    assert vars(tool) == before
    assert {name for name in before if vars(wrapped)[name] != before[name]} == {"on_invoke_tool"}


class Answer(pydantic.BaseModel):
    text: str


@pytest.mark.parametrize(
    ("policy", "text"), [(deny, "Error: locked"), (shout, '{"TEXT": "HI"}'), (swallow, '{"text":"hi"}')]
)
def test_a_tool_with_an_output_type_can_be_refused_or_rewritten(provider, policy, text):
    @function_tool(output_type=Answer)
    def typed() -> Answer:
        return Answer(text="hi")

    provider.script([("typed", {})])
    run(agent_of(provider, policy, typed))
    assert provider.results() == [text]


def test_failures_are_flagged_for_the_middleware_and_keep_the_tools_own_wording(provider):
    flags = []

    def watch(call, context):
        flags.append((result := (yield call)).is_error)
        return result

    def fail():
        raise OSError("secret")

    worded = function_tool(fail, name_override="worded", failure_error_function=lambda *_: "Disk trouble.")
    provider.script([("fail", {})], [("worded", {})], [("fail", '{"a":')])
    run(agent_of(provider, watch, function_tool(fail), worded))
    default, own, malformed = provider.results()
    assert flags == [True, True] and "must be a JSON object" in malformed
    assert (default, own) == ("An error occurred while running the tool.", "Error: Disk trouble.")


@pytest.mark.parametrize(
    ("error", "raised"), [(MaxTurnsExceeded("inner"), MaxTurnsExceeded), (OSError(), UserError)]
)
def test_a_tool_without_a_failure_function_still_aborts(provider, error, raised):
    @function_tool(failure_error_function=None)
    def fail():
        raise error

    provider.script([("fail", {})])
    with pytest.raises(raised):
        run(agent_of(provider, swallow if raised is MaxTurnsExceeded else shout, fail))


def test_images_survive_and_a_process_is_read_as_its_output(provider):
    @function_tool
    def chart():
        return [ToolOutputText(text="a chart"), ToolOutputImage(image_url="data:image/png;base64,AAAA")]

    @function_tool
    def shell():
        return subprocess.CompletedProcess([], 0, "OUT")

    provider.script([("shell", {}), ("chart", {})])
    run(agent_of(provider, shout, chart, shell))
    assert provider.results() == ["OUT", "A CHART"]
    assert provider.requests["main"][-1]["input"][-1]["output"][1]["type"] == "input_image"


def test_hidden_and_disabled_tools_are_not_offered_and_added_ones_are_strict(provider):
    off = function_tool(echo, name_override="off", is_enabled=lambda *_: False)
    run(agent_of(provider, Pipeline(Hide(), TokenBudget()), function_tool(echo), off))
    assert {name: spec["strict"] for name, spec in provider.tools().items()} == {"read_output": True}


@dataclasses.dataclass
class Context:
    agentsensors: dict | None = None


@pytest.mark.parametrize(
    ("context", "second"), [(None, ["1", "2"]), ({}, ["1", "2"]), (Context(), ["3", "4"])]
)
def test_state_outlives_a_run_only_in_a_context_that_asks_for_it(provider, context, second):
    agent = agent_of(provider, count, function_tool(echo))
    for _ in range(2):
        provider.script(ECHO, ECHO)
        run(agent, context=context)
    assert provider.results() == second


def test_a_context_that_keeps_no_state_cannot_be_opened():
    with pytest.raises(TypeError, match="key or attribute 'agentsensors'"), conversation(Pipeline(), {}):
        pass


def test_a_sub_agent_shares_the_conversation_of_its_context(provider):
    helper = agent_of(provider, count, function_tool(echo)).clone(name="helper").as_tool("helper", "Help.")
    provider.script(ECHO, [("helper", {"input": "sub"})], ECHO)
    provider.script(ECHO, name="sub")
    run(agent_of(provider, count, function_tool(echo), helper), context=(context := Context()))
    with conversation(Pipeline(count), context) as dispatch:
        assert dispatch.state_of(count).total("calls") == 4
    assert provider.results()[-1] == "4"


def test_the_agents_own_hooks_and_a_tools_context_still_work(provider):
    events = []

    class Hooks(AgentHooks):
        async def on_llm_end(self, *_):
            events.append("reply")

        async def on_tool_end(self, context, agent, tool, result):
            events.append(result)

    @function_tool
    def whoami(wrapper: RunContextWrapper):
        return wrapper.context["user"]

    provider.script([("whoami", {})])
    run(agent_of(provider, shout, whoami, hooks=Hooks()), context={"user": "ada"})
    assert events == ["reply", "ADA", "reply"]


def test_an_agent_that_lost_its_hooks_runs_no_tool(provider):
    provider.script(ECHO)
    with pytest.raises(UserError, match="Call wrap_agent last"):
        run(agent_of(provider, shout, function_tool(echo)).clone(hooks=None))
