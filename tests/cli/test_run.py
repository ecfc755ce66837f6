import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "docs/examples/settlement"
CLI = [sys.executable, "-m", "agentsensors"]
PYTEST = [sys.executable, "-m", "pytest", "--tb=short", "tests/test_validator.py"]


@pytest.fixture
def agentsensors(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def run(*arguments, stdin=b""):
        command = [*CLI, *arguments]
        return subprocess.run(command, input=stdin, cwd=project, env=env, capture_output=True)

    return run


def test_run_clusters_keeps_the_status_and_names_the_saved_log(agentsensors):
    done = agentsensors("run", "--", *PYTEST)
    report = done.stdout.decode()
    assert done.returncode == 1
    assert "RC-01 validator.validate_txns  validator.py:13  impacts 10 tests" in report
    log = Path(re.search(r"Raw log: (.*)", report)[1]).read_text()
    assert "10 failed, 90 passed" in log
    for encoded in (log.encode(), log.replace("\n", "\r\n").encode("utf-16")):
        assert (
            agentsensors("filter", stdin=encoded).stdout.split(b"Raw log")[0]
            == done.stdout.split(b"Raw log")[0]
        )


def test_run_can_trace(agentsensors):
    report = agentsensors("run", "--trace", "--", *PYTEST).stdout.decode()
    log = Path(re.search(r"Raw log: (.*)", report)[1]).read_text()
    assert "agentsensors trace" in log and "agentsensors trace" not in report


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


def test_run_can_confirm(tmp_path):
    (tmp_path / "calc.py").write_text("def double(n):\n    return n * 2\n")
    (tmp_path / "test_calc.py").write_text("import calc\n\ndef test_it():\n    assert calc.double(3) == 6\n")
    script = """git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first
        echo 'def double(n): return n' > calc.py; "$@" run --json --confirm -- "$1" -m pytest"""
    done = in_bash(tmp_path, script)
    assert done.returncode == 1
    assert "this failure goes away without your change to double" in json.loads(done.stdout)["experiment"]


def in_bash(folder, script):
    """Runs a script in which "$@" is the `agentsensors` command."""
    env = os.environ | {"XDG_CACHE_HOME": str(folder / ".cache"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        ["bash", "-c", script, "bash", *CLI], cwd=folder, env=env, capture_output=True, text=True
    )


def test_the_command_gets_the_callers_descriptors(tmp_path):
    assert in_bash(tmp_path, '"$@" run -- cat <(echo hi)').stdout == "hi\n"


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("run -- sh -c 'echo hi; exit 3' >&-", 3, "cannot write to standard output"),
        ("run -- echo hi >&-", 1, "cannot write to standard output"),
        ("run -- true >&-", 0, ""),
        ("run -- seq 100000 | true", 0, ""),
        ("run -- no-such-program 2>&-", 127, ""),
        ("filter <&-", 2, "cannot read a log from standard input"),
    ],
)
def test_a_closed_stream_costs_at_most_one_line(tmp_path, line, status, complaint):
    done = in_bash(tmp_path, f'"$@" {line}')
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", bool(complaint))
    assert complaint in done.stderr


def test_wrong_settings_are_told_before_the_command_runs(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.agentsensors]\nclusters = false\n")
    done = in_bash(tmp_path, '"$@" run -- touch ran')
    assert done.returncode == 2 and "clusters" in done.stderr
    assert not (tmp_path / "ran").exists()


@contextlib.contextmanager
def started(folder, *command):
    """`agentsensors run` in a process group of its own, once the command has made the file `up`."""
    with subprocess.Popen(
        [*CLI, "run", "--", *command],
        cwd=folder,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while not (folder / "up").exists():
                assert process.poll() is None
                time.sleep(0.05)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


COUNTS_SIGNALS = """
import pathlib, signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
pathlib.Path("up").touch()
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(f"{len(seen)} seen")
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_gets_a_signal_once_and_its_last_words_are_shown(tmp_path, send, number):
    with started(tmp_path, sys.executable, "-c", COUNTS_SIGNALS, str(int(number))) as process:
        send(process.pid, number)
        assert (process.communicate(timeout=30)[0], process.returncode) == (b"1 seen\n", 1)


def test_a_signal_ends_the_wait_for_a_server_that_holds_the_output(tmp_path):
    with started(tmp_path, "sh", "-c", "echo started; (sleep 0.3; touch up; sleep 60) &") as process:
        process.terminate()
        assert (process.communicate(timeout=30)[0], process.returncode) == (b"started\n", 143)
