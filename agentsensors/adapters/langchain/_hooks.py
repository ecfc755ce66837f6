"""Runs a pipeline in the tool-call hook that `create_agent` and `ToolNode` share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import attrs
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from agentsensors import Dispatcher, Pipeline, ToolCall, ToolResult
from agentsensors.adapters._history import notice_compaction, watch_from
from agentsensors.adapters._hosting import STATE_KEY, Attached, LiveConversation
from agentsensors.adapters._replies import cut_off
from agentsensors.adapters._wire import field
from agentsensors.adapters.langchain._checkpoint import as_update
from agentsensors.adapters.langchain._history import shown_results
from agentsensors.adapters.langchain._messages import MessageRelay
from agentsensors.adapters.langchain._tools import added_tools, as_tool, spec_of


def tool_node(pipeline: Pipeline, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
    """A `ToolNode` whose calls go through the pipeline, for a graph whose state extends `PipelineState`.

    Args:
        pipeline: The pipeline. Its own tools are added, so bind `node.tools_by_name.values()` to the model.
        tools: Your tools.
        options: Further arguments of `ToolNode`.
    """
    given = [as_tool(tool) for tool in tools]
    hook = Hook(pipeline, messages_key=options.get("messages_key", "messages"), checks_history=True)
    every = [*given, *added_tools(pipeline, given)]
    return ToolNode(every, wrap_tool_call=hook.run, awrap_tool_call=hook.arun, **options)


@attrs.define
class _Step:
    """What the calls of one reply share during one step of a graph.

    Attributes:
        live: The conversation.
        turn: The turn of each call.
        unanswered: The ids of the calls that are still to come.
        release: Frees the step once they have all come.
        refusal: The answer to every call, if the reply ended early.
    """

    live: LiveConversation
    turn: str | None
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
    make_relay: Callable[[Dispatcher, ToolCall, str], MessageRelay] = MessageRelay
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
        return step, self.make_relay(step.live.dispatch, call, self.messages_key)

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
            return _Step(LiveConversation(self.pipeline, saved), checkpoint, set())
        # A replay or a resumption loads the reply anew, so it never meets an earlier attempt's state.
        reply = messages[position]

        def make() -> _Step:
            live, ids = LiveConversation(self.pipeline, saved), [call["id"] for call in reply.tool_calls]
            if self.checks_history:
                notice_compaction(live.dispatch, shown_results(messages[: position + 1]))
            watch_from(live.dispatch, next(iter(ids), None))
            release = partial(self._steps.discard, id(reply), checkpoint)
            return _Step(live, f"{position}:{reply.id}", set(ids), release, cut_off(reply.response_metadata))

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
        return [*(output if isinstance(output, list) else [output]), Command(update=update)]


def _with_args(request: ToolCallRequest, args: Mapping[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": dict(args)})
