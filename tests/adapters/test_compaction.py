"""Adapters that can see the history tell the pipeline when results have left it."""

import asyncio
import json
from dataclasses import replace

import agents
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory

from agentsensors import Pipeline, RepeatFilter
from agentsensors.adapters import anthropic, langchain, openai, openai_agents, pydantic_ai
from agentsensors.adapters._history import notice_compaction, watch_from
from agentsensors.adapters.langchain._graph import shown_results
from tests.adapters import hosts
from tests.adapters.policies import Forgetful, echo

ECHO = [("echo", {"text": "hi"})]


def drop_first_exchange(host):
    """Remove the first call and its result, which follow the first user message."""
    if isinstance(host, hosts.CreateAgent):
        messages = host.graph.get_state(hosts.thread()).values["messages"]
        host.graph.update_state(
            hosts.thread(), {"messages": [RemoveMessage(one.id) for one in messages[1:3]]}
        )
    else:
        del host.histories["main"][1:3]


def recap_positions(provider):
    """Where the recap stood in each request that had it."""
    requests = [request.get("messages") or request["input"] for request in provider.requests["main"]]
    return [n for items in requests for n, item in enumerate(items) if "The plan stands." in json.dumps(item)]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("kind", [hosts.CreateAgent, hosts.ToolNode, hosts.AgentsSdk, hosts.PydanticAi])
def test_a_dropped_result_is_noticed_once_and_the_recap_stays_in_its_place(provider, kind, is_async):
    host = kind(provider, Pipeline(memory := Forgetful()), [echo], is_async)
    for _ in range(2):
        provider.script(ECHO, ECHO * 2)
        host.run()
    assert memory.times == 0
    drop_first_exchange(host)
    provider.script(ECHO, ECHO)
    host.run()
    assert memory.times == 1
    if kind is not hosts.ToolNode:  # which never sees a request
        first, *later = recap_positions(provider)
        assert later == [first, first]


def test_langchains_summary_is_noticed(provider):
    summarise = SummarizationMiddleware(
        GenericFakeChatModel(messages=iter(["main"])), trigger=("messages", 7), keep=("messages", 2)
    )
    layers = [langchain.middleware(Pipeline(memory := Forgetful())), summarise]
    provider.name = "main"
    provider.script(*[ECHO] * 4)
    create_agent(hosts.chat_model(provider), [echo], middleware=layers).invoke({"messages": ["main"]})
    assert memory.times == 1 and len(recap_positions(provider)) == 2


def test_a_window_that_slides_at_every_request_is_forgotten_only_once_in_its_length(provider):
    clear = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=0, keep=3)])
    layers = [clear, langchain.middleware(Pipeline(memory := Forgetful()))]
    provider.script(*[ECHO] * 8)
    create_agent(hosts.chat_model(provider), [echo], middleware=layers).invoke({"messages": ["main"]})
    assert memory.times == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_history_processor_is_noticed_before_or_after_the_pipeline(provider, order):
    def clear_the_first_result(messages):
        if len(messages) < 7:
            return messages
        cleared = replace(messages[2], parts=[replace(messages[2].parts[0], content="[cleared]")])
        return [*messages[:2], cleared, *messages[3:]]

    layers = [ProcessHistory(clear_the_first_result), pydantic_ai.capability(Pipeline(memory := Forgetful()))]
    provider.script(*[ECHO] * 5)
    Agent(hosts.pydantic_model(provider), tools=[echo], capabilities=layers[::order]).run_sync("main")
    assert memory.times == 1 and recap_positions(provider)


def agents_agent(provider, memory, *tools):
    agent = agents.Agent(
        "coder", model=hosts.agents_model(provider), tools=[agents.function_tool(echo), *tools]
    )
    return openai_agents.wrap_agent(Pipeline(memory), agent)


def test_a_history_that_the_server_keeps_is_not_taken_for_a_compaction(provider):
    provider.name = "main"
    provider.script(ECHO, ECHO, ECHO)
    agent = agents_agent(provider, memory := Forgetful())
    asyncio.run(agents.Runner.run(agent, "main", auto_previous_response_id=True))
    assert len(provider.requests["main"][-1]["input"]) == 1 and memory.times == 0


