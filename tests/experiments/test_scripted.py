import json
from xml.etree import ElementTree

import pytest

from agentsensors import Pipeline, ToolCall
from benchmarks.experiments.agent import TASK, Agent
from benchmarks.experiments.chart import chart
from benchmarks.experiments.script import scripted
from benchmarks.experiments.three import FAIR, OURS, RAW, Arm, Experiment, filter_experiment


def test_input_tokens_add_up_every_requests_tools_and_history():
    agent = Agent(Pipeline().bind({"ping": lambda: "pong"}))
    assert agent.run(scripted([[ToolCall("ping")], [ToolCall("not_offered")]]), most_turns=2)
    first_request = len(json.dumps(agent.tools)) + len(TASK)
    assert agent.input_tokens(len) == 2 * first_request + len("ping {}") + len("pong")


def test_the_filter_experiment_meets_its_bar_on_a_log_of_the_published_size():
    experiment = filter_experiment(len)
    assert experiment.passes, experiment.findings
    assert len(experiment.arms[RAW].first_result) == pytest.approx(60_749, rel=0.02)


def test_the_charts_bars_are_to_scale():
    arms = {FAIR: Arm("", 0, 4000, True), OURS: Arm("", 0, 1000, True)}
    svg = ElementTree.fromstring(chart([Experiment("A & B", arms, {})]))
    _, fair, ours = (float(rect.get("width")) for rect in svg.findall("{*}rect"))
    assert fair == 4 * ours
    assert {"A & B", "4,000", "1,000"} <= {text.text for text in svg.findall("{*}text")}
