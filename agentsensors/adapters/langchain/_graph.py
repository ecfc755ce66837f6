"""Runs a pipeline in the tool-call hook of a graph, and keeps its state in the graph's own."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired

import attrs
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from langgraph.types import Command
from typing_extensions import TypedDict

from agentsensors import Dispatcher, Pipeline, ToolCall, ToolResult
from agentsensors.adapters import _history as history
from agentsensors.adapters._hosting import STATE_KEY, Attached, CallOrder, LiveConversation, Saved
from agentsensors.adapters._wire import cut_off, field
from agentsensors.adapters.langchain._tools import MessageRelay, blocks_of, every_tool, spec_of, text_of
from agentsensors.hosting import merge_state, state_changes

_CHANGES = "changes"


def as_update(changed: Saved) -> dict[str, Any]:
    """The update of a graph's state that merges `changed` into it."""
    return {STATE_KEY: {_CHANGES: changed}}


def _reduce(saved: Saved, update: Saved) -> Saved:
    # A subgraph returns its whole state, and a host may pass one in. Merged, it would count twice.
    if isinstance(update, dict) and _CHANGES in update:
        return merge_state(saved, update[_CHANGES])
    return update


class PipelineState(TypedDict):
    """A base for the state of a graph that has a `tool_node`.

    Attributes:
        agentsensors: What `Dispatcher.state()` gives. Writing such a value replaces it.
    """

    agentsensors: NotRequired[Annotated[dict[str, Any], _reduce]]


@contextmanager
def conversation(
    pipeline: Pipeline, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig
) -> Iterator[Dispatcher]:
    """Open a thread's state between runs, as for `gate.lock(dispatch)`. Changes are saved to the thread.

    Args:
        pipeline: The pipeline that the graph uses.
        graph: An agent or compiled graph that has a checkpointer.
        config: Names the thread.
    """
    dispatch = pipeline.open(state=graph.get_state(config).values.get(STATE_KEY) or None)
    before = dispatch.state()
    yield dispatch
    if (after := dispatch.state()) != before:
        graph.update_state(config, as_update(state_changes(before, after)))


@asynccontextmanager
async def aconversation(
    pipeline: Pipeline, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig
) -> AsyncIterator[Dispatcher]:
    """As `conversation`, for an async checkpointer."""
    dispatch = pipeline.open(state=(await graph.aget_state(config)).values.get(STATE_KEY) or None)
    before = dispatch.state()
    yield dispatch
    if (after := dispatch.state()) != before:
        await graph.aupdate_state(config, as_update(state_changes(before, after)))


