"""A whole task, from a refused write to a planned one, in the tools of each popular agent."""

import json

import pytest

from agentsensors import Pipeline, PlanLockGate, ToolCall, ToolResult
from agentsensors.testing import RecordingTool

EDITOR = "str_replace_based_edit_tool"
PATCH = "*** Begin Patch\n*** Update File: @\n-a\n+b\n*** End Patch"
READS = [
    ("Read", {"file_path": "@"}),
    ("Bash", {"command": "cat @"}),
    ("exec_command", {"cmd": "sed -n '1,200p' @", "workdir": "."}),
    ("shell", {"command": ["bash", "-lc", "cat -n @"]}),
    ("run_shell_command", {"command": "head -50 @", "dir_path": "."}),
    ("read_file", {"file_path": "@", "offset": 0}),
    ("read_many_files", {"include": ["@", "notes.md"]}),
    ("terminal", {"commands": ["ls", "cat @"]}),
    (EDITOR, {"command": "view", "path": "@"}),
    ("mcp__fs__read_multiple_files", {"paths": ["shop.py", "@"]}),
    ("read_files", {"files": [{"path": "@", "start_line": 1}]}),
    ("run_commands", {"commands": [{"command": "cat", "args": ["@"]}]}),
]
WRITES = [
    ("Edit", {"file_path": "@"}),
    ("NotebookEdit", {"notebook_path": "@"}),
    ("apply_patch", {"input": PATCH}),
    ("apply_patch", {"command": ["apply_patch", PATCH]}),
    ("shell", {"command": ["apply_patch", PATCH]}),
    ("replace", {"file_path": "@"}),
    ("file_delete", {"file_path": "@"}),
    ("copy_file", {"source_path": "notes.md", "destination_path": "@"}),
    ("terminal", {"commands": ["cd pay", "touch ../@"]}),
    (EDITOR, {"command": "str_replace", "path": "@"}),
    ("mcp__fs__edit_file", {"path": "@", "edits": [{"oldText": "a"}]}),
    ("editor", {"path": "@"}),
    ("run_commands", {"commands": ["ls", "rm @"]}),
]
FORMATS = {
    "cat -n": lambda path, lines: "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, 1)),
    "arrows": lambda path, lines: "\n".join(f"{number}\u2192{line}" for number, line in enumerate(lines, 1)),
    "L": lambda path, lines: "\n".join(f"L{number}: {line}" for number, line in enumerate(lines, 1)),
    "grep": lambda path, lines: "\n".join(f"{path}:{number}:{line}" for number, line in enumerate(lines, 1)),
    "header, cut": lambda path, lines: f"--- {path} ---\n{lines[0]}\n[truncated]",
    "json": lambda path, lines: json.dumps([{"query": path, "result": "\n".join(lines)}]),
}


def call(tool, path):
    name, args = tool
    return ToolCall(name, json.loads(json.dumps(args).replace("@", path)))


def submit(dispatch, path):
    return dispatch(ToolCall("submit_impact_plan", {"module_plan": {path: "edit"}}))


@pytest.mark.parametrize("reply", ["ok", "", "errors.py, 3 lines"])
@pytest.mark.parametrize("read", READS, ids=lambda tool: tool[0])
def test_a_read_counts_whatever_a_fake_replies(root, read, reply):
    dispatch = Pipeline(PlanLockGate(root)).wrap(lambda call: ToolResult(reply))
    assert submit(dispatch, "alone.py").is_error
    dispatch(call(read, str(root / "alone.py")))
    assert not submit(dispatch, "alone.py").is_error


@pytest.mark.parametrize("write", WRITES, ids=lambda tool: tool[0])
def test_a_write_waits_for_the_plan_and_keeps_to_it(agent, write):
    assert agent.dispatch(call(write, "alone.py")).is_error
    agent.unlock("alone.py")
    assert agent.dispatch(call(write, "shop.py")).is_error
    assert agent.tool.names == ["read_file"]
    assert not agent.dispatch(call(write, "alone.py")).is_error


@pytest.mark.parametrize("show", FORMATS.values(), ids=FORMATS)
def test_of_several_files_those_count_that_came_back(root, show):
    reply = show("alone.py", (root / "alone.py").read_text().splitlines())
    dispatch = Pipeline(PlanLockGate(root)).wrap(RecordingTool(reply))
    dispatch(ToolCall("read_multiple_files", {"paths": ["alone.py", "notes.md"]}))
    assert submit(dispatch, "notes.md").is_error
    assert not submit(dispatch, "alone.py").is_error


def test_a_folder_given_to_read_many_files_shows_its_files(agent):
    agent.call("read_many_files", include=["tests/"])
    assert not submit(agent.dispatch, "tests/test_fees.py").is_error
