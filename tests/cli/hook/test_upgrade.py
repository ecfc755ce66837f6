"""A conversation that the hooks of release 0.2.0 began. The data is the folder that they left.

They saw `cat calc.py`, a `seq 400` that was cut, a plan for calc.py, an edit of it, and the start of `ls`.
"""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from agentsensors._cli import main
from agentsensors._cli.conversations import SavedConversation
from tests.cli.hook.scenarios import DATA


@pytest.fixture
def host():
    return "claude"


@pytest.fixture(autouse=True)
def old_folder(hooks):
    hooks.configure("gate = true\nverify = true")
    (hooks.root / "calc.py").write_text("x = 2\n")
    (hooks.root / "test_calc.py").write_text("def test_x(): ...\n")
    folder = shutil.copytree(DATA / "claude-one-0.2.0", SavedConversation("claude", "one").folder)
    with closing(sqlite3.connect(folder / "records.sqlite")) as records:
        records.executescript(
            (folder / "records.sql").read_text().replace("/example", str(hooks.root.parent))
        )


def test_the_plan_holds(hooks):
    assert hooks.before("echo x = 3 > calc.py") == {}
    assert hooks.is_refusal(hooks.before("echo x = 3 > other.py"))


def test_a_cut_is_read_back(hooks):
    assert "\n201\n" in hooks.both("agentsensors read_output 079c7f8c11 --start_line 200 --end_line 202")


def test_the_edit_is_still_unverified_and_in_the_recap(hooks):
    assert "calc.py" in hooks.text(hooks.send("Stop"))
    assert "Files edited: calc.py" in hooks.text(hooks.send("SessionStart", source="compact"))


def test_the_waiting_call_ends_and_the_ledger_goes_on(hooks, capsys):
    assert hooks.after("ls", "calc.py") == {}
    assert main(["ledger", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tools"]["Bash"]["calls"] == 4
