"""Every release must open what 0.2.0 saved. Never remake the files in data/0.2.0: add a folder instead.

They hold a conversation behind `VerifyGate` and the standard pipeline: a green run, READ, PLAN, a write, a
failing run, SEARCH, another write, and a script that has begun and not finished.
"""

import json
import shutil
from pathlib import Path

import attrs
import pytest

from agentsensors import DirectoryStore, Pipeline, PlanLockGate, ToolCall, standard_pipeline
from tests.load.project import LOG, WRITE

DATA = Path(__file__).parent / "data" / "0.2.0"


@pytest.fixture
def pipeline(project):
    shutil.copytree(DATA / "outputs", project.outputs)
    with (project.root / "fees.py").open("a") as source:
        source.write("# 2\n")
    return Pipeline(standard_pipeline(project.root, verify=True), store=DirectoryStore(project.outputs))


@pytest.fixture
def dispatch(project, pipeline):
    return pipeline.wrap(project.tool, state=json.loads((DATA / "state.json").read_text()))


def test_the_plan_still_stands(pipeline, dispatch):
    assert pipeline.find(PlanLockGate).plan(dispatch) == {"fees.py": "divide by 100"}
    assert not dispatch(WRITE).is_error
    assert dispatch(attrs.evolve(WRITE, args={"path": "other.py"})).is_error


def test_the_edit_and_the_failure_are_still_known(dispatch):
    for text in (dispatch.objection(), dispatch.forget()):
        assert "fees.py" in text.replace("test_fees.py", "") and "test_fees.py::test_fee" in text


def test_the_ledger_goes_on_and_the_outputs_can_be_read(dispatch):
    assert attrs.astuple(dispatch.ledger().total) == (7, 0, 8450, 4122)
    assert dispatch(ToolCall("read_output", {"handle": "3c06ddcc92", "end_line": 4})).text.startswith(
        LOG[:180]
    )


def test_a_call_that_had_begun_can_finish(dispatch):
    result = dispatch.resume(json.loads((DATA / "pending.json").read_text())).finish("Deployed.")
    assert result.text.startswith("Deployed.") and not result.is_error
