"""For the OpenAI Agents SDK."""

import copy
import inspect
import json
from collections.abc import Awaitable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import attrs

from agentsensors._core.calls import ToolCall, ToolResult
from agentsensors._core.protocol import Halt
from agentsensors._core.returns import to_result
from agentsensors._core.state import Saved, merge_state
from agentsensors._pipeline.conversation import Conversation
from agentsensors._pipeline.dispatcher import Dispatcher
from agentsensors._pipeline.pipeline import Pipeline
from agentsensors._tools.specs import ToolSpec
from agentsensors.adapters._hosting import (
    STATE_KEY,
    Attached,
    LiveConversation,
    Relay,
    own_tools,
    shown,
    unanswered,
)
from agentsensors.adapters._install import needs
from agentsensors.adapters._strict import strict_schema
from agentsensors.adapters._wire import field, parse_arguments, unflagged_text

with needs("openai-agents>=0.28", extra="openai-agents"):
    from agents import (
        Agent,
        AgentHooks,
        AgentsException,
        FunctionTool,
        RunContextWrapper,
        ToolGuardrailFunctionOutput,
        ToolOutputFileContent,
        ToolOutputGuardrail,
        ToolOutputGuardrailData,
        ToolOutputImage,
        ToolOutputText,
    )
    from agents.tool import (
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )
    from agents.tool_context import ToolContext
    from agents.util._approvals import evaluate_function_tool_approval

__all__ = ["conversation", "wrap_agent"]

_TURNS = ".replies"


def wrap_agent(pipeline: Pipeline, agent: Agent[Any]) -> Agent[Any]:
    """A clone of `agent` whose function tools go through the pipeline, with the pipeline's own tools added.

    State lasts for one run, unless the run's context has a key or attribute `agentsensors` to keep it in.
    """
    offered = [ToolSpec(one.name, one.description) for one in agent.tools if isinstance(one, FunctionTool)]
    host = _Host(pipeline, offered)
    tools = [*agent.tools, *map(_added_tool, own_tools(pipeline, offered))]
    return agent.clone(
        tools=[_wrap(host, tool) if isinstance(tool, FunctionTool) else tool for tool in tools],
        hooks=_Hooks(host, agent.hooks or AgentHooks()),
    )


@contextmanager
def conversation(pipeline: Pipeline, context: Any) -> Iterator[Dispatcher]:
    """Open the state in a run's context, as for `gate.lock(dispatch)`. Changes are saved to the context.

    Raises:
        TypeError: The context has no key or attribute `agentsensors`.
    """
    if not _keeps_state(context):
        raise TypeError(f"The context keeps no state. Give it a key or attribute {STATE_KEY!r}, set to None.")
    dispatch = pipeline.bind((), state=field(context, STATE_KEY) or None)
    yield dispatch
    _save(context, dispatch.state())


def _keeps_state(context: Any) -> bool:
    # Asked for by name, because a context is often one object that all conversations share.
    return STATE_KEY in context if isinstance(context, MutableMapping) else hasattr(context, STATE_KEY)


def _save(context: Any, state: Saved) -> None:
    if isinstance(context, MutableMapping):
        context[STATE_KEY] = state
    else:
        setattr(context, STATE_KEY, state)


@attrs.define
class _Run:
    """One run's live conversation, and the saved state that it is in step with."""

    own_context: dict[str, Any] = attrs.Factory(dict)
    live: LiveConversation | None = None
    saved: Saved | None = None


@attrs.frozen
class _Host:
    pipeline: Pipeline
    offered: list[ToolSpec]
    rewritten: WeakSet[ToolContext[Any]] = attrs.field(factory=WeakSet, init=False)
    _runs: Attached[_Run] = attrs.field(factory=Attached, init=False)

    @contextmanager
    def open(self, wrapper: RunContextWrapper[Any]) -> Iterator[Conversation]:
        """The run's conversation, which is saved afterwards. The SDK calls every hook on one thread."""
        run = self._runs.get(wrapper.usage, _Run)
        context = wrapper.context if _keeps_state(wrapper.context) else run.own_context
        if run.live is None or field(context, STATE_KEY) is not run.saved:
            run.saved = field(context, STATE_KEY)
            run.live = LiveConversation(self.pipeline, run.saved)
        live = run.live
        try:
            yield live.conversation
        finally:
            before = field(context, STATE_KEY)
            _save(context, after := merge_state(before, live.hand_over()))
            if before is run.saved and live is run.live:
                run.saved = after

    def as_text(self, data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        """A guardrail, because nothing else may answer with text for a tool that has an output type."""
        if data.context in self.rewritten:
            return ToolGuardrailFunctionOutput.reject_content(data.output)
        return ToolGuardrailFunctionOutput.allow()


class _Hooks(AgentHooks[Any]):
    """Starts a turn at each reply, which no tool can see, and passes every event on to the agent's hooks."""

    def __init__(self, host: _Host, hooks: AgentHooks[Any]) -> None:
        self._host = host
        self._on_llm_end = hooks.on_llm_end
        for event in dir(AgentHooks):
            if event.startswith("on_") and event != "on_llm_end":
                setattr(self, event, getattr(hooks, event))

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: Any) -> None:
        with self._host.open(context) as conversation:
            conversation.parts[_TURNS].set(agent.name, conversation.new_turn())
        await self._on_llm_end(context, agent, response)


