import pytest

from agentsensors import Pipeline, PlanLockGate, RepeatFilter, TokenBudget, ToolCall, ToolResult
from agentsensors.testing import RecordingTool


def has_read(agent, path="alone.py", turn=None):
    return not agent.submit({path: "no change"}, turn).is_error


@pytest.mark.parametrize(
    "line",
    [
        "cat alone.py",
        "head -n 3 alone.py",
        "sed -n '1,2p' ./alone.py",
        "nl -ba alone.py | sed -n 1,20p",
        "awk 'NR<=2 {print NR\": \"$0}' alone.py",
        "grep -n '' alone.py",
        "cat < alone.py",
        "cd pay && cat ../alone.py",
        "cat *.py",
        "find . -name '*.py' -exec cat {} +",
        "for f in shop alone; do cat $f.py; done",
        "bash -lc 'ls; cat alone.py'",
        'show() { echo "== $1"; cat "$1"; }; show shop.py; show alone.py',
        "cat alone.py missing.py",
        "cat missing.py 2>/dev/null || cat alone.py",
    ],
)
def test_a_line_that_shows_the_file_counts(agent, line):
    agent.really(line)
    assert has_read(agent)


@pytest.mark.parametrize(
    "line",
    [
        "grep -n ALONE alone.py",
        "sed -n '/ALONE/p' alone.py",
        "awk '/ALONE/' alone.py",
        "cat alone.py | wc -l",
        "cat alone.py | grep ALONE",
        "cat alone.py > /dev/null; echo done",
        "x=$(cat alone.py); echo done",
        "head -n 0 alone.py; echo done",
        "sed -n 90,99p alone.py",
        "cd pay; cat alone.py; true",
        "cat shop.py || cat alone.py",
        "cat shop.py alone.py | head -n 3",
        "false && cat alone.py",
        "echo cat alone.py",
    ],
)
def test_a_line_that_does_not_show_it_does_not(agent, line):
    agent.really(line)
    assert agent.tool.names == ["execute"]
    assert not has_read(agent)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Read", {"file_path": "alone.py", "limit": 2}),
        ("str_replace_based_edit_tool", {"command": "view", "path": "alone.py"}),
        ("read_multiple_files", {"paths": ["shop.py", "alone.py"]}),
        ("read_many_files", {"include": ["**/*.py"]}),
        ("exec_command", {"cmd": "cat ../alone.py", "workdir": "pay"}),
    ],
)
def test_other_agents_tools_count(agent, name, args):
    agent.call(name, **args)
    assert has_read(agent)


@pytest.mark.parametrize(
    "reply",
    [
        ToolResult("too large", is_error=True),
        ToolResult("oops", exit_code=1),
        "Error: the file is too large",
        "[Errno 13] Permission denied: 'alone.py'",
        {"stdout": "", "stderr": "oops", "exit_code": 1},
        {"error": "too large"},
        "Could not read the file.",
        "File content (40000 tokens) exceeds maximum allowed tokens (25000).",
        "Warning: the file exists but is shorter than the provided offset (90).",
        "Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:\n",
    ],
)
@pytest.mark.parametrize("text", ["ALONE = True\n", "a=1\n"])
def test_a_failed_read_does_not_count(root, reply, text):
    (root / "alone.py").write_text(text)
    dispatch = Pipeline(PlanLockGate(root)).wrap(RecordingTool(reply))
    dispatch(ToolCall("read_file", {"path": "alone.py"}))
    assert dispatch(ToolCall("submit_impact_plan", {"module_plan": {"alone.py": "edit"}})).is_error


@pytest.mark.parametrize("text", ["", "Error codes are listed here.\n", '{"exit_code": 1, "output": "x"}'])
def test_a_file_that_looks_like_a_failure_counts(agent, root, text):
    (root / "odd.txt").write_text(text)
    agent.read("odd.txt")
    assert has_read(agent, "odd.txt")


@pytest.mark.parametrize("data", [b"", b"\n", "caf\xe9\n".encode("latin-1"), "text".encode("utf-16")])
def test_a_file_that_read_tools_fail_on_counts_once_it_is_asked_for(root, data):
    (root / "odd.txt").write_bytes(data)
    dispatch = Pipeline(PlanLockGate(root)).wrap(RecordingTool(ToolResult("cannot", is_error=True)))
    plan = ToolCall("submit_impact_plan", {"module_plan": {"odd.txt": "edit"}})
    assert dispatch(plan).is_error
    dispatch(ToolCall("read_file", {"path": "odd.txt"}))
    assert not dispatch(plan).is_error


def test_a_binary_file_needs_no_read(agent, root):
    (root / "logo.png").write_bytes(b"\x89PNG\0\0")
    assert has_read(agent, "logo.png")


def test_a_range_past_the_end_does_not_count(root):
    dispatch = Pipeline(PlanLockGate(root)).wrap(RecordingTool(lambda call: ToolResult("")))
    dispatch(ToolCall("read_file", {"path": "alone.py", "offset": 90}))
    assert dispatch(ToolCall("submit_impact_plan", {"module_plan": {"alone.py": "edit"}})).is_error


def test_a_read_counts_only_from_the_next_turn(agent):
    agent.read("alone.py", turn=1)
    assert "only in this turn" in agent.submit({"alone.py": "edit"}, turn=1).text
    agent.read("alone.py", turn=2)
    assert has_read(agent, turn=2)


@pytest.mark.parametrize("is_outside", [True, False])
def test_a_read_that_a_budget_withholds_does_not_count(start, root, is_outside):
    (root / "long.txt").write_text("a line of words\n" * 2000)
    budget = TokenBudget(per_result=300, total=1000)
    agent = start(budget) if is_outside else start(inner=[budget])
    for _ in range(10):
        agent.read("long.txt")
    assert "ALONE" not in agent.call("read_file", path="alone.py").text
    agent.submit({"alone.py": "no change"})
    assert agent.gate.plan(agent.dispatch) is None
    agent.submit({"long.txt": "no change"})
    assert agent.gate.plan(agent.dispatch) == {"long.txt": "no change"}


def test_after_a_cd_a_relative_path_may_mean_another_folders_file(root):
    (root / "pay/alone.py").write_text("OTHER = 'in pay'\n")
    dispatch = Pipeline(PlanLockGate(root)).wrap(RecordingTool("OTHER = 'in pay'\n"))
    for line in ("cd pay", "cat alone.py"):
        dispatch(ToolCall("bash", {"command": line}))
    for path, is_read in [("alone.py", False), ("pay/alone.py", True)]:
        assert dispatch(ToolCall("submit_impact_plan", {"module_plan": {path: "edit"}})).is_error != is_read


def test_a_read_that_is_all_repeats_counts(start, root):
    (root / "long.txt").write_text("".join(f"Line {number} of a long file.\n" for number in range(90)))
    agent = start(inner=[RepeatFilter()])
    agent.read("long.txt")
    agent.gate.lock(agent.dispatch)
    assert "Line 45" not in agent.call("read_file", path="long.txt").text
    assert has_read(agent, "long.txt")


def test_a_read_that_is_blocked_further_out_does_not_count(start):
    def block(call, context):
        result = yield call
        return ToolResult("Blocked.", is_error=True) if call.name == "read_file" else result

    agent = start(block)
    agent.read("alone.py")
    assert not has_read(agent)
