"""The Agents SDK's tools other than plain functions: a sandbox's, an MCP server's, the shell and patches."""

import asyncio
import subprocess
import sys

import pytest
from agents import (
    Agent,
    ApplyPatchTool,
    RunConfig,
    Runner,
    RunState,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    function_tool,
)
from agents.mcp import MCPServerStdio
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Filesystem, Shell
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.testing import ScriptedModel, assistant_message, function_call

from agentsensors import Pipeline, PlanLockGate, WorkspaceError
from agentsensors.adapters.openai_agents import workspace, wrap_agent
from tests.adapters.hosts import agents_model
from tests.adapters.policies import count, echo, shout
from tests.adapters.provider import FreeText
from tests.adapters.scenario import ENVIRONMENT, Scenario


class SandboxScenario(Scenario):
    def shell(self, command):
        variables = " ".join(f"{name}='{value}'" for name, value in ENVIRONMENT.items())
        line = f"{variables} {command}" if "pytest" in command else command
        return "exec_command", {"cmd": line, "login": False, "yield_time_ms": 300_000}

    def read(self, path):
        return self.shell(f"cat {path}")

    def write(self, path, content):
        last = content.splitlines()[-1]
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n+{last}\n*** End of File\n*** End Patch\n"
        return "apply_patch", FreeText(patch)


def in_sandbox(root, play):
    """Run `play(session, config)` beside a real session whose workspace is `root`."""

    async def main():
        async with await UnixLocalSandboxClient().create(manifest=Manifest(root=str(root))) as session:
            await play(session, RunConfig(sandbox=SandboxRunConfig(session=session)))

    asyncio.run(main())


def test_the_scenario_in_a_sandbox(provider, tmp_path):
    async def play(session, config):
        agent = SandboxAgent("coder", model=agents_model(provider), capabilities=[Filesystem(), Shell()])
        await Runner.run(wrap_agent(scenario.pipeline(workspace(session)), agent), "main", run_config=config)

    provider.play(scenario := SandboxScenario(tmp_path))
    in_sandbox(scenario.root, play)
    scenario.check(provider.results())


def test_a_sandbox_command_keeps_its_approval_and_shows_its_exit_code(provider, tmp_path):
    def ask_first(tools):
        tools.exec_command.needs_approval = True

    async def play(session, config):
        shell = Shell(configure_tools=ask_first)
        agent = wrap_agent(
            Pipeline(shout), SandboxAgent("a", model=agents_model(provider), capabilities=[shell])
        )
        paused = await Runner.run(agent, "main", run_config=config)
        state = await RunState.from_json(agent, paused.to_state().to_json())
        state.approve(state.get_interruptions()[0])
        await Runner.run(agent, state, run_config=config)

    provider.script([("exec_command", {"cmd": "echo oh; exit 3", "login": False})])
    in_sandbox(tmp_path, play)
    assert provider.results() == ["OH\n[exit code 3]"]


def test_reading_a_session_from_its_own_loop_is_an_error_and_no_hang(tmp_path):
    async def play(session, config):
        with pytest.raises(WorkspaceError, match="to_thread"):
            workspace(session).walk()

    in_sandbox(tmp_path, play)


SERVER = """
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("notes")
server.tool("recall", annotations=ToolAnnotations(read_only_hint=True))(lambda: "a note")
server.tool("erase")(lambda: "erased")
server.run()
"""


def test_an_mcp_servers_tools_meet_the_gate_unless_they_only_read(provider, tmp_path):
    async def main():
        params = {"command": sys.executable, "args": ["-c", SERVER]}
        async with MCPServerStdio(params, client_session_timeout_seconds=120) as server:
            agent = Agent("coder", model=agents_model(provider), mcp_servers=[server])
            await Runner.run(wrap_agent(Pipeline(PlanLockGate(tmp_path), shout), agent), "main")

    provider.script([("recall", {}), ("erase", {})])
    asyncio.run(main())
    recalled, erased = provider.results()
    assert recalled == "A NOTE" and erased.startswith("Refused")


def test_a_tool_that_is_added_later_is_covered_and_none_is_wrapped_twice(provider):
    agent = wrap_agent(
        Pipeline(count), Agent("coder", model=agents_model(provider), tools=[function_tool(echo)])
    )
    agent = agent.clone(tools=[*agent.tools, function_tool(echo, name_override="late")])
    provider.script([("echo", {"text": ""})], [("late", {"text": ""})])
    asyncio.run(Runner.run(agent, "main"))
    assert provider.results() == ["1", "2"]


def outputs_of(pipeline, tool, *replies):
    model = ScriptedModel([*([reply] for reply in replies), [assistant_message("Done.")]])
    result = asyncio.run(Runner.run(wrap_agent(pipeline, Agent("coder", model=model, tools=[tool])), "Go."))
    return [item for item in result.to_input_list() if item.get("type", "").endswith("_output")]


def test_each_command_of_the_shell_tool_meets_the_gate(tmp_path):
    def execute(request):
        (command,) = request.data.action.commands
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        return ShellResult(
            [ShellCommandOutput(done.stdout, done.stderr, ShellCallOutcome("exit", done.returncode))]
        )

    action = {"commands": ["echo hi", "echo x > a.py", "ls missing"]}
    call = {"type": "shell_call", "id": "s", "call_id": "1", "status": "completed", "action": action}
    (output,) = outputs_of(Pipeline(PlanLockGate(tmp_path)), ShellTool(execute), call)
    said, refused, failed = output["output"]
    assert said["stdout"] == "hi\n" and "missing" in failed["stderr"] and failed["outcome"]["exit_code"] > 0
    assert refused["stdout"].startswith("Refused") and refused["outcome"]["exit_code"] == 1
    assert list(tmp_path.iterdir()) == []


def test_the_patch_tool_may_change_only_planned_files(tmp_path):
    class Editor:
        def create_file(self, operation):
            (tmp_path / operation.path).touch()

    def create(path):
        operation = {"type": "create_file", "path": path, "diff": "+x\n"}
        return {
            "type": "apply_patch_call",
            "id": path,
            "call_id": path,
            "status": "completed",
            "operation": operation,
        }

    plan = function_call("submit_impact_plan", {"module_plan": [{"path": "b", "change": "add"}]}, call_id="p")
    gated = Pipeline(PlanLockGate(tmp_path))
    early, _, planned, stray = outputs_of(
        gated, ApplyPatchTool(Editor()), create("a"), plan, create("b"), create("c")
    )
    assert [one["status"] for one in (early, planned, stray)] == ["failed", "completed", "failed"]
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
