"""An agent that has only a shell: in a loop of your own, and in the real mini-swe-agent."""

import json
import os
import re
import subprocess

import pytest
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.test_models import DeterministicModel, make_output

from agentsensors import Pipeline, TokenBudget, outline_tool
from agentsensors.adapters.mini_swe_agent import SensorAgent
from agentsensors.adapters.shell import Shell
from tests.adapters.policies import Objector
from tests.adapters.scenario import ENVIRONMENT
from tests.cli.hook.scenarios import ShellScenario

FINISH = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo done"
TEMPLATES = {"system_template": "You have a shell.", "instance_template": "{{task}}", "cost_limit": 0}


class Lines(ShellScenario):
    def shell(self, command):
        return command

    def execute(self, line):
        env = os.environ | ENVIRONMENT
        return subprocess.run(line, shell=True, cwd=self.root, env=env, capture_output=True, text=True)


class Scripted(DeterministicModel):
    """Picks each line from the outputs so far, and finishes when the script has none."""

    def __init__(self, script):
        super().__init__(outputs=[])
        self.script, self.results = script, []

    def query(self, messages, **options):
        self.results = [
            one["extra"]["raw_output"] for one in messages if "raw_output" in one.get("extra", {})
        ]
        return make_output("", [{"command": self.script(self.results) or FINISH}])


@pytest.fixture
def scenario(tmp_path):
    return Lines(tmp_path)


def mini(scenario, script, pipeline):
    env = LocalEnvironment(cwd=str(scenario.root), env=ENVIRONMENT, timeout=120)
    return SensorAgent(Scripted(script), env, pipeline=pipeline, **TEMPLATES)


def test_the_shared_scenario_in_a_loop_of_your_own(scenario):
    shell, results = Shell(scenario.pipeline()), []
    while line := scenario.next_call(results):
        results.append(shell.run(line, scenario.execute).text)
    scenario.check(results)
    assert "agentsensors read_output " in results[0] and "read_output(" not in results[0]
    assert "agentsensors submit_impact_plan" in results[4]


def test_the_shared_scenario_in_mini_swe_agent(scenario):
    agent = mini(scenario, scenario.next_call, scenario.pipeline())
    assert agent.run("Mend the tests.")["submission"] == "done\n"
    scenario.check(agent.model.results)
    assert "agentsensors read_output HANDLE" in agent.messages[2]["content"]
    assert agent.dispatch.ledger().total.refused == 1


def test_what_the_template_would_drop_can_be_read_back(scenario):
    def script(results):
        marker = re.search(r"agentsensors read_output \w+", "".join(results))
        return ["seq 20000", f"{marker and marker[0]} --search 12345", None][len(results)]

    agent = mini(scenario, script, Pipeline())
    agent.run("Count.")
    cut, page = agent.model.results
    assert len(cut) < 10_000 and "12345" not in cut and "12345" in page


def test_an_objection_keeps_mini_swe_agent_from_submitting(scenario):
    agent = mini(scenario, lambda results: None, Pipeline(Objector()))
    assert agent.run("Finish.")["submission"] == "done\n"
    assert agent.model.results == ["Once.", "Twice."]


def test_a_function_of_your_own_becomes_a_command(scenario):
    shell = Shell(Pipeline(), tools=[outline_tool(scenario.root)])
    assert "agentsensors read_outline PATH" in shell.instructions
    assert "def validate_txns" in shell.run("cd /x && agentsensors read_outline validator.py", None).text


@pytest.mark.parametrize("rest", ["a | head", "a; touch made", "", "a --nope 1"])
def test_a_command_that_is_wrongly_written_runs_nothing_and_shows_its_usage(scenario, rest):
    result = Shell(Pipeline(TokenBudget())).run(f"agentsensors read_output {rest}", scenario.execute)
    assert result.is_error and "Usage: agentsensors read_output HANDLE" in result.text
    assert not (scenario.root / "made").exists()


def test_a_tools_own_words_are_not_reworded(scenario):
    assert Shell(Pipeline(TokenBudget())).run("x", lambda _: 'read_output("a")').text == 'read_output("a")'


def test_a_conversation_resumes(scenario):
    pipeline = Pipeline(TokenBudget(per_result=200))
    first = Shell(pipeline)
    marker = re.search(r"agentsensors read_output \w+", first.run("seq 5000", scenario.execute).text)[0]
    second = Shell(pipeline, state=json.loads(json.dumps(first.dispatch.state())))
    assert "2500" in second.run(f"{marker} --search 2500", scenario.execute).text
