"""LangChain's tools: what one returns, those that stand for a pipeline's own, and wrapped ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import attrs
from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools import tool as make_tool
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from agentsensors import Dispatcher, Pipeline, ToolCall, ToolResult, ToolSpec
from agentsensors.adapters._hosting import CallOrder, Relay, descriptions, own_tools, unanswered
from agentsensors.adapters._wire import field, unflagged_text

Invoke = Callable[[Mapping[str, Any]], Any]

# Asked without a call id, a tool returns bare content and drops its status.
_NO_ID = "agentsensors"


class MessageRelay:
    """Relays one call, and puts the pipeline's answer where the tool's own message was.

    A tool returns a `ToolMessage`, a `Command`, or a list of both.
    """

    def __init__(self, dispatch: Dispatcher, call: ToolCall, messages_key: str, order: CallOrder) -> None:
        self.call = call
        self.messages_key = messages_key
        self.relay = Relay(dispatch, call, self.read, (GraphBubbleUp,), order)

    def run(self, invoke: Invoke) -> Any:
        """What to give LangChain for the call. `invoke` runs the tool with the arguments that reach it."""
        return self.output(self.relay.run(invoke))

    async def arun(self, invoke: Invoke) -> Any:
        return self.output(await self.relay.arun(invoke))

    def read(self, native: Any) -> ToolResult:
        """The result for what the tool returned."""
        found: list[ToolMessage] = []
        self._map(native, found.append)
        is_error = any(message.status == "error" for message in found)
        return ToolResult("\n".join(map(text_of, found)), is_error=is_error, value=native)

    def output(self, result: ToolResult) -> Any:
        """What to give LangChain for `result`."""
        text, status = unflagged_text(result), "error" if result.is_error else "success"
        if self.relay.seen is None:
            return ToolMessage(text, tool_call_id=self.call.id, name=self.call.name, status=status)
        if self.relay.is_untouched(result, text):
            return self.relay.native

        def rewrite(message: ToolMessage) -> ToolMessage:
            media = [one for one in blocks_of(message) if _text(one) is None and result.value is not None]
            if media and text:
                media.insert(0, {"type": "text", "text": text})
            return message.model_copy(update={"content": media or text, "status": status})

        return self._map(self.relay.native, rewrite)

    def _map(self, native: Any, change: Any) -> Any:
        """A copy of `native` in which `change` has replaced the message that answers this call."""
        if isinstance(native, ToolMessage) and native.tool_call_id == self.call.id:
            return change(native)
        if isinstance(native, list):
            return [self._map(one, change) for one in native]
        if isinstance(native, dict) and "tool_call_id" in native:
            return self._map(convert_to_messages([native])[0], change)
        if isinstance(native, Command) and isinstance(native.update, dict):
            messages = {k: self._map(v, change) for k, v in native.update.items() if k == self.messages_key}
            return replace(native, update=native.update | messages)
        return native


def text_of(message: ToolMessage) -> str:
    """A message's text, without its images and files."""
    return "\n".join(text for text in map(_text, blocks_of(message)) if text is not None)


def blocks_of(message: BaseMessage) -> list[Any]:
    return [message.content] if isinstance(message.content, str) else list(message.content)


def _text(block: Any) -> str | None:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
    return None


def wrap_tools(
    pipeline: Pipeline,
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    state: Mapping[str, Any] | None = None,
) -> tuple[list[BaseTool], Dispatcher]:
    """Start one conversation over LangChain tools, for a loop of your own.

    Calls share a turn when their config has the same `configurable["turn"]`, or in one step of a graph.

    Args:
        pipeline: The pipeline.
        tools: Your tools.
        state: What `Dispatcher.state()` returned, to resume that conversation.

    Returns:
        The tools, the pipeline's own included, and a dispatcher for the conversation's state and ledger.
    """
    every = every_tool(pipeline, tools)
    owner = _Owner(pipeline.open(tools=[spec_of(as_tool(tool)) for tool in tools], state=state))
    wrapped: list[BaseTool] = [
        _Wrapped(**{name: getattr(tool, name) for name in BaseTool.model_fields}, inner=tool, owner=owner)
        for tool in every
    ]
    return wrapped, owner.dispatch


