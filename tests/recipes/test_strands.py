import json
from itertools import count

import pytest

from agentsensors import Pipeline, PlanLockGate
from tests.adapters.policies import Forgetful, exclaim
from tests.recipes.pages import PLAN, playing, replying, run_blocks, write

strands = pytest.importorskip("strands")

from strands.session import SnapshotSessionManager  # noqa: E402
from strands.storage import LocalFileStorage  # noqa: E402

PAGE = "strands.md"
IDS = count()


class Model(strands.models.Model):
    update_config = structured_output = None

    def __init__(self, script):
        self.script = script

    def get_config(self):
        return {}

    async def stream(self, messages, tool_specs=None, *args, **options):
        self.request = json.dumps(messages)
        answers = [one["toolResult"] for m in messages for one in m["content"] if "toolResult" in one]
        self.results = [answer["content"][0]["text"] for answer in answers]
        self.statuses = [answer["status"] for answer in answers]
        calls = self.script(self.results)
        yield {"messageStart": {"role": "assistant"}}
        for name, args in calls:
            assert name in [spec["name"] for spec in tool_specs]
            yield {"contentBlockStart": {"start": {"toolUse": {"name": name, "toolUseId": f"id{next(IDS)}"}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(args)}}}}
            yield {"contentBlockStop": {}}
        if not calls:
            yield {"contentBlockDelta": {"delta": {"text": "done"}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if calls else "end_turn"}}


def tools_of(scenario):
    return [strands.tool(function) for function in scenario.tools]


def make_agent(scenario, model, *middleware, **options):
    agent = strands.Agent(model, tools=tools_of(scenario), **options)
    run_blocks(PAGE, 0)["attach"](Pipeline(*middleware), agent)
    return agent


def test_the_scenario(scenario):
    run_blocks(PAGE, 0, 1, model=(model := Model(playing(scenario))), tools=tools_of(scenario))
    scenario.check(model.results)
    assert model.statuses == ["success"] * 4 + ["error"] + ["success"] * 3


def test_a_plan_opens_the_gate_from_the_next_reply_and_a_session_keeps_it(scenario, tmp_path):
    def run(session, *replies):
        manager = SnapshotSessionManager(session, storage=LocalFileStorage(str(tmp_path / "sessions")))
        make_agent(scenario, Model(replying(*replies)), PlanLockGate("."), exclaim, session_manager=manager)(
            "Go."
        )

    run("one", [PLAN, write("racing")])
    assert not (scenario.root / "new.py").exists()
    run("one", [write("planned")])
    run("two", [write("another session")])
    assert (scenario.root / "new.py").read_text() == "planned!"


def test_a_history_that_strands_trims_is_noticed_once(scenario):
    model = Model(replying(*[[write("a")]] * 21, [], [write("b")]))  # its window is 40 messages
    agent = make_agent(scenario, model, memory := Forgetful())
    agent("Go.")
    assert memory.times == 0
    agent("Go on.")
    assert memory.times == 1 and model.request.count("The plan stands.") == 1
