"""LangChain's tools: what one returns, those that stand for a pipeline's own, and wrapped ones."""

from collections.abc import Sequence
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
from agentsensors.adapters._hosting import Batch, Relay, descriptions, own_tools, unanswered
from agentsensors.adapters._wire import Arguments, Function, Json, field, is_text, joined_text, unflagged_text

Tools = Sequence[BaseTool | Function]

# Asked without a call id, a tool returns bare content and drops its status.
_NO_ID = "agentsensors"


@attrs.define
class MessageRelay(Relay):
    """Puts the pipeline's answer where the tool's own message was: alone, in a `Command`, or in a list."""

    messages_key: str = "messages"
    pauses = (GraphBubbleUp,)

    def read(self, native: Any) -> ToolResult:
        found: list[ToolMessage] = []
        self._map(native, found.append)
        is_error = any(message.status == "error" for message in found)
        return ToolResult(
            "\n".join(joined_text(blocks_of(one)) for one in found), is_error=is_error, value=native
        )

    def output(self, result: ToolResult) -> Any:
        text = unflagged_text(result)
        status = "error" if result.is_error else "success"
        if self.seen is None:
            return ToolMessage(text, tool_call_id=self.call.id, name=self.call.name, status=status)
        if self.is_untouched(result, text):
            return self.native

        def rewrite(message: ToolMessage) -> ToolMessage:
            media = [one for one in blocks_of(message) if not is_text(one) and result.value is not None]
            if media and text:
                media.insert(0, {"type": "text", "text": text})
            return message.model_copy(update={"content": media or text, "status": status})

        return self._map(self.native, rewrite)

    def _map(self, native: Any, change: Function) -> Any:
        """A copy of `native` in which `change` has replaced the message that answers this call."""
        match native:
            case ToolMessage(tool_call_id=self.call.id):
                return change(native)
            case list():
                return [self._map(one, change) for one in native]
            case {"tool_call_id": _}:
                return self._map(convert_to_messages([native])[0], change)
            case Command(update={self.messages_key: messages, **others}):
                return replace(native, update={**others, self.messages_key: self._map(messages, change)})
        return native


def blocks_of(message: BaseMessage) -> list[Any]:
    """A message's content as blocks, in which LangChain also takes bare strings."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return [{"text": one} if isinstance(one, str) else one for one in blocks]


def wrap_tools(
    pipeline: Pipeline,
    tools: Tools,
    *,
    state: Arguments | None = None,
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
    dispatch = pipeline.open(tools=map(spec_of, _as_tools(tools)), state=state)
    threads = set[object]()

    def turn_of(config: Any) -> Any:
        config = ensure_config(config)
        if (thread := config["configurable"].get("thread_id")) is not None:
            if threads - {thread}:
                raise RuntimeError(
                    f"These tools hold the state of thread {next(iter(threads))!r}, not {thread!r}. "
                    "Call wrap_tools for each conversation, or use tool_node or middleware."
                )
            threads.add(thread)
        return config["configurable"].get("turn", config["metadata"].get("langgraph_step"))

    wrapped: list[BaseTool] = []
    for tool in every_tool(pipeline, tools):
        fields = {name: getattr(tool, name) for name in BaseTool.model_fields}
        wrapped.append(_Wrapped(**fields, inner=tool, dispatch=dispatch, turn_of=turn_of))
    return wrapped, dispatch


def _as_tools(tools: Tools) -> list[BaseTool]:
    return [tool if isinstance(tool, BaseTool) else make_tool(tool) for tool in tools]


def spec_of(tool: BaseTool) -> ToolSpec:
    # langchain.mcp nests an MCP tool's annotations, and langchain-mcp-adapters puts them at the top.
    hints = field(tool.metadata, "mcp", "tool", "annotations") or tool.metadata
    read_only = field(hints, "read_only_hint") is True or field(hints, "readOnlyHint") is True
    return ToolSpec(tool.name, tool.description, read_only=read_only)


def described(tool: Any, texts: Json) -> Any:
    """The tool with its description among `texts`. A provider's own tool stays as it is."""
    if isinstance(tool, dict) or texts.get(tool.name, tool.description) == tool.description:
        return tool
    return tool.model_copy(update={"description": texts[tool.name]})


def every_tool(pipeline: Pipeline, tools: Tools) -> list[BaseTool]:
    """`tools` as the middleware describe them, and then the pipeline's own."""
    given = _as_tools(tools)
    specs = list(map(spec_of, given))
    texts = descriptions(pipeline.open(), specs)
    return [described(tool, texts) for tool in given] + [
        StructuredTool(
            name=one.name, description=one.description, args_schema=one.parameters, func=unanswered
        )
        for one in own_tools(pipeline, specs)
    ]


class _Wrapped(BaseTool):
    inner: BaseTool
    dispatch: Any
    turn_of: Function

    # ToolNode finds the arguments to inject in the input schema and in the annotations of `func`.
    @property
    def func(self) -> Any:
        return field(self.inner, "func") or field(self.inner, "coroutine")

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.inner.get_input_schema(config)

    @property
    def tool_call_schema(self) -> Any:
        if isinstance(self.inner, Tool) and self.args_schema is None:  # one string, known by its class alone
            return {"type": "object", "properties": self.args, "required": list(self.args)}
        return self.inner.tool_call_schema

    @property
    def args(self) -> Json:
        return self.inner.args

    def run(self, tool_input: Any, *more: Any, **options: Any) -> Any:
        relay, invoke = self._begin(self.inner.run, tool_input, more, options)
        return _as_asked(relay.run(invoke))

    async def arun(self, tool_input: Any, *more: Any, **options: Any) -> Any:
        relay, invoke = self._begin(self.inner.arun, tool_input, more, options)
        return _as_asked(await relay.arun(invoke))

    def _run(self) -> None:
        raise NotImplementedError("`run` goes straight to the inner tool")

    def _begin(self, run: Function, given: Any, more: Any, options: Json) -> tuple[Relay, Function]:
        declared = self.args
        args = given if isinstance(given, dict) else {next(iter(declared), "input"): given}
        # What a graph injects, such as its runtime, is not the model's and is kept from the middleware.
        is_open = isinstance(self.args_schema, dict | None)
        asked = {name: value for name, value in args.items() if is_open or name in declared}
        options["tool_call_id"] = options.get("tool_call_id") or _NO_ID
        call = ToolCall(
            self.name, asked, id=options["tool_call_id"], turn=self.turn_of(options.get("config"))
        )

        def invoke(passed: Json) -> Any:
            injected = {name: args[name] for name in args.keys() - asked}
            return run(given if passed == asked else {**passed, **injected}, *more, **options)

        return MessageRelay(self.dispatch, call, Batch()), invoke


def _as_asked(output: Any) -> Any:
    """A caller that gave no call id expects bare content."""
    return output.content if field(output, "tool_call_id") == _NO_ID else output
