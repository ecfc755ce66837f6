import inspect

import pytest

from agentsensors import Catalogue, Pipeline, PlanLockGate, ToolCall, ToolSpec
from agentsensors.testing import RecordingTool


@pytest.mark.parametrize("name", ["Read", "Grep", "TodoWrite", "run_tests", "mcp__fs__list_directory"])
def test_tools_that_change_nothing_run(agent, name):
    assert agent.reaches(name, path="alone.py")


@pytest.mark.parametrize("name", ["Write", "apply_patch", "Task", "deploy", "bash", "mcp__fs__write_file"])
def test_other_tools_are_refused_with_the_way_forward(start, name):
    agent = start(required_modules=["alone.py"])
    result = agent.call(name, path="alone.py")
    assert result.is_error
    assert "submit_impact_plan, covering alone.py" in result.text
    assert agent.tool.calls == []


def test_an_unknown_tool_is_refused_with_the_way_to_declare_it(agent):
    assert 'Catalogue(tools={"lookup": "search"})' in agent.call("lookup").text


def test_a_refused_line_names_its_culprit(agent):
    text = agent.call("bash", command="ls && sed -i 1d alone.py").text
    assert "`sed -i` can write" in text
    assert "use plain commands" in text


def test_every_line_of_a_list_must_read(agent):
    assert agent.reaches("run_commands", commands=["ls", "cat alone.py"])
    assert not agent.reaches("run_commands", commands=["ls", "rm alone.py"])
    assert not agent.reaches("shell", command=["bash", "-lc", "rm alone.py"])


def test_a_long_line_is_read_to_its_end(agent):
    assert agent.reaches("bash", command="ls; " * 2000)
    assert not agent.reaches("bash", command="ls; " * 2000 + "rm alone.py")


@pytest.mark.parametrize(
    "args",
    [{"args": "-q -u"}, {"flags": ["--snapshot-update"]}, {"update_snapshots": True}, {"command": "rm x"}],
)
def test_a_test_tool_may_not_be_asked_to_write(agent, args):
    assert not agent.reaches("run_tests", **args)


def test_a_test_tool_may_take_other_arguments(agent):
    assert agent.reaches("run_tests", args="-q -k update", verbose=True, update_snapshots=False)


def test_tests_can_be_made_to_wait(start):
    agent = start(allow_tests=False)
    assert not agent.reaches("run_tests")
    assert not agent.reaches("bash", command="pytest | tail")
    assert agent.unlock("alone.py").reaches("run_tests")


def test_declared_tools_and_programs_run(start):
    agent = start(catalogue=Catalogue(tools={"lookup": "search"}, programs={"helm list": "search"}))
    assert agent.reaches("lookup")
    assert agent.reaches("bash", command="helm list -A | head")
    assert not agent.reaches("bash", command="helm install app")


def test_a_faulty_rule_refuses_the_call(start):
    assert not start(catalogue=Catalogue(tools={"odd": lambda args: 1 / 0})).reaches("odd")


def test_the_tools_stay_the_same_when_a_plan_is_accepted(root):
    dispatch = Pipeline(PlanLockGate(root)).wrap(RecordingTool(), tools=[ToolSpec("write_file")])
    before = dispatch.tools
    dispatch(ToolCall("submit_impact_plan", {"module_plan": {"new.py": "create"}}))
    assert dispatch.tools == before


def test_the_plan_tool_is_strict_and_works_as_a_function(agent):
    (spec,) = agent.dispatch.tools
    for schema in (spec.parameters, spec.parameters["properties"]["module_plan"]["items"]):
        assert schema["additionalProperties"] is False
        assert schema["required"] == list(schema["properties"])
    submit = agent.dispatch.functions["submit_impact_plan"]
    assert list(inspect.signature(submit).parameters) == ["module_plan"]
    assert submit([{"path": "new.py", "change": "create"}]).startswith("Plan accepted")


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("missing", {}, "is no folder"),
        (".", {"required_modules": ["../x.py"]}, "outside the project"),
        (".", {"required_modules": ["pay/"]}, "is a folder"),
        (".", {"max_importers": -1}, "max_importers"),
    ],
)
def test_bad_options_raise_at_once(root, folder, options, message):
    with pytest.raises(ValueError, match=message):
        PlanLockGate(root / folder, **options)
