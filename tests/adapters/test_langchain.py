"""What is particular to LangChain and LangGraph."""

import asyncio
import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool, Tool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import agentsensors
from agentsensors import Offload, Pipeline, StateError, TokenBudget, ToolResult
from agentsensors.adapters._hosting import LiveConversation
from agentsensors.adapters.langchain import aconversation, conversation, middleware, tool_node, wrap_tools
from tests.adapters.hosts import GraphState, build_graph, chat_model, thread, user
from tests.adapters.policies import Hide, count, deny, echo, shout, swallow, withhold

ASK = {"messages": [user("main")]}
IMAGE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}


def agent_of(provider, pipeline, *tools, **options):
    layers = [middleware(pipeline)]
    return create_agent(
        chat_model(provider), tools, middleware=layers, checkpointer=InMemorySaver(), **options
    )


def answers(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def one_step(node, state=GraphState):
    return StateGraph(state).add_node("tools", node).add_edge(START, "tools").compile()


def asking(name, **args):
    return {"messages": [AIMessage("", id="reply", tool_calls=[{"name": name, "args": args, "id": "c"}])]}


@pytest.fixture(params=["tool_node", "wrap_tools"])
def node_of(request):
    if request.param == "tool_node":
        return tool_node
    return lambda pipeline, tools: ToolNode(wrap_tools(pipeline, tools)[0])


@tool(response_format="content_and_artifact")
def chart():
    """Draw."""
    return [{"type": "text", "text": "a chart"}, IMAGE], {"rows": 3}


@pytest.mark.parametrize(
    ("policy", "content", "artifact"),
    [
        (swallow, [{"type": "text", "text": "a chart"}, IMAGE], {"rows": 3}),
        (shout, [{"type": "text", "text": "A CHART"}, IMAGE], {"rows": 3}),
        (withhold, "withheld", {"rows": 3}),
        (deny, "Error: locked", None),
    ],
)
def test_artifacts_and_images_survive(node_of, policy, content, artifact):
    (message,) = answers(one_step(node_of(Pipeline(policy), [chart])).invoke(asking("chart")))
    assert (message.content, message.artifact) == (content, artifact)


def test_injected_arguments_reach_the_tool_and_not_the_middleware(node_of):
    seen = []

    def watch(call, context):
        seen.append(call.args)
        return (yield call)

    @tool
    def peek(text: str, runtime: ToolRuntime, messages: Annotated[list, InjectedState("messages")]):
        """Look."""
        return f"{text} {runtime.tool_call_id} {len(messages)}"

    node = node_of(Pipeline(watch), [peek])
    assert answers(one_step(node).invoke(asking("peek", text="hi")))[0].content == "hi c 1"
    assert seen == [{"text": "hi"}]
    assert convert_to_openai_tool(node.tools_by_name["peek"]) == convert_to_openai_tool(peek)


@pytest.mark.parametrize("shape", ["command", "dict message", "list"])
def test_a_command_is_filtered_and_keeps_its_update(provider, shape):
    class State(AgentState):
        note: str

    @tool
    def remember(runtime: ToolRuntime):
        """Remember."""
        message = ToolMessage("kept", tool_call_id=runtime.tool_call_id)
        if shape == "list":
            return [Command(update={"note": "x"}), message]
        plain = {"role": "tool", "content": "kept", "tool_call_id": runtime.tool_call_id}
        return Command(update={"note": "x", "messages": [message if shape == "command" else plain]})

    provider.script([("remember", {})], [("remember", {})])
    pipeline = Pipeline(shout)
    state = agent_of(provider, pipeline, remember, state_schema=State).invoke(ASK, thread())
    assert provider.results() == ["KEPT", "KEPT"] and state["note"] == "x"
    assert pipeline.bind([], state=state["agentsensors"]).ledger().total.calls == 2


def ask_a_person() -> str:
    """Ask."""
    return interrupt("May I?")


def ask_in_slow_work(call, context):
    return ToolResult((yield Offload(ask_a_person)))


def ask_in_place(call, context):
    return ToolResult(ask_a_person())
    yield


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("asker", [Pipeline(), ask_in_slow_work, ask_in_place])
def test_an_interrupt_pauses_the_run_past_a_middleware_that_catches_everything(provider, asker, is_async):
    agent = agent_of(provider, Pipeline(swallow, asker), ask_a_person)
    invoke = (lambda *args: asyncio.run(agent.ainvoke(*args))) if is_async else agent.invoke
    provider.script([("ask_a_person", {})])
    assert invoke(ASK, thread())["__interrupt__"][0].value == "May I?"
    invoke(Command(resume="yes"), thread())
    assert provider.results() == ["yes"]


@pytest.mark.parametrize("plain_node", [False, True])
def test_a_sibling_of_an_interrupted_call_counts_once_and_shares_its_turn(provider, plain_node):
    turns = set()

    def note(call, context):
        turns.add(call.turn)
        context.state.set(call.name, True)
        return (yield call)

    pipeline, tools = Pipeline(note), [echo, ask_a_person]
    graph = agent_of(provider, pipeline, *tools)
    if plain_node:  # which throws the sibling's first result away and runs it again
        graph = build_graph(provider, tool_node(pipeline, tools), GraphState)
    provider.script([("echo", {}), ("ask_a_person", {})])
    graph.invoke(ASK, thread())
    graph.invoke(Command(resume="yes"), thread())
    with conversation(pipeline, graph, thread()) as dispatch:
        assert dispatch.ledger().total.calls == 2 and len(turns) == 1
        assert dispatch.state_of(note).keys() == ["ask_a_person", "echo"]


def test_a_replay_starts_from_the_state_of_its_checkpoint(provider):
    agent = agent_of(provider, Pipeline(count), echo)
    provider.script([("echo", {})], [("echo", {})])
    agent.invoke(ASK, thread())
    *_, first = (state for state in agent.get_state_history(thread()) if state.next == ("tools",))
    assert [message.content for message in answers(agent.invoke(None, first.config))] == ["1"]


def test_runs_that_share_one_reply_object_stay_apart_and_leave_nothing_behind():
    graph, asked = one_step(tool_node(Pipeline(count), [echo])), asking("echo")
    asked["messages"][0].tool_calls.append({"name": "echo", "args": {}, "id": "d", "type": "tool_call"})
    with ThreadPoolExecutor(4) as pool:
        for state in pool.map(graph.invoke, [asked] * 20):
            assert sorted(message.content for message in answers(state)) == ["1", "2"]
    gc.collect()
    assert not any(type(one) is LiveConversation for one in gc.get_objects())


def test_state_that_is_passed_back_in_or_out_of_a_subgraph_does_not_count_twice(provider):
    agent = create_agent(chat_model(provider), [echo], middleware=[middleware(Pipeline(count))])
    parent = StateGraph(GraphState).add_node("agent", agent).add_edge(START, "agent").compile(InMemorySaver())
    state = {"messages": []}
    for _ in range(3):
        provider.script([("echo", {})])
        state = parent.invoke({**state, **ASK}, thread())
    assert provider.results() == ["1", "2", "3"]


def test_the_host_changes_state_through_an_async_checkpointer(provider):
    pipeline = Pipeline(count)
    agent = agent_of(provider, pipeline, echo)

    async def main():
        async with aconversation(pipeline, agent, thread()) as dispatch:
            dispatch.state_of(count).add("calls", 10)
        await agent.ainvoke(ASK, thread())

    provider.script([("echo", {})])
    asyncio.run(main())
    assert provider.results() == ["11"]


def test_the_host_may_change_state_while_a_call_is_paused(provider):
    pipeline = Pipeline(count)
    agent = agent_of(provider, pipeline, echo, ask_a_person)
    provider.script([("echo", {})], [("ask_a_person", {})])
    agent.invoke(ASK, thread())
    with conversation(pipeline, agent, thread()) as dispatch:
        dispatch.state_of(count).add("calls", 10)
    agent.invoke(Command(resume="yes"), thread())
    assert provider.results() == ["1", "12"]


def test_a_hidden_tool_is_not_offered_and_still_goes_through_the_pipeline(provider):
    provider.script([("echo", {})])
    agent_of(provider, Pipeline(Hide(), TokenBudget()), echo).invoke(ASK, thread())
    assert list(provider.tools()) == ["read_output"] and provider.results() == ["Error: locked"]


def test_the_pipelines_own_tools_survive_strict_mode(tmp_path):
    for own in middleware(Pipeline(agentsensors.PlanLockGate(tmp_path), TokenBudget())).tools:
        assert convert_to_openai_tool(own, strict=True)["function"]["parameters"] == own.args_schema


def test_unknown_tools_and_bad_arguments_are_errors_and_exceptions_still_abort(provider):
    def fail():
        """Fail."""
        raise ToolException("broken")

    def results_of(agent):
        provider.script([("nope", {}), ("echo", {"text": []}), ("echo", '{"text":')], [("fail", {})])
        with pytest.raises(ToolException):
            agent.invoke(ASK, thread())
        return provider.results()

    # Whether arguments that are not JSON get an answer depends on LangChain's version.
    bare = results_of(create_agent(chat_model(provider), [echo, fail]))
    ours = results_of(agent_of(provider, Pipeline(shout), echo, fail))
    assert len(ours) == len(bare) and sum(text.startswith("ERROR") for text in ours) == 2


def test_refusing_a_return_direct_tool_ends_the_run_with_the_refusal(provider):
    provider.script([("echo", {})])
    state = agent_of(provider, Pipeline(deny), tool(return_direct=True)(echo)).invoke(ASK, thread())
    assert (state["messages"][-1].content, state["messages"][-1].status) == ("Error: locked", "error")


def test_a_graph_without_room_for_state_or_with_newer_state_runs_no_tool():
    node = tool_node(Pipeline(), [echo])
    with pytest.raises(TypeError, match="PipelineState"):
        one_step(node, MessagesState).invoke(asking("echo"))
    with pytest.raises(StateError, match="Upgrade"):
        one_step(node).invoke({**asking("echo"), "agentsensors": {"format": 99}})


def test_wrapped_tools_take_plain_input_resume_and_serve_one_thread():
    (wrapped,), dispatch = wrap_tools(Pipeline(count), [echo])
    assert [wrapped.invoke({"text": "a"}, thread("one")), wrapped.run("b")] == ["1", "2"]
    assert wrap_tools(Pipeline(count), [echo], state=dispatch.state())[0][0].invoke({}) == "3"
    with pytest.raises(RuntimeError, match="state of thread 'one'"):
        wrapped.invoke({}, thread("two"))


def test_a_conversation_moves_between_processes(provider, tmp_path):
    def run_in_a_new_process():
        command = [sys.executable, Path(__file__).with_name("worker.py"), provider.url]
        subprocess.run(command, cwd=tmp_path, check=True)

    plan = {"module_plan": [{"path": "new.py", "change": "create it"}]}
    provider.script([("run_tests", {}), ("submit_impact_plan", plan)])
    run_in_a_new_process()
    handle = re.search(r"read_output\W+([0-9a-f]{10})", provider.results()[0])[1]
    provider.script(
        [("write_file", {"path": "new.py"}), ("read_output", {"handle": handle, "search": "line 2500"})]
    )
    run_in_a_new_process()
    assert (tmp_path / "new.py").exists() and "2501: line 2500" in provider.results()[3]


def test_tools_with_one_string_or_a_json_schema_can_be_wrapped():
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    plain = [Tool("one", echo, "Echo."), StructuredTool(name="two", args_schema=schema, func=echo)]
    for wrapped in wrap_tools(Pipeline(shout), plain)[0]:
        spec = convert_to_openai_tool(wrapped)["function"]
        (argument,) = spec["parameters"]["properties"]
        assert (spec["name"], spec.get("description", "")) == (wrapped.name, wrapped.description)
        assert wrapped.invoke({argument: "hi"}) == "HI"


def test_a_person_approves_a_plan_through_an_interrupt(provider, tmp_path):
    gate = agentsensors.PlanLockGate(tmp_path, approve=interrupt)
    agent = agent_of(provider, Pipeline(gate), tool("write_file")(echo))
    plan = {"module_plan": [{"path": "new.py", "change": "create it"}]}
    provider.script([("submit_impact_plan", plan)])
    assert agent.invoke(ASK, thread())["__interrupt__"][0].value == {"new.py": "create it"}
    agent.invoke(Command(resume=True), thread())
    with conversation(Pipeline(gate), agent, thread()) as dispatch:
        assert gate.plan(dispatch) == {"new.py": "create it"}


def test_an_agent_refuses_two_pipelines_which_would_share_one_state(provider):
    with pytest.raises(AssertionError, match="duplicate"):
        create_agent(chat_model(provider), [echo], middleware=[middleware(Pipeline()) for _ in range(2)])


@pytest.mark.parametrize(
    "metadata", [{"readOnlyHint": True}, {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}]
)
def test_a_tool_that_declares_itself_read_only_passes_the_locked_gate(node_of, tmp_path, metadata):
    tools = [StructuredTool.from_function(echo, name="recall", metadata=metadata), tool("erase")(echo)]
    graph = one_step(node_of(Pipeline(agentsensors.PlanLockGate(tmp_path)), tools))
    statuses = [answers(graph.invoke(asking(name)))[0].status for name in ("recall", "erase")]
    assert statuses == ["success", "error"]
