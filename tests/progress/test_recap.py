import json

import pytest

from agentsensors import Pipeline, Recap, ToolCall, ToolResult, VerifyGate, standard_pipeline

GREEN = "....\n4 passed in 0.10s\n"
RED = (
    "F...\n=========== short test summary info ===========\n"
    "FAILED tests/test_fees.py::test_tier - assert 1 == 2\n1 failed, 3 passed in 0.10s\n"
)


def shell(command, text="", exit_code=0):
    return ToolCall("bash", {"command": command}), ToolResult(text, exit_code=exit_code)


def edit(path, is_error=False):
    return ToolCall("edit_file", {"path": path}), ToolResult("Edited.", is_error=is_error)


def play(*steps, pipeline=None):
    results = []
    dispatch = (pipeline or Pipeline(Recap())).wrap(lambda call: results[-1])
    for call, result in steps:
        results.append(result)
        dispatch(call)
    return dispatch


def test_it_tells_what_still_holds():
    dispatch = play(
        shell("pytest", "bash: pytest: command not found", 127),
        edit("fees.py"),
        shell("mkdir -p docs && sed -i s/a/b/ tax.py"),
        edit("fees.py"),
        shell("python -m pytest -q", RED, 1),
    )
    assert dispatch.forget().splitlines() == [
        "Files edited: tax.py, fees.py",
        "Last test run: failed (1 failed, 3 passed), in tests/test_fees.py::test_tier.",
        "Test command that worked: python -m pytest -q",
        "Command that failed (exit code 127): pytest",
    ]


def test_it_outlasts_forgetting_and_a_restart():
    dispatch = play(edit("fees.py"))
    dispatch.forget()
    restarted = Pipeline(Recap()).bind([], state=json.loads(json.dumps(dispatch.state())))
    assert restarted.forget() == "Files edited: fees.py"


@pytest.mark.parametrize("step", [edit("fees.py"), shell("git stash")])
def test_a_verdict_from_before_an_edit_says_so(step):
    recap = play(shell("pytest -q", GREEN), step).forget()
    assert "Last test run: passed (4 passed). Files were edited after it." in recap


def test_a_green_run_does_not_outlive_one_that_cannot_be_read():
    recap = play(shell("pytest -q", GREEN), shell("pytest -x", "Killed", 137)).forget()
    assert "passed" not in recap and "Test command that worked: pytest -q" in recap


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [edit("fees.py", is_error=True)],
        [shell("grep -r nothing .", exit_code=1)],
        [shell("make", exit_code=2), shell("make")],
        [shell("cat old.log", GREEN)],
    ],
    ids=["no call", "failed edit", "empty search", "mended command", "saved log"],
)
def test_what_does_not_hold_is_left_out(steps):
    assert play(*steps).forget() == ""


def test_a_refused_call_does_not_count_wherever_the_recap_stands():
    def refuse(call, context):
        return ToolResult("Refused.", is_error=True)
        yield

    assert play(shell("rm fees.py"), pipeline=Pipeline(Recap(), refuse)).forget() == ""


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        (["pytest -q", "sh ../break.sh"], "Files were edited after it."),
        (["pytest -q && sh ../break.sh"], "Files were edited after it."),
        (
            ["sh ../break.sh", "git stash; pytest -q; git stash pop"],
            "It did not see the files as they are now.",
        ),
        (["sh ../break.sh", "pytest -q", "pytest -q -k halve"], "not seen to pass since: tests/test_add.py"),
    ],
)
def test_it_does_not_vouch_for_code_that_fails(agent_with, project, lines, told):
    (project.parent / "break.sh").write_text("sed -i 's/a + b/a - b/' calc.py")
    agent = agent_with(VerifyGate(project), Recap())
    for line in lines:
        agent.run(line)
    assert told in agent.dispatch.forget()


def test_an_edit_that_is_put_back_outdates_nothing(agent_with, project):
    agent = agent_with(VerifyGate(project), Recap())
    agent.run("pytest -q")
    agent.edit("a + b", "a - b")
    agent.run("git checkout calc.py")
    assert agent.dispatch.forget().splitlines()[0] == "Last test run: passed (2 passed)."


def test_without_a_root_a_script_may_have_edited():
    assert "may have been edited" in play(shell("pytest -q", GREEN), shell("./fix.sh")).forget()


def test_it_tells_of_a_checker_s_errors_until_they_are_gone():
    red = shell("mypy .", 'fees.py:3: error: Name "x" is not defined  [name-defined]\n', 1)
    assert "Errors from checkers: fees.py:3: name-defined" in play(edit("fees.py"), red).forget()
    green = shell("mypy .", "Success: no issues found in 1 source file\n")
    assert play(edit("fees.py"), red, green).forget() == "Files edited: fees.py"


def test_it_stays_short():
    steps = [shell(f"./step {number}\n{'x ' * 500}> out{number}.py", exit_code=1) for number in range(100)]
    dispatch = play(*steps)
    files, *commands = dispatch.forget().splitlines()
    assert files.startswith("Files edited most recently: out70.py, ") and len(commands) == 5
    assert len(json.dumps(dispatch.state())) < 8000


def test_the_standard_pipeline_adds_the_plan(agent_with, project):
    agent = agent_with(standard_pipeline(project))
    agent.call("read_file", path="calc.py")
    agent.call("submit_impact_plan", module_plan={"calc.py": "swap the terms"})
    agent.edit("a + b", "b + a")
    recap = agent.dispatch.forget()
    assert "swap the terms" in recap and "Files edited: calc.py" in recap