def tool_node(pipeline: Pipeline, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
    """A `ToolNode` whose calls go through the pipeline, for a graph whose state extends `PipelineState`.

    Args:
        pipeline: The pipeline. Its own tools are added, so bind `node.tools_by_name.values()` to the model.
        tools: Your tools.
        options: Further arguments of `ToolNode`.
    """
    hook = Hook(pipeline, messages_key=options.get("messages_key", "messages"), checks_history=True)
    return ToolNode(
        every_tool(pipeline, tools), wrap_tool_call=hook.run, awrap_tool_call=hook.arun, **options
    )


@attrs.define
class _Step:
    """What the calls of one reply share during one step of a graph.

    Attributes:
        live: The conversation.
        turn: The turn of each call.
        order: Has the calls after a plan wait for it.
        unanswered: The ids of the calls that are still to come.
        release: Frees the step once they have all come.
        refusal: The answer to every call, if the reply ended early.
    """

    live: LiveConversation
    turn: str | None
    order: CallOrder
    unanswered: set[str | None]
    release: Callable[[], None] = lambda: None
    refusal: ToolResult | None = None


@attrs.frozen
class Hook:
    """Takes each tool call of a graph through the pipeline, and saves the state with its result.

    Attributes:
        pipeline: The pipeline.
        messages_key: Where the graph's state has its messages.
        checks_history: Whether to look for a compaction in those messages. An agent's middleware does not,
            because it can look at the requests themselves.
        make_relay: Makes the translator of one call, from the arguments of `MessageRelay`.
    """

    pipeline: Pipeline
    messages_key: str = "messages"
    checks_history: bool = False
    make_relay: Callable[..., MessageRelay] = MessageRelay
    _steps: Attached[_Step] = attrs.field(factory=Attached, init=False)

    def run(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        step, relay = self._begin(request)
        if step.refusal:
            return self._finish(step, relay, relay.output(step.refusal))
        return self._finish(step, relay, relay.run(lambda args: handler(_with_args(request, args))))

    async def arun(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        step, relay = self._begin(request)
        if step.refusal:
            return self._finish(step, relay, relay.output(step.refusal))
        return self._finish(step, relay, await relay.arun(lambda args: handler(_with_args(request, args))))

    def _begin(self, request: ToolCallRequest) -> tuple[_Step, MessageRelay]:
        step, asked = self._step(request), request.tool_call
        if request.tool is not None and (spec := spec_of(request.tool)).read_only:
            step.live.dispatch.tools_for([spec])  # which is how a conversation learns of a tool
        call = ToolCall(asked["name"], asked["args"], id=asked["id"], turn=step.turn)
        return step, self.make_relay(step.live.dispatch, call, self.messages_key, step.order)

    def _step(self, request: ToolCallRequest) -> _Step:
        saved = field(request.state, STATE_KEY)
        if saved is None:
            raise TypeError(
                f"The graph's state has no {STATE_KEY!r} key, so the pipeline could remember nothing. "
                "Let the state's class extend agentsensors.adapters.langchain.PipelineState."
            )
        messages = field(request.state, self.messages_key) or ()
        position = next(
            (n for n in reversed(range(len(messages))) if isinstance(messages[n], AIMessage)), None
        )
        checkpoint = getattr(request.runtime.execution_info, "checkpoint_id", None)
        if position is None:  # the graph sent the call itself, and no model's reply is behind it
            live = LiveConversation(self.pipeline, saved)
            return _Step(live, checkpoint, CallOrder(live.dispatch, {}), set())
        # A replay or a resumption loads the reply anew, so it never meets an earlier attempt's state.
        reply = messages[position]

        def make() -> _Step:
            live = LiveConversation(self.pipeline, saved)
            calls = {call["id"]: call["name"] for call in reply.tool_calls}
            if self.checks_history:
                history.notice_compaction(live.dispatch, shown_results(messages[: position + 1]))
            if isinstance(messages[position - 1], HumanMessage):
                history.notice_prompt(live.dispatch)
            history.watch_from(live.dispatch, list(calls))
            release = partial(self._steps.discard, id(reply), checkpoint)
            order, refusal = CallOrder(live.dispatch, calls), cut_off(reply.response_metadata)
            return _Step(live, f"{position}:{reply.id}", order, set(calls), release, refusal)

        return self._steps.get(reply, make, checkpoint)

    def _finish(self, step: _Step, relay: MessageRelay, output: Any) -> Any:
        step.unanswered.discard(relay.call.id)
        if not step.unanswered:
            step.release()
        update = as_update(step.live.hand_over())
        if isinstance(output, ToolMessage):
            return Command(update={self.messages_key: [output], **update})
        if isinstance(output, Command) and output.graph is None and isinstance(output.update, dict):
            # A sub-agent's whole state may be in the update, and would replace this conversation's.
            return replace(output, update=output.update | update)
        if not isinstance(output, list):
            output = [output]
        return [*output, Command(update=update)]


def _with_args(request: ToolCallRequest, args: Mapping[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": dict(args)})


def shown_results(messages: Sequence[Any]) -> list[history.ShownResult]:
    """The tool results that a model is shown by these messages."""
    shown = []
    for message in messages:
        if isinstance(message, ToolMessage):
            shown.append(history.ShownResult(message.tool_call_id, len(text_of(message))))
        elif isinstance(message, AIMessage) and any(map(history.is_summary, blocks_of(message))):
            shown.clear()
    return shown
