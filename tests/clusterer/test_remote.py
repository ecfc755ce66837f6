"""The clusterer on a project that it reaches only through a shell."""

import subprocess

from agentsensors import FailureClusterer, Pipeline, ShellWorkspace, ToolCall, ToolResult
from agentsensors.testing import RecordingTool


def reporter(root, log):
    return Pipeline(FailureClusterer(root)).wrap(RecordingTool(ToolResult(log, exit_code=1)))


def test_a_report_is_the_same_as_a_local_one_and_takes_three_round_trips(example, settlement):
    lines, log = [], example[1]

    def run(line):
        lines.append(line)
        return subprocess.run(["sh", "-c", line], capture_output=True, text=True)

    settlement.commit()
    workspace = ShellWorkspace(run, settlement.root)
    for file, old, new in [("statement.py", '","', '";"'), ("settlement.py", "return 0", "return 1 - 1")]:
        settlement.replace(file, old, new)
        lines.clear()
        report = reporter(workspace, log)(ToolCall("run_tests")).text
        assert report == settlement.report(log) and "uncommitted edits" in report
        assert len(lines) <= 3


def test_the_log_passes_if_the_shell_fails(example):
    workspace = ShellWorkspace(lambda line: ToolResult("connection lost", exit_code=255), "/app")
    assert reporter(workspace, example[1])(ToolCall("run_tests")).text == example[1]
