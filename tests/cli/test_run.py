import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "docs/examples/settlement"
PYTEST = [sys.executable, "-m", "pytest", "--tb=short", "tests/test_validator.py"]


@pytest.fixture
def agentsensors(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def run(*arguments, stdin=b""):
        command = [sys.executable, "-m", "agentsensors", *arguments]
        return subprocess.run(command, input=stdin, cwd=project, env=env, capture_output=True)

    return run


def test_run_clusters_keeps_the_status_and_names_the_saved_log(agentsensors):
    done = agentsensors("run", "--", *PYTEST)
    report = done.stdout.decode()
    assert done.returncode == 1
    assert "RC-01 validator.validate_txns  validator.py:13  impacts 10 tests" in report
    log = Path(report.rpartition("Full log: ")[2].strip()).read_text()
    assert "10 failed, 90 passed" in log
    for encoded in (log.encode(), log.replace("\n", "\r\n").encode("utf-16")):
        assert (
            agentsensors("filter", stdin=encoded).stdout.split(b"Full log")[0]
            == done.stdout.split(b"Full log")[0]
        )


def test_run_can_trace(agentsensors):
    assert b"call graph, trace" in agentsensors("run", "--trace", "--", *PYTEST).stdout


def test_json_lists_the_failures(agentsensors):
    report = json.loads(agentsensors("run", "--json", "--", *PYTEST).stdout)
    assert report["summary"]["failed"] == 10
    assert Path(report["full_output"]).is_file()


def test_other_output_passes_byte_for_byte(agentsensors):
    data = b"\xff\xfeno \x00 test \x1b[31mrun\r\n\x80"
    assert agentsensors("filter", stdin=data).stdout == data
    done = agentsensors("run", "--", sys.executable, "-c", "print('hello'); raise SystemExit(7)")
    assert (done.stdout, done.returncode) == (b"hello\n", 7)


def test_a_command_that_is_missing_or_killed_exits_as_in_a_shell(agentsensors):
    missing = agentsensors("run", "--", "no-such-program")
    assert missing.returncode == 127
    assert b"cannot run no-such-program" in missing.stderr
    assert (
        agentsensors("run", "--", sys.executable, "-c", "import os; os.kill(os.getpid(), 9)").returncode
        == 137
    )
    assert b"run needs a command" in agentsensors("run").stderr


def test_a_cache_that_cannot_be_written_costs_one_line(agentsensors, tmp_path):
    (tmp_path / "cache").write_text("a file")
    done = agentsensors("run", "--", *PYTEST)
    assert b"RC-01" in done.stdout and b"Full log" not in done.stdout
    assert done.stderr.startswith(b"agentsensors: ") and done.stderr.count(b"\n") == 1
