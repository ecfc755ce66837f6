"""For the OpenAI Agents SDK, sandbox agents included.

`_tools` wraps each kind of tool, and `_run` keeps a run's state and follows its requests.
"""

import asyncio
import copy
import subprocess
import threading
from typing import TYPE_CHECKING, Any, TypeVar

from agentsensors import Pipeline, ShellWorkspace
from agentsensors.adapters._history import objection
from agentsensors.adapters._hosting import STATE_KEY, descriptions, needs, own_tools

with needs("openai-agents>=0.27", extra="openai-agents"):
    from agents import Agent, AgentHooks, FunctionTool, RunContextWrapper, Runner, RunResult, Tool

    from agentsensors.adapters.openai_agents._run import Conversations, Hooks, conversation
    from agentsensors.adapters.openai_agents._tools import added_tool, spec_of, wrap_tool

if TYPE_CHECKING:
    from agents.sandbox.session import BaseSandboxSession

__all__ = ["conversation", "run", "workspace", "wrap_agent"]

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

_TIMEOUT_SECONDS = 120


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
            wrap_tool(conversations, one) for one in await super(subclass, self).get_all_tools(run_context)
        ]
        own = {spec.name for spec in added}
        theirs = {t.name: spec_of(t) for t in tools if isinstance(t, FunctionTool) and t.name not in own}
        with conversations.open(run_context) as dispatch:
            texts = descriptions(dispatch, theirs.values())
        visible: list[Tool] = []
        for tool in tools:
            if not isinstance(tool, FunctionTool):
                visible.append(tool)
            elif tool.name in texts:
                visible.append(described := copy.copy(tool))
                described.description = texts[tool.name]
        return visible

    subclass: Any = type(type(agent).__name__, (type(agent),), {"get_all_tools": get_all_tools})
    clone: Any = agent.clone(
        tools=[wrap_tool(conversations, tool) for tool in [*agent.tools, *map(added_tool, added)]],
        hooks=Hooks(conversations, agent.hooks or AgentHooks()),
    )
    clone.__class__ = subclass
    return clone  # type: ignore[no-any-return]


async def run(pipeline: Pipeline, agent: Agent[Any], input: Any, **options: Any) -> RunResult:
    """As `Runner.run` for a wrapped agent, which is sent back for as long as the pipeline has an objection.

    The SDK lets no hook keep an agent from finishing, so use this if the pipeline has a `VerifyGate`.

    Raises:
        TypeError: The `context` has no key or attribute `agentsensors`.
    """
    context = options.setdefault("context", {STATE_KEY: None})
    while not (result := await Runner.run(agent, input, **options)).interruptions:
        with conversation(pipeline, context) as dispatch:
            text = objection(dispatch)
        if not text:
            break
        agent = result.last_agent
        input = [{"role": "user", "content": text}]
        if options.get("previous_response_id") or options.get("auto_previous_response_id"):
            options["previous_response_id"] = result.last_response_id
        elif options.get("session") is None and not options.get("conversation_id"):
            input = result.to_input_list() + input
    return result


def workspace(session: "BaseSandboxSession", root: str | None = None) -> ShellWorkspace:
    """The files of a sandbox session, to give to a pipeline as its `root`.

    Call it in the event loop that will run the agent, since the session belongs to that loop.

    Args:
        session: The session that the agent will use, as in `SandboxRunConfig(session=...)`.
        root: The project's absolute path in the sandbox. By default, the root of the session's manifest.

    Raises:
        RuntimeError: No event loop is running.
    """
    loop = asyncio.get_running_loop()
    loop_thread = threading.current_thread()

    def run(line: str) -> "subprocess.CompletedProcess[bytes]":
        if threading.current_thread() is loop_thread:  # waiting here would block the loop for ever
            raise RuntimeError("A session cannot be read from its event loop. Use asyncio.to_thread.")
        command = session.exec(line, timeout=_TIMEOUT_SECONDS, shell=["sh", "-c"])
        done = asyncio.run_coroutine_threadsafe(command, loop).result(2 * _TIMEOUT_SECONDS)
        return subprocess.CompletedProcess(line, done.exit_code, done.stdout, done.stderr)

    return ShellWorkspace(run, root or session.state.manifest.root)