class _Failure(str):
    """The text that the SDK made of a tool's exception."""


def _added_tool(spec: ToolSpec) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        return unanswered()

    is_strict = strict_schema(spec.parameters) is not None
    return FunctionTool(spec.name, spec.description, spec.parameters, invoke, strict_json_schema=is_strict)


def _wrap(host: _Host, tool: FunctionTool) -> FunctionTool:
    inner = _marking_failures(tool)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        if not isinstance(agent := context.agent, Agent) or not isinstance(agent.hooks, _Hooks):
            raise TypeError("The agent has lost the hooks that wrap_agent gave it. Call wrap_agent last.")
        with host.open(context) as conversation:
            turn = conversation.parts[_TURNS].get(agent.name)
            call = ToolCall(tool.name, parse_arguments(arguments), id=context.tool_call_id, turn=turn)
            relay = Relay(conversation, call, _read, (AgentsException,))

            def run(args: Mapping[str, Any]) -> Awaitable[Any]:
                is_same = args == parse_arguments(arguments)
                return inner.on_invoke_tool(context, arguments if is_same else json.dumps(dict(args)))

            output = _output(relay, await relay.arun(run))
        if isinstance(output, str) and output is not relay.native:
            host.rewritten.add(context)
        return output

    async def is_enabled(wrapper: RunContextWrapper[Any], agent: Any) -> bool:
        enabled = tool.is_enabled(wrapper, agent) if callable(tool.is_enabled) else tool.is_enabled
        if not (await enabled if inspect.isawaitable(enabled) else enabled):
            return False
        with host.open(wrapper) as conversation:
            return tool.name in shown(conversation, host.offered)

    async def needs_approval(wrapper: RunContextWrapper[Any], args: dict[str, Any], call_id: str) -> bool:
        # The SDK pauses a call whose defaults the policy cannot see, but only for a tool that it built.
        decision = await evaluate_function_tool_approval(tool, wrapper, json.dumps(args), call_id)
        return decision.outcome != "invoke"

    wrapped = copy.copy(tool)
    wrapped.on_invoke_tool, wrapped.is_enabled = invoke, is_enabled
    if callable(tool.needs_approval):
        wrapped.needs_approval = needs_approval
    if tool.output_json_schema is not None:
        own = tool.tool_output_guardrails or ()
        wrapped.tool_output_guardrails = [*own, ToolOutputGuardrail(host.as_text)]
    return wrapped


def _marking_failures(tool: FunctionTool) -> FunctionTool:
    """A copy of the tool whose failures can be told from its output."""

    async def mark(context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, Halt):
            return None
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
        return _Failure(text) if isinstance(text, str) else text

    return set_function_tool_failure_error_function(copy.copy(tool), mark)


def _read(native: Any) -> ToolResult:
    if isinstance(native, _Failure):
        return ToolResult(str(native), is_error=True, value=native)
    if parts := _parts(native):
        return ToolResult("\n".join(filter(None, map(_text, parts))), value=native)
    return to_result(native)


def _output(relay: Relay, result: ToolResult) -> Any:
    text = unflagged_text(result)
    if relay.is_untouched(result, text):
        return str(relay.native) if isinstance(relay.native, _Failure) else relay.native
    media = [] if result.value is None else [part for part in _parts(relay.native) if _text(part) is None]
    return [ToolOutputText(text=text), *media] if media else text


def _parts(native: Any) -> list[Any]:
    """The text, image and file parts of an output, if it consists of such."""
    parts = list(native) if isinstance(native, list | tuple) else [native]
    return parts if all(_text(part) is not None or _is_media(part) for part in parts) else []


def _text(part: Any) -> str | None:
    match part:
        case ToolOutputText(text=text) | {"type": "text", "text": str(text)}:
            return text
    return None


def _is_media(part: Any) -> bool:
    if isinstance(part, dict) and part.get("type") in ("image", "file"):
        return bool(part.keys() & {"image_url", "file_id", "file_data", "file_url"})
    return isinstance(part, ToolOutputImage | ToolOutputFileContent)
