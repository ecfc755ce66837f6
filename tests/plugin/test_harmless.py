"""The experiment leaves the checkout and the session alone, and keeps to its limit."""

import os
import subprocess
import time
from xml.etree import ElementTree

import pytest

HANGS_WHEN_PUT_BACK = """
import os, pathlib, time

def wait():
    pathlib.Path(os.environ["PID_FILE"]).write_text(str(os.getpid()))
    time.sleep(100)
"""


def contents(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def hanging(project, tmp_path):
    """A project whose one trial hangs, after it has written its process id."""
    project.commit(
        {"slow.py": HANGS_WHEN_PUT_BACK, "test_it.py": "import slow\ndef test_it(): slow.wait()\n"}
    )
    project.write({"slow.py": "def wait():\n    raise ValueError\n"})
    project.env["PID_FILE"] = str(tmp_path / "pid")
    return project


def test_no_file_of_the_checkout_or_of_git_changes(shop):
    shop.edit("shop.py", ("RATE = 2", "RATE = 3"))
    os.utime(shop.root / "test_shop.py", (1, 1))  # which plain `git status` would write into the index
    before = contents(shop.root)
    assert shop.confirm("-p", "no:cacheprovider").confirmed
    assert contents(shop.root) == before


def test_the_sessions_reports_cache_and_temporary_files_stay(shop, tmp_path):
    shop.commit({"test_file.py": "def test_file(tmp_path):\n    (tmp_path / 'kept').touch()\n"})
    shop.edit("shop.py", ("RATE = 2", "RATE = 3"))
    report, base = tmp_path / "report.xml", tmp_path / "base"
    assert shop.confirm(f"--junitxml={report}", f"--basetemp={base}", "--lf", "--", ".").confirmed
    assert ElementTree.parse(report).find("testsuite").get("tests") == "3"
    assert list(base.glob("*/kept"))
    assert "test_total" in (shop.root / ".pytest_cache/v/cache/lastfailed").read_text()
    assert "1 failed, 2 passed" in shop.log.splitlines()[-1]


def test_a_passing_session_prints_nothing(shop):
    shop.confirm(status=0)
    assert "agentsensors" not in shop.log


def test_the_limit_is_told(hanging):
    experiment = hanging.confirm("--agentsensors-confirm-seconds=1")
    assert experiment.note == "The experiment hit its limit of 1 s, with 1 of 1 failures untested."
    assert not experiment.confirmed


def test_a_kill_ends_the_trial_and_changes_nothing(hanging, tmp_path):
    before, pid_file = contents(hanging.root), tmp_path / "pid"
    command = [*hanging.command, "-p", "no:cacheprovider"]
    with subprocess.Popen(command, cwd=hanging.root, env=hanging.env, stdout=subprocess.DEVNULL) as session:
        while not (pid_file.exists() and pid_file.read_text()):
            assert session.poll() is None
            time.sleep(0.05)
        session.kill()
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid_file.read_text()], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            break
        time.sleep(0.05)
    else:
        pytest.fail("The trial outlived its session.")
    assert contents(hanging.root) == before


@pytest.mark.parametrize("outer", [None, {".gitignore": "inner\n"}], ids=["no-git", "ignored"])
def test_without_a_commit_the_log_says_why_nothing_ran(project, outer):
    if outer:
        project.commit(outer)
    project.write({"inner/test_it.py": "def test_it():\n    assert False\n"})
    experiment = project.confirm(folder="inner")
    assert experiment.note.startswith("No experiment ran: git finds no commit of")
    assert [group.preexisting for group in experiment.groups] == [False]
