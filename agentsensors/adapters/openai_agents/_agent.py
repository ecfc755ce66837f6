"""Wraps an agent: the tools that it lists, and those that it gets only when it runs."""

from typing import Any, TypeVar

from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    RunContextWrapper,
    ShellTool,
    Tool,
)

from agentsensors import Pipeline
from agentsensors.adapters._hosting import own_tools, visible_tools
from agentsensors.adapters.openai_agents._built_in import wrap_apply_patch, wrap_custom, wrap_shell
from agentsensors.adapters.openai_agents._hooks import Hooks
from agentsensors.adapters.openai_agents._state import Conversations
from agentsensors.adapters.openai_agents._tools import added_tool, spec_of, wrap_function

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

# An attribute of a wrapped tool, which its copies inherit: the conversations that its calls go through.
_WRAPPED_FOR = "_agentsensors_wrapped_for"


def wrap_agent(pipeline: Pipeline, agent: AnyAgent) -> AnyAgent:
    """A clone of `agent` whose tools go through the pipeline, with the pipeline's own tools added.

    That covers every tool that this process runs but `ComputerTool` and `LocalShellTool`, also those of MCP
    servers and of a sandbox agent's capabilities. State lasts for one run, unless the run's context has a
    key or attribute `agentsensors` to keep it in.
    """
    conversations = Conversations(pipeline, agent.name)
    offered = [spec_of(tool) for tool in agent.tools if isinstance(tool, FunctionTool)]
    added = own_tools(pipeline, offered)

    # Only this method sees the tools of servers and capabilities. It is overridden in a subclass, because
    # the SDK clones a sandbox agent before each run and a clone keeps nothing but its class and fields.
    async def get_all_tools(self: Any, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = [
            _wrap(conversations, tool) for tool in await super(subclass, self).get_all_tools(run_context)
        ]
        own = {spec.name for spec in added}
        theirs = {t.name: spec_of(t) for t in tools if isinstance(t, FunctionTool) and t.name not in own}
        with conversations.open(run_context) as dispatch:
            names = visible_tools(dispatch, theirs.values())
        return [tool for tool in tools if not isinstance(tool, FunctionTool) or tool.name in names]

    subclass: Any = type(type(agent).__name__, (type(agent),), {"get_all_tools": get_all_tools})
    clone: Any = agent.clone(
        tools=[_wrap(conversations, tool) for tool in [*agent.tools, *map(added_tool, added)]],
        hooks=Hooks(conversations, agent.hooks or AgentHooks()),
    )
    clone.__class__ = subclass
    return clone  # type: ignore[no-any-return]


def _wrap(conversations: Conversations, tool: Tool) -> Tool:
    already = getattr(tool, _WRAPPED_FOR, ())
    wrapped: Tool
    match tool:
        case _ if conversations in already:
            return tool
        case FunctionTool():
            wrapped = wrap_function(conversations, tool)
        case CustomTool():
            wrapped = wrap_custom(conversations, tool)
        case ShellTool() if tool.executor is not None:
            wrapped = wrap_shell(conversations, tool)
        case ApplyPatchTool():
            wrapped = wrap_apply_patch(conversations, tool)
        case _:
            return tool
    setattr(wrapped, _WRAPPED_FOR, (*already, conversations))
    return wrapped
