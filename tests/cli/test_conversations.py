import json
import os
import subprocess
import sys
import time

import pytest

from agentsensors import Pipeline, ToolCall, ToolResult
from agentsensors._cli import main
from agentsensors._cli.conversations import KEPT_DAYS, SavedConversation, conversations_folder

WORKER = """
from agentsensors import Pipeline, ToolCall, ToolResult
from agentsensors._cli.conversations import SavedConversation
for _ in range(25):
    saved = SavedConversation("claude", "shared")
    dispatch = Pipeline().wrap(lambda call: ToolResult("text"), state=saved.load())
    dispatch(ToolCall("look"))
    saved.save(dispatch.state())
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def converse(name, calls=1):
    saved = SavedConversation("claude", name)
    dispatch = Pipeline().wrap(lambda call: ToolResult("text"), state=saved.load())
    for _ in range(calls):
        dispatch(ToolCall("look"))
        saved.save(dispatch.state())
    return saved


def calls_in(capsys, *arguments):
    assert main(["ledger", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)["tools"]["look"]["calls"]


def test_parallel_processes_lose_no_change(capsys):
    workers = [subprocess.Popen([sys.executable, "-c", WORKER]) for _ in range(4)]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert calls_in(capsys) == 100


@pytest.mark.parametrize("name", ["plain", "../../outside", "x" * 500, "\ud800"])
def test_any_id_gets_a_private_folder_in_the_cache(name):
    folder = converse(name).folder
    assert folder.parent == conversations_folder()
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


def test_a_new_conversation_sweeps_away_those_long_over():
    old, resumed = converse("old").folder, converse("resumed").folder
    for folder in (old, resumed):
        os.utime(folder, (0, time.time() - (KEPT_DAYS + 1) * 24 * 3600))
    converse("resumed")
    converse("new")
    assert (old.exists(), resumed.exists()) == (False, True)


def test_the_ledger_of_a_conversation_is_found_by_a_part_of_its_id(capsys):
    converse("abc", calls=2)
    converse("abc-child", calls=3)
    assert (calls_in(capsys, "abc"), calls_in(capsys, "child")) == (2, 3)
    assert main(["ledger", "--list"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2
    assert (main(["ledger", "ab"]), main(["ledger", "zz"])) == (2, 2)
    assert "could be any of" in capsys.readouterr().err


def test_a_damaged_file_is_named(capsys):
    (converse("one").folder / "records.sqlite").write_text("not a database" * 100)
    assert main(["ledger"]) == 2
    assert "records.sqlite cannot be used" in capsys.readouterr().err
