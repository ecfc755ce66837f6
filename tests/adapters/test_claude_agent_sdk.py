"""The real SDK, with the Claude Code that it bundles, against a scripted model on loopback."""

import asyncio

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from agentsensors import Pipeline
from agentsensors.adapters.claude_agent_sdk import Sensors
from tests.cli.hook.clis import environment
from tests.cli.hook.model import Model
from tests.cli.hook.scenarios import ClaudeScenario


class SdkScenario(ClaudeScenario):
    def added(self, name, arguments):
        return f"mcp__agentsensors__{name}", arguments


def play(sensors, scenario, script):
    """Run one prompt, and return the model and the session's id."""

    async def session_id(options):
        messages = [message async for message in query(prompt="Mend the tests.", options=options)]
        return next(one.session_id for one in messages if isinstance(one, ResultMessage))

    with Model(script) as model:
        options = ClaudeAgentOptions(
            cwd=scenario.root,
            env=environment(scenario.root.parent / "home", model),
            allowed_tools=["Bash(pytest:*)", "Write"],
        )
        return model, asyncio.run(session_id(sensors.attach(options)))


def test_the_shared_scenario(tmp_path):
    scenario = SdkScenario(tmp_path)
    sensors = Sensors(scenario.pipeline())
    model, session = play(sensors, scenario, scenario.next_call)
    scenario.check(model.results)
    assert model.results[0].startswith("Exit code 1")
    assert str(model.requests[-1]["messages"]).count("without piping") == 1
    assert sensors.dispatch(session).ledger().total.refused == 1


def test_a_gate_that_crashes_refuses(tmp_path):
    def gate(call, context):
        raise RuntimeError("broken")
        yield call

    scenario = SdkScenario(tmp_path)
    play(Sensors(Pipeline(gate)), scenario, lambda results: None if results else scenario.write("new.py", ""))
    assert not (scenario.root / "new.py").exists()


def test_the_users_own_options_stay():
    own = ClaudeAgentOptions(allowed_tools=["Read"], env={"A": "1"}, mcp_servers={"mine": {"command": "x"}})
    options = Sensors(Pipeline()).attach(own)
    assert options.allowed_tools[0] == "Read" and options.env["A"] == "1" and "mine" in options.mcp_servers
    assert own.hooks is None


def test_servers_in_a_file_get_a_clear_error():
    with pytest.raises(ValueError, match="as a dict"):
        Sensors(Pipeline()).attach(ClaudeAgentOptions(mcp_servers="servers.json"))
