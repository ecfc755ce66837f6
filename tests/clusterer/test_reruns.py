"""A test is called fixed only if it ran."""

import pytest

from agentsensors import FailureClusterer, Pipeline, ToolCall

SOURCE = "def a():\n    return 0\n\ndef b():\n    return 0\n"
FILES = {
    "m.py": SOURCE,
    "test_a.py": "import m\ndef test_one(): assert m.a() == 1\ndef test_two(): assert m.b() == 1\n",
    "test_b.py": "import m\ndef test_one(): assert m.a() == 1\ndef test_two(): assert m.b() == 1\n",
}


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
    assert "may not have run" in progress and "fixed" not in progress


def test_a_wider_run_shows_what_is_fixed(project, dispatch):
    since(dispatch, "pytest -q test_a.py")
    project.write({"m.py": SOURCE.replace("0", "1", 1)})
    assert (
        since(dispatch, "pytest -q") == "Since the last failing run: 1 fixed (m.a), 1 new, 1 still failing."
    )


def test_a_test_named_as_passed_is_fixed_in_any_run(project, dispatch):
    since(dispatch, "pytest")
    project.write({"m.py": SOURCE.replace("0", "1", 1)})
    assert since(dispatch, "pytest -v test_a.py").endswith(": 1 fixed, 1 still failing, 2 may not have run.")


def test_a_skipped_test_is_not_fixed(project, dispatch):
    since(dispatch, "pytest")
    project.replace(
        "test_a.py", "def test_one", "import pytest\ndef test_new(): pass\n@pytest.mark.skip\ndef test_one"
    )
    assert since(dispatch, "pytest").endswith(": 3 still failing, 1 may not have run.")


def test_what_passed_in_between_is_not_still_failing(project, dispatch):
    since(dispatch, "pytest")
    project.write({"m.py": SOURCE.replace("0", "1")})
    since(dispatch, "pytest test_a.py")
    project.write(FILES)
    assert since(dispatch, "pytest") == "Since an earlier failing run: 4 failing as then."


def test_a_damaged_memory_is_replaced(project, dispatch):
    dispatch.state_of(FailureClusterer(project.root)).set("last_run", {"runner": "pytest", "causes": 3})
    assert since(dispatch, "pytest") == ""
    assert since(dispatch, "pytest").endswith("4 still failing.")
