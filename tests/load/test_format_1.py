"""Every release must open what 0.1.0 saved. Never remake the files in data/format-1: add a folder instead.

They hold a conversation of `Project` that sent READ, TEST, SEARCH and PLAN, each in a turn of its own.
"""

import json
import shutil
from pathlib import Path

import attrs
import pytest

from agentsensors import ToolCall
from agentsensors.testing import run_script
from tests.load.project import LOG, PLAN, TEST, WRITE

DATA = Path(__file__).parent / "data" / "format-1"


@pytest.fixture
def dispatch(project):
    shutil.copytree(DATA / "outputs", project.outputs)
    return project.open(json.loads((DATA / "state.json").read_text()))


def test_the_plan_and_the_reads_still_stand(project, dispatch):
    assert project.gate.plan(dispatch) == {"fees.py": "divide by 100"}
    results = run_script(dispatch, WRITE, attrs.evolve(WRITE, args={"path": "other.py"}), PLAN)
    assert [result.is_error for result in results] == [False, True, False]


def test_the_budget_and_the_ledger_go_on(project, dispatch):
    assert project.budget.remaining(dispatch) == 4508
    assert dispatch.ledger().total.calls == 4 and dispatch.ledger().tools["grep"].tokens_out == 394


def test_the_clusterer_remembers_the_last_run(dispatch):
    assert "1 still failing" in dispatch(TEST).text


def test_the_outputs_can_be_read(dispatch):
    def read(handle, **options):
        return dispatch(ToolCall("read_output", {"handle": handle, **options})).text

    assert read("3c06ddcc92", end_line=4).startswith(LOG[:180])
    assert read("516bf09012", start_line=400).startswith("match 3159681 é\r\n")