def as_tool(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    return tool if isinstance(tool, BaseTool) else make_tool(tool)


def spec_of(tool: BaseTool) -> ToolSpec:
    # langchain.mcp nests an MCP tool's annotations, and langchain-mcp-adapters puts them at the top.
    hints = field(field(field(tool.metadata, "mcp"), "tool"), "annotations") or tool.metadata
    read_only = field(hints, "read_only_hint") is True or field(hints, "readOnlyHint") is True
    return ToolSpec(tool.name, tool.description, read_only=read_only)


def described(tool: BaseTool, description: str) -> BaseTool:
    if description == tool.description:
        return tool
    return tool.model_copy(update={"description": description})


def every_tool(pipeline: Pipeline, tools: Sequence[BaseTool | Callable[..., Any]]) -> list[BaseTool]:
    """`tools` as the middleware describe them, and then the pipeline's own."""
    given = [as_tool(tool) for tool in tools]
    specs = [spec_of(tool) for tool in given]
    texts = descriptions(pipeline.open(), specs)
    return [described(tool, texts.get(tool.name, tool.description)) for tool in given] + [
        StructuredTool(
            name=one.name, description=one.description, args_schema=one.parameters, func=unanswered
        )
        for one in own_tools(pipeline, specs)
    ]


@attrs.define
class _Owner:
    """The one conversation that a set of wrapped tools serves."""

    dispatch: Dispatcher
    _first: dict[str, Any] = attrs.Factory(dict)

    def turn(self, config: RunnableConfig | None) -> Any:
        config = ensure_config(config)
        thread = config["configurable"].get("thread_id")
        if thread is not None and self._first.setdefault("thread", thread) != thread:
            raise RuntimeError(
                f"These tools hold the state of thread {self._first['thread']!r}, not {thread!r}. "
                "Call wrap_tools for each conversation, or use tool_node or middleware."
            )
        return config["configurable"].get("turn", config["metadata"].get("langgraph_step"))


class _Wrapped(BaseTool):
    inner: BaseTool
    owner: Any

    # ToolNode finds the arguments to inject in the input schema and in the annotations of `func`.
    @property
    def func(self) -> Any:
        return getattr(self.inner, "func", None) or getattr(self.inner, "coroutine", None)

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.inner.get_input_schema(config)

    @property
    def tool_call_schema(self) -> Any:
        if isinstance(self.inner, Tool) and self.args_schema is None:  # one string, known by its class alone
            return {"type": "object", "properties": self.args, "required": list(self.args)}
        return self.inner.tool_call_schema

    @property
    def args(self) -> dict[str, Any]:
        return self.inner.args

    def run(self, tool_input: str | dict[str, Any], *more: Any, **options: Any) -> Any:
        exchange, invoke = self._begin(self.inner.run, tool_input, more, options)
        return _output(exchange, exchange.run(invoke))

    async def arun(self, tool_input: str | dict[str, Any], *more: Any, **options: Any) -> Any:
        exchange, invoke = self._begin(self.inner.arun, tool_input, more, options)
        return _output(exchange, await exchange.arun(invoke))

    def _run(self) -> None:
        raise NotImplementedError("`run` goes straight to the inner tool")

    def _begin(
        self,
        run: Callable[..., Any],
        given: str | dict[str, Any],
        more: Sequence[Any],
        options: dict[str, Any],
    ) -> tuple[MessageRelay, Invoke]:
        declared = self.args
        args = given if isinstance(given, dict) else {next(iter(declared), "input"): given}
        # What a graph injects, such as its runtime, is not the model's and is kept from the middleware.
        is_open = isinstance(self.args_schema, dict) or self.args_schema is None
        injected = {name: value for name, value in args.items() if not is_open and name not in declared}
        call = ToolCall(
            self.name,
            {name: value for name, value in args.items() if name not in injected},
            id=options.get("tool_call_id") or _NO_ID,
            turn=self.owner.turn(options.get("config")),
        )

        def invoke(args: Mapping[str, Any]) -> Any:
            tool_input = given if args == call.args else {**args, **injected}
            return run(tool_input, *more, **options | {"tool_call_id": call.id})

        dispatch = self.owner.dispatch
        return MessageRelay(dispatch, call, "messages", CallOrder(dispatch, {})), invoke


def _output(exchange: MessageRelay, output: Any) -> Any:
    if exchange.call.id == _NO_ID and isinstance(output, ToolMessage):
        return output.content
    return output
