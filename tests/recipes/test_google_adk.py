import asyncio
from typing import Any

import pytest

from agentsensors import Pipeline, PlanLockGate
from tests.adapters.policies import Forgetful, exclaim
from tests.recipes.pages import PLAN, playing, replying, run_blocks, write

adk = pytest.importorskip("google.adk")

from google.adk.apps import App  # noqa: E402
from google.adk.models import BaseLlm, LlmResponse  # noqa: E402
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin  # noqa: E402
from google.adk.runners import InMemoryRunner  # noqa: E402
from google.genai import types  # noqa: E402

PAGE = "google-adk.md"


class Model(BaseLlm):
    model: str = "scripted"
    script: Any
    results: list = []  # noqa: RUF012
    request: str = ""

    async def generate_content_async(self, llm_request, stream=False):
        self.request = str(llm_request.contents)
        answers = [part.function_response for one in llm_request.contents for part in one.parts]
        self.results = ["\n".join(map(str, answer.response.values())) for answer in answers if answer]
        calls = self.script(self.results)
        assert {name for name, _ in calls} <= {
            one.name for one in llm_request.config.tools[0].function_declarations
        }
        parts = [types.Part.from_function_call(name=name, args=args) for name, args in calls]
        yield LlmResponse(content=types.ModelContent(parts or "done"))


def make_runner(scenario, model, *middleware, plugins=()):
    sensors = run_blocks(PAGE, 0)["Sensors"](Pipeline(*middleware))
    agent = adk.Agent(name="coder", model=model, tools=[*scenario.tools, *sensors.tools])
    return InMemoryRunner(app=App(name="shop", root_agent=agent, plugins=[*plugins, sensors]))


def run(runner, session="one"):
    asyncio.run(runner.run_debug("Go.", session_id=session, quiet=True))


def test_the_scenario(scenario):
    names = run_blocks(PAGE, 0, 1, model=(model := Model(script=playing(scenario))), tools=scenario.tools)
    run(names["runner"])
    scenario.check(model.results)
    assert names["sensors"].runs == {}


def test_a_plan_opens_the_gate_from_the_next_reply_and_only_in_its_session(scenario):
    script = replying([PLAN, write("racing")], [], [write("planned")], [], [write("another session")])
    runner = make_runner(scenario, Model(script=script), PlanLockGate("."), exclaim)
    run(runner)
    assert not (scenario.root / "new.py").exists()
    run(runner)
    run(runner, "two")
    assert (scenario.root / "new.py").read_text() == "planned!"


def test_a_filtered_history_is_noticed_once(scenario):
    model = Model(script=replying([write("a")], [write("b")], [], [write("c")]))
    keep_one = ContextFilterPlugin(num_invocations_to_keep=1)
    runner = make_runner(scenario, model, memory := Forgetful(), plugins=[keep_one])
    run(runner)
    assert memory.times == 0
    run(runner)
    assert memory.times == 1 and model.request.count("The plan stands.") == 1
