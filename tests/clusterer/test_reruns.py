"""A test is called fixed only if it ran."""

import json

import pytest

from agentsensors import FailureClusterer, Pipeline, ToolCall
from agentsensors.testing import RecordingTool

SOURCE = "def a():\n    return 0\n\ndef b():\n    return 0\n"
FILES = {
    "m.py": SOURCE,
    "test_a.py": "import m\ndef test_one(): assert m.a() == 1\ndef test_two(): assert m.b() == 1\n",
    "test_b.py": "import m\ndef test_one(): assert m.a() == 1\ndef test_two(): assert m.b() == 1\n",
}
# As release 0.2.0 wrote it after a run of test_a.py.
STATE_OF_0_2 = """
{"format":1, "parts":{".cutters":{"values":{"dcb73de93a":[1, "FailureClusterer"]}, "counters":{}},
".ledger":{"values":{}, "counters":{"middleware:calls:FailureClusterer":1,
"middleware:tokens_in:FailureClusterer":318, "middleware:tokens_out:FailureClusterer":207,
"tools:calls:bash":1, "tools:tokens_in:bash":318, "tools:tokens_out:bash":207}},
".outputs":{"values":{"dcb73de93a":[1, "dcb73de93a0f62b3422ee50758536e95"]}, "counters":{}},
"FailureClusterer":{"values":{"last_run":[1, {"runner":"pytest", "total":2, "skipped":0,
"files":["test_a.py"], "selection":[], "causes":[["m.a", [4117076144]], ["m.b", [2663617575]]],
"is_latest":true}]}, "counters":{}}}}
"""


@pytest.fixture
def dispatch(project):
    project.write(FILES)
    return Pipeline(FailureClusterer(project.root)).wrap(
        lambda call: project.pytest(*call.args["command"].split()[1:])
    )


def since(dispatch, command):
    text = dispatch(ToolCall("bash", {"command": command})).text
    return next((line for line in text.splitlines() if line.startswith("Since")), "")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("pytest test_a.py::test_one", "pytest test_a.py::test_two"),
        ("pytest -q test_a.py", "pytest -q test_b.py"),
    ],
)
def test_another_selection_fixes_nothing(dispatch, first, second):
    since(dispatch, first)
    progress = since(dispatch, second)
    assert "not seen in this run" in progress and "fixed" not in progress


def test_a_wider_run_shows_what_is_fixed(project, dispatch):
    since(dispatch, "pytest -q test_a.py")
    project.write({"m.py": SOURCE.replace("0", "1", 1)})
    assert since(dispatch, "pytest -q") == "Since earlier runs: 1 fixed, 1 new (test_two), 1 still failing."


def test_a_test_named_as_passed_is_fixed_in_any_run(project, dispatch):
    since(dispatch, "pytest")
    project.write({"m.py": SOURCE.replace("0", "1", 1)})
    assert since(dispatch, "pytest -v test_a.py").endswith(
        ": 1 fixed, 1 still failing, 2 not seen in this run."
    )


def test_a_skipped_test_is_not_fixed(project, dispatch):
    since(dispatch, "pytest")
    project.replace(
        "test_a.py", "def test_one", "import pytest\ndef test_new(): pass\n@pytest.mark.skip\ndef test_one"
    )
    assert since(dispatch, "pytest").endswith(": 3 still failing, 1 perhaps skipped or deleted.")


def test_what_passed_in_between_is_not_still_failing(project, dispatch):
    since(dispatch, "pytest")
    project.write({"m.py": SOURCE.replace("0", "1")})
    since(dispatch, "pytest test_a.py")
    project.write(FILES)
    assert since(dispatch, "pytest") == "Since earlier runs: 2 new (test_one, test_two), 2 still failing."


def test_the_failures_that_release_0_2_stored_are_still_known(project):
    project.write(FILES)
    tool = RecordingTool(project.pytest("test_a.py", "test_b.py::test_one"))
    dispatch = Pipeline(FailureClusterer(project.root)).wrap(tool, state=json.loads(STATE_OF_0_2))
    assert since(dispatch, "pytest") == "Since earlier runs: 1 new (test_one), 2 still failing."


def test_a_damaged_memory_is_replaced(project, dispatch):
    dispatch.state_of(FailureClusterer(project.root)).set("last_run", {"runner": "pytest", "causes": 3})
    assert since(dispatch, "pytest") == ""
    assert since(dispatch, "pytest").endswith("4 still failing.")
