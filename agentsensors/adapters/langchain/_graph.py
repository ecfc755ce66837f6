"""Runs a pipeline in the tool-call hook of a graph, and keeps its state in the graph's own."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple, NotRequired

import attrs
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from langgraph.types import Command
from typing_extensions import TypedDict

from agentsensors import Dispatcher, Pipeline, ToolCall
from agentsensors.adapters import _history as history
from agentsensors.adapters._hosting import STATE_KEY, Attached, Batch, LiveConversation
from agentsensors.adapters._wire import Function, Json, cut_off, field, joined_text
from agentsensors.adapters.langchain._tools import MessageRelay, Tools, blocks_of, every_tool, spec_of
from agentsensors.hosting import merge_state

Graph = Pregel[Any, Any, Any, Any]

_CHANGES = "changes"


def as_update(live: LiveConversation) -> Json:
    """The update of a graph's state that saves the conversation's changes. Empty if there are none."""
    changes = live.hand_over()
    return {STATE_KEY: {_CHANGES: changes}} if changes["parts"] else {}


def _reduce(saved: Json, update: Json) -> Json:
    # A subgraph returns its whole state, and a host may pass one in. Merged, it would count twice.
    if isinstance(update, dict) and _CHANGES in update:
        return merge_state(saved, update[_CHANGES])
    return update


class PipelineState(TypedDict):
    """A base for the state of a graph that has a `tool_node`.

    Attributes:
        agentsensors: What `Dispatcher.state()` gives. Writing such a value replaces it.
    """

    agentsensors: NotRequired[Annotated[Json, _reduce]]


@contextmanager
def conversation(pipeline: Pipeline, graph: Graph, config: RunnableConfig) -> Iterator[Dispatcher]:
    """Open a thread's state between runs, as for `gate.lock(dispatch)`. Changes are saved to the thread.

    Args:
        pipeline: The pipeline that the graph uses.
        graph: An agent or compiled graph that has a checkpointer.
        config: Names the thread.
    """
    live = LiveConversation(pipeline, graph.get_state(config).values.get(STATE_KEY))
    yield live.dispatch
    if update := as_update(live):
        graph.update_state(config, update)


@asynccontextmanager
async def aconversation(
    pipeline: Pipeline, graph: Graph, config: RunnableConfig
) -> AsyncIterator[Dispatcher]:
    """As `conversation`, for an async checkpointer."""
    live = LiveConversation(pipeline, (await graph.aget_state(config)).values.get(STATE_KEY))
    yield live.dispatch
    if update := as_update(live):
        await graph.aupdate_state(config, update)


def tool_node(pipeline: Pipeline, tools: Tools, **options: Any) -> ToolNode:
    """A `ToolNode` whose calls go through the pipeline, for a graph whose state extends `PipelineState`.

    Args:
        pipeline: The pipeline. Its own tools are added, so bind `node.tools_by_name.values()` to the model.
        tools: Your tools.
        options: Further arguments of `ToolNode`.
    """
    hook = Hook(pipeline, messages_key=options.get("messages_key", "messages"), checks_history=True)
    tools = every_tool(pipeline, tools)
    return ToolNode(
        tools, wrap_tool_call=hook.wrap_tool_call, awrap_tool_call=hook.awrap_tool_call, **options
    )


class _Step(NamedTuple):
    """What the calls of one reply share during one step of a graph. `release` frees it."""

    live: LiveConversation
    turn: str | None
    batch: Batch
    release: Function


@attrs.define(slots=False, eq=False)
class Hook:
    """Takes each tool call of a graph through the pipeline, and saves the state with its result.

    Attributes:
        pipeline: The pipeline.
        make_relay: Makes the translator of one call, from the arguments of `MessageRelay`.
        messages_key: Where the graph's state has its messages.
        checks_history: Whether to look for a compaction in those messages. An agent's middleware does not,
            because it can look at the requests themselves.
    """

    pipeline: Pipeline
    make_relay: Function = MessageRelay
    messages_key: str = "messages"
    checks_history: bool = False
    _steps: Attached[_Step] = attrs.Factory(Attached)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Function) -> Any:
        step, relay = self._begin(request)
        return self._finish(step, relay.run(partial(_invoke, handler, request)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Function) -> Any:
        step, relay = self._begin(request)
        return self._finish(step, await relay.arun(partial(_invoke, handler, request)))

    def _begin(self, request: ToolCallRequest) -> tuple[_Step, MessageRelay]:
        step = self._step(request)
        asked = request.tool_call
        dispatch = step.live.dispatch
        if request.tool is not None and (spec := spec_of(request.tool)).read_only:
            dispatch.tools_for([spec])  # which is how a conversation learns of a tool
        call = ToolCall(asked["name"], asked["args"], id=asked["id"], turn=step.turn)
        return step, self.make_relay(dispatch, call, step.batch, messages_key=self.messages_key)

    def _step(self, request: ToolCallRequest) -> _Step:
        saved = field(request.state, STATE_KEY)
        if saved is None:
            raise TypeError(
                f"The graph's state has no {STATE_KEY!r} key, so the pipeline could remember nothing. "
                "Let the state's class extend agentsensors.adapters.langchain.PipelineState."
            )
        messages = list(field(request.state, self.messages_key) or ())
        while messages and not isinstance(messages[-1], AIMessage):
            messages.pop()
        checkpoint = field(request.runtime.execution_info, "checkpoint_id")
        # A replay or a resumption loads the reply anew, so it never meets an earlier attempt's state.
        # Without a reply, the graph sent the call itself, and its step is the turn.
        reply = messages.pop() if messages else AIMessage("", id=checkpoint)

        def make() -> _Step:
            live = LiveConversation(self.pipeline, saved)
            calls = {call["id"]: call["name"] for call in reply.tool_calls}
            if self.checks_history:
                history.notice_compaction(live.dispatch, shown_results([*messages, reply]))
            if messages and isinstance(messages[-1], HumanMessage):
                history.notice_prompt(live.dispatch, messages[-1].content)
            history.watch_from(live.dispatch, list(calls))
            batch = Batch(calls, cut_off(reply.response_metadata))
            release = partial(self._steps.discard, id(reply), checkpoint)
            return _Step(live, f"{len(messages)}:{reply.id}", batch, release)

        return self._steps.get(reply, make, checkpoint)

    def _finish(self, step: _Step, output: Any) -> Any:
        if all(map(step.batch.is_done.get, step.batch.calls)):
            step.release()
        update = {STATE_KEY: {_CHANGES: step.live.hand_over()}}
        if isinstance(output, ToolMessage):
            return Command(update={self.messages_key: [output], **update})
        if isinstance(output, Command) and output.graph is None and isinstance(output.update, dict):
            # A sub-agent's whole state may be in the update, and would replace this conversation's.
            return replace(output, update=output.update | update)
        if not isinstance(output, list):
            output = [output]
        return [*output, Command(update=update)]


def _invoke(handler: Function, request: ToolCallRequest, args: Json) -> Any:
    return handler(request.override(tool_call={**request.tool_call, "args": dict(args)}))


def shown_results(messages: Iterable[Any]) -> Iterator[history.Shown]:
    """The tool results and summaries among these messages."""
    for message in messages:
        if isinstance(message, ToolMessage):
            yield message.tool_call_id, len(joined_text(blocks_of(message)))
        elif isinstance(message, AIMessage) and any(map(history.is_summary, blocks_of(message))):
            yield None