def test_repeats_cannot_be_left_out_of_a_history_that_the_server_keeps(provider):
    provider.name = "main"
    provider.script(ECHO)
    with pytest.raises(ValueError, match="RepeatFilter cannot be used"):
        asyncio.run(
            agents.Runner.run(agents_agent(provider, RepeatFilter()), "main", auto_previous_response_id=True)
        )


def test_a_result_that_is_shortened_before_its_first_request_is_noticed(provider):
    def shorten(messages):
        *earlier, last = messages
        return [*earlier, replace(last, parts=[replace(last.parts[0], content="h")])] if earlier else messages

    pipeline = Pipeline(memory := Forgetful(), RepeatFilter())
    provider.script(ECHO)
    layers = [ProcessHistory(shorten), pydantic_ai.capability(pipeline)]
    Agent(hosts.pydantic_model(provider), tools=[echo], capabilities=layers).run_sync("main")
    assert memory.times == 1


def test_a_sub_agent_that_shares_a_context_has_seen_nothing(provider):
    helper = agents_agent(provider, memory := Forgetful()).clone(name="helper").as_tool("helper", "Help.")
    provider.script(ECHO, [("helper", {"input": "sub"})])
    asyncio.run(
        agents.Runner.run(agents_agent(provider, memory, helper), "main", context={"agentsensors": None})
    )
    assert "The plan stands." in json.dumps(provider.requests["sub"][0])


def test_a_providers_own_summary_hides_what_came_before_it():
    summary = AIMessage([{"type": "compaction", "content": "So far, so good."}])
    messages = [ToolMessage("old", tool_call_id="1"), summary, ToolMessage("new", tool_call_id="2")]
    dispatch = Pipeline(memory := Forgetful()).open()
    watch_from(dispatch, ["1"])
    notice_compaction(dispatch, shown_results(messages[:1]))
    assert memory.times == 0
    notice_compaction(dispatch, shown_results(messages))
    assert memory.times == 1


@pytest.mark.parametrize(
    ("later", "times"),
    [("aab", 0), ("aabc", 0), ("xaab", 0), ("ab", 1), ("aa", 1), ("aaB", 1), ("aba", 1), ("", 1)],
)
def test_every_watched_result_must_stay_whole_and_in_order(later, times):
    def results(letters):  # a capital is the same call with another length
        return [(letter.lower(), letter.isupper()) for letter in letters]

    dispatch = Pipeline(memory := Forgetful()).open()
    watch_from(dispatch, ["a"])
    for letters in "aab", later, later:
        notice_compaction(dispatch, results(letters))
    assert memory.times == times


USE = {"type": "tool_use", "id": "1", "name": "echo", "input": {}}
CALL = {"type": "function_call", "call_id": "1", "name": "echo", "arguments": "{}"}


@pytest.mark.parametrize(("adapter", "call"), [(anthropic, USE), (openai, CALL)])
def test_an_own_loop_sends_the_recap_once_with_the_first_answers_after_a_summary(adapter, call):
    dispatch = Pipeline(memory := Forgetful()).bind([echo])
    replies = [[call], [{"type": "compaction", "content": "So far, so good."}], [call], [call]]
    answers = [json.dumps(adapter.answer(dispatch, reply)) for reply in replies]
    assert ["The plan stands." in text for text in answers] == [False, False, True, False]
    assert answers[1] == "[]" and answers[2].index('"hi"') < answers[2].index("The plan stands.")
    assert memory.times == 1


def test_results_that_anthropic_clears_are_forgotten_only_if_they_count_as_shown():
    dispatch, times = Pipeline(memory := Forgetful()).bind([echo]), []
    for cleared in 0, 0, 0, 1, 2, 3, 4, 4:
        edit = {"type": "clear_tool_uses_20250919", "cleared_tool_uses": cleared, "cleared_input_tokens": 9}
        anthropic.answer(dispatch, {"content": [USE], "context_management": {"applied_edits": [edit]}})
        times.append(memory.times)
    assert times == [0, 0, 0, 1, 1, 1, 2, 2]


@pytest.mark.parametrize(("adapter", "call"), [(anthropic, USE), (openai, CALL)])
def test_a_reply_that_is_answered_again_has_lost_its_first_answer(adapter, call):
    dispatch = Pipeline(memory := Forgetful(), RepeatFilter()).bind([echo])
    for _ in range(2):
        adapter.answer(dispatch, [call])
    assert memory.times == 1
