"""Each framework's real loop: `run(name)` goes on with a conversation, and `open(name)` gives its state."""

import asyncio
import json
from collections import defaultdict
from contextlib import nullcontext
from functools import partial

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentsensors.adapters import anthropic as anthropic_adapter
from agentsensors.adapters import langchain as langchain_adapter
from agentsensors.adapters import openai as openai_adapter
from agentsensors.adapters import openai_agents as agents_adapter
from agentsensors.adapters import pydantic_ai as pydantic_adapter


def options(provider):
    return {"base_url": provider.url, "api_key": "unused", "max_retries": 0}


def user(name):
    return {"role": "user", "content": name}


def thread(name="main"):
    return {"configurable": {"thread_id": name}}


def chat_model(provider):
    return ChatOpenAI(model="scripted", **options(provider))


def agents_model(provider):
    return agents.OpenAIResponsesModel("scripted", openai.AsyncOpenAI(**options(provider)))


def pydantic_model(provider):
    client = openai.AsyncOpenAI(**options(provider))
    return OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client))


def build_graph(provider, node, state):
    model = chat_model(provider).bind_tools(list(node.tools_by_name.values()))
    graph = StateGraph(state)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", node)
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(checkpointer=InMemorySaver())


class GraphState(MessagesState, langchain_adapter.PipelineState):
    pass


class Host:
    def __init__(self, provider, pipeline, tools, is_async):
        self.provider, self.pipeline, self.tools, self.is_async = provider, pipeline, tools, is_async
        self.histories = defaultdict(list)
        self.build()


class OwnLoop(Host):
    adapter = openai_adapter

    def build(self):
        self.dispatchers = defaultdict(lambda: self.pipeline.bind(self.tools))
        self.client = openai.OpenAI(**options(self.provider))

    def open(self, name="main"):
        return nullcontext(self.dispatchers[name])

    def run(self, name="main"):
        dispatch, history = self.dispatchers[name], self.histories[name]
        answers = [user(name)]
        while answers:
            history += answers
            reply = self.ask(dispatch, history)
            if self.is_async:
                answers = asyncio.run(self.adapter.aanswer(dispatch, reply))
            else:
                answers = self.adapter.answer(dispatch, reply)


class Chat(OwnLoop):
    def ask(self, dispatch, history):
        tools = openai_adapter.chat_tools(dispatch)
        reply = self.client.chat.completions.create(model="scripted", messages=history, tools=tools)
        history.append(reply.choices[0].message)
        return reply


class Responses(OwnLoop):
    def ask(self, dispatch, history):
        tools = openai_adapter.responses_tools(dispatch)
        reply = self.client.responses.create(model="scripted", input=history, tools=tools)
        history += reply.output
        return reply


class Messages(OwnLoop):
    adapter = anthropic_adapter

    def build(self):
        super().build()
        self.client = anthropic.Anthropic(**options(self.provider))

    def ask(self, dispatch, history):
        tools = anthropic_adapter.tools(dispatch)
        reply = self.client.messages.create(model="scripted", max_tokens=9, messages=history, tools=tools)
        history.append({"role": "assistant", "content": reply.content})
        return reply


class CreateAgent(Host):
    def build(self):
        middleware = [langchain_adapter.middleware(self.pipeline)]
        model = chat_model(self.provider)
        self.graph = create_agent(model, self.tools, middleware=middleware, checkpointer=InMemorySaver())

    def open(self, name="main"):
        return langchain_adapter.conversation(self.pipeline, self.graph, thread(name))

    def run(self, name="main"):
        arguments = {"messages": [user(name)]}, thread(name)
        return asyncio.run(self.graph.ainvoke(*arguments)) if self.is_async else self.graph.invoke(*arguments)


class ToolNode(CreateAgent):
    def build(self):
        node = langchain_adapter.tool_node(self.pipeline, self.tools)
        self.graph = build_graph(self.provider, node, GraphState)


class WrappedTools(Host):
    def build(self):
        self.wrapped = defaultdict(lambda: langchain_adapter.wrap_tools(self.pipeline, self.tools))

    def open(self, name="main"):
        return nullcontext(self.wrapped[name][1])

    def run(self, name="main"):
        tools, history = {tool.name: tool for tool in self.wrapped[name][0]}, self.histories[name]
        model = chat_model(self.provider).bind_tools(list(tools.values()))
        answers = [user(name)]
        while answers:
            history += answers
            history.append(reply := model.invoke(history))
            config = {"configurable": {"turn": len(history)}}
            answers = [self.invoke(tools[call["name"]], call, config) for call in reply.tool_calls]

    def invoke(self, tool, *arguments):
        return asyncio.run(tool.ainvoke(*arguments)) if self.is_async else tool.invoke(*arguments)


class AgentsSdk(Host):
    def build(self):
        tools = [agents.function_tool(tool) for tool in self.tools]
        agent = agents.Agent("coder", model=agents_model(self.provider), tools=tools)
        self.agent = agents_adapter.wrap_agent(self.pipeline, agent)
        self.contexts = defaultdict(lambda: {"agentsensors": None})

    def open(self, name="main"):
        return agents_adapter.conversation(self.pipeline, self.contexts[name])

    def run(self, name="main"):
        context = self.contexts[name] = json.loads(json.dumps(self.contexts[name]))
        run = agents.Runner.run_sync
        if self.is_async:
            run = partial(agents_adapter.run, self.pipeline)
        result = run(self.agent, [*self.histories[name], user(name)], context=context, max_turns=20)
        self.histories[name] = (asyncio.run(result) if self.is_async else result).to_input_list()


class PydanticAi(Host):
    def build(self):
        capabilities = [pydantic_adapter.capability(self.pipeline)]
        model = pydantic_model(self.provider)
        self.agent = pydantic_ai.Agent(model, tools=self.tools, capabilities=capabilities)

    def open(self, name="main"):
        return pydantic_adapter.conversation(self.pipeline, self.histories[name])

    def run(self, name="main"):
        history = ModelMessagesTypeAdapter.validate_json(
            ModelMessagesTypeAdapter.dump_json(self.histories[name])
        )
        result = (self.agent.run if self.is_async else self.agent.run_sync)(name, message_history=history)
        self.histories[name] = (asyncio.run(result) if self.is_async else result).all_messages()


HOSTS = [Chat, Responses, Messages, CreateAgent, ToolNode, WrappedTools, AgentsSdk, PydanticAi]
