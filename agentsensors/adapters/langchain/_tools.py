"""LangChain tools that stand for a pipeline's own, and tools that go through a pipeline."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools import tool as make_tool

from agentsensors import Dispatcher, Pipeline, ToolCall, ToolSpec
from agentsensors.adapters._hosting import own_tools, unanswered
from agentsensors.adapters._wire import field
from agentsensors.adapters.langchain._messages import MessageRelay

# Asked without a call id, a tool returns bare content and drops its status.
_NO_ID = "agentsensors"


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
    given = [as_tool(tool) for tool in tools]
    owner = _Owner(pipeline.open(tools=map(spec_of, given), state=state))
    wrapped: list[BaseTool] = [
        _Wrapped(**{name: getattr(tool, name) for name in BaseTool.model_fields}, inner=tool, owner=owner)
        for tool in [*given, *added_tools(pipeline, given)]
    ]
    return wrapped, owner.dispatch


def as_tool(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    return tool if isinstance(tool, BaseTool) else make_tool(tool)


def spec_of(tool: BaseTool) -> ToolSpec:
    # langchain.mcp nests an MCP tool's annotations, and langchain-mcp-adapters puts them at the top.
    hints = field(field(field(tool.metadata, "mcp"), "tool"), "annotations") or tool.metadata
    read_only = field(hints, "read_only_hint") is True or field(hints, "readOnlyHint") is True
    return ToolSpec(tool.name, tool.description, read_only=read_only)


def added_tools(pipeline: Pipeline, given: Sequence[BaseTool]) -> list[BaseTool]:
    return [
        StructuredTool(
            name=one.name, description=one.description, args_schema=one.parameters, func=unanswered
        )
        for one in own_tools(pipeline, [spec_of(tool) for tool in given])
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
    ) -> tuple[MessageRelay, Callable[[Mapping[str, Any]], Any]]:
        declared = self.args
        args = given if isinstance(given, dict) else {next(iter(declared), "input"): given}
        # What a graph injects, such as its runtime, is not the model's and is kept from the middleware.
        is_open = isinstance(self.args_schema, dict) or self.args_schema is None
        injected = {} if is_open else {name: value for name, value in args.items() if name not in declared}
        call = ToolCall(
            self.name,
            {name: value for name, value in args.items() if name not in injected},
            id=options.get("tool_call_id") or _NO_ID,
            turn=self.owner.turn(options.get("config")),
        )

        def invoke(args: Mapping[str, Any]) -> Any:
            tool_input = given if args == call.args else {**args, **injected}
            return run(tool_input, *more, **options | {"tool_call_id": call.id})

        return MessageRelay(self.owner.dispatch, call), invoke


def _output(exchange: MessageRelay, output: Any) -> Any:
    return output.content if exchange.call.id == _NO_ID and isinstance(output, ToolMessage) else output
