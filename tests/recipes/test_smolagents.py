import pytest

from agentsensors import Pipeline, PlanLockGate
from tests.adapters.policies import exclaim
from tests.recipes.pages import PLAN, playing, replying, run_blocks, write

smolagents = pytest.importorskip("smolagents")

PAGE = "smolagents.md"


class Model(smolagents.Model):
    """Makes a script's calls as tool calls, or as code that prints each result."""

    def __init__(self, script):
        super().__init__()
        self.script, self.results = script, []

    def generate(self, messages, tools_to_call_from=None, **options):
        self.results = [one.content[-1]["text"] for one in messages if one.role == "tool-response"]
        calls = self.script(self.results) or [("final_answer", {"answer": "done"})]
        if tools_to_call_from is None:
            code = "\n".join(f"print({name}(**{args!r}))" for name, args in calls)
            return smolagents.ChatMessage("assistant", f"<code>\n{code}\n</code>")
        self.offered = [smolagents.models.get_tool_json_schema(tool) for tool in tools_to_call_from]
        made = [
            {"id": str(number), "type": "function", "function": {"name": name, "arguments": args}}
            for number, (name, args) in enumerate(calls)
        ]
        return smolagents.ChatMessage("assistant", "", tool_calls=made)


def tools_of(scenario):
    return [smolagents.tool(function) for function in scenario.tools]


def make_agent(scenario, model, *middleware, kind="SensingAgent"):
    return run_blocks(PAGE, 0)[kind](Pipeline(*middleware), tools_of(scenario), model)


@pytest.mark.parametrize("block", [1, 2], ids=["tool calls", "code"])
def test_the_scenario(scenario, block):
    run_blocks(PAGE, 0, block, model=(model := Model(playing(scenario))), tools=tools_of(scenario))
    scenario.check(model.results)


@pytest.mark.parametrize("kind", ["SensingAgent", "SensingCodeAgent"])
def test_a_plan_opens_the_gate_from_the_next_reply_until_a_reset(scenario, kind):
    model = Model(replying([PLAN, write("racing")], [], [write("planned")], [], [write("after a reset")]))
    agent = make_agent(scenario, model, PlanLockGate("."), kind=kind)
    agent.run("Go.")
    assert not (scenario.root / "new.py").exists()
    agent.run("Go on.", reset=False)
    agent.run("Start again.")
    assert (scenario.root / "new.py").read_text() == "planned"


def test_a_tool_that_raises_leaves_the_other_results_and_arguments_may_change(scenario):
    model = Model(replying([("read_file", {"path": "missing"}), write("hi")]))
    make_agent(scenario, model, exclaim).run("Go.")
    assert "FileNotFoundError" in model.results[0] and "Wrote new.py" in model.results[0]
    assert (scenario.root / "new.py").read_text() == "hi!"


def test_code_gets_an_untouched_result_as_the_tool_returned_it(scenario):
    agent = make_agent(scenario, Model(replying()), kind="SensingCodeAgent")
    agent.run("Go.")
    assert agent.tools["bash"]("echo hi") == {"stdout": "hi\n", "stderr": "", "exit_code": 0}
