import json
import subprocess

import pytest

from tests.cli.hook.test_faults import REDACT

LONG = "".join(f"line {n} of the log\n" for n in range(3000))


@pytest.fixture
def host():
    return "claude"


@pytest.fixture(params=["with the start hook", "without it"])
def project(request, hooks):
    if request.param == "with the start hook":
        hooks.send("SessionStart", source="startup")
    (hooks.root / "test_a.py").write_text("def test_a():\n    assert 1 + 1 == 3\n")
    return hooks


def read(hooks, content, call):
    response = {"type": "text", "file": {"filePath": "a.txt", "content": content, "startLine": 1}}
    fields = {"tool_name": "Read", "tool_input": {"file_path": "a.txt"}, "tool_response": response}
    return hooks.send("PostToolUse", tool_use_id=call, **fields).get("hookSpecificOutput")


@pytest.mark.parametrize(
    ("line", "status", "shown"),
    [
        ("pytest", 1, "read_output"),
        ("pytest -k nothing  # it's empty", 5, "empty"),
        ('pytest -q >/dev/null; echo "it\'s $?"', 0, "it's 1"),
        ("cat <<'EOF' && pytest -qk nothing\n$HOME }\nEOF", 5, "$HOME }"),
    ],
)
def test_a_captured_command_keeps_its_status_and_its_text(project, line, status, shown):
    (project.root / "test_b.py").write_text("def test_b():\n    assert False, 'long ' * 2000\n")
    reply = project.before(line)
    done = project.bash(reply)
    assert "permissionDecision" not in reply["hookSpecificOutput"]
    assert (done.returncode, done.stderr) == (status, "") and shown in done.stdout


def test_a_captured_command_keeps_the_state_of_its_shell(project):
    (project.root / "sub").mkdir()
    reply = project.before("pytest -q; cd sub; export HOME=/nowhere PYTHONPATH=/nowhere")
    done = project.bash(reply, then='echo "$PWD $HOME" >../state')
    assert (project.root / "state").read_text().endswith("/sub /nowhere\n")
    assert "test_a" in done.stdout and "hook failed" not in done.stdout + done.stderr


def test_with_the_start_hook_the_line_gains_only_a_comment(hooks):
    hooks.send("SessionStart", source="startup")
    line, comment = hooks.before("pytest -x")["hookSpecificOutput"]["updatedInput"]["command"].split("\n")
    assert line == "pytest -x" and comment.startswith("# ")


def test_the_output_is_shown_even_if_the_hook_then_fails(project):
    project.use_pipeline("pipeline = Pipeline(OutputFilter())")
    done = project.bash(project.before("rm own_hooks.py; pytest"))
    assert done.returncode == 1 and "1 failed" in done.stdout


def test_a_command_that_takes_over_its_shell_loses_no_output(project):
    line = "exec pytest"
    done = project.bash(project.before(line))
    reply = project.send("PostToolUseFailure", **project.call(line), error=f"Exit code 1\n{done.stdout}")
    assert done.returncode == 1 and "test_a" in project.text(reply)


def test_a_failing_command_is_redacted(project):
    project.use_pipeline(REDACT)
    done = project.bash(project.before("echo a secret >&2; false"))
    assert (done.returncode, done.stdout, done.stderr) == (1, "a ***\n", "")


def test_other_commands_and_background_tests_are_not_rewritten(hooks):
    assert hooks.before("make docs") == {}
    assert hooks.before("pytest", tool_input={"command": "pytest", "run_in_background": True}) == {}


def test_a_failure_that_cannot_be_replaced_is_not_said_to_be_cut(hooks):
    text = hooks.text(hooks.send("PostToolUseFailure", **hooks.call("./x"), error=f"Exit code 2\n{LONG}"))
    assert text.startswith("agentsensors cannot replace") and "line 1 of" not in text


def test_the_whole_of_an_output_that_claude_code_saved_is_used(hooks):
    (saved := hooks.root / "saved.txt").write_text(f"{LONG}the very end")
    response = {"stdout": LONG[:30_000], "stderr": "", "persistedOutputPath": str(saved)}
    output = hooks.after("./x", tool_response=response)["hookSpecificOutput"]["updatedToolOutput"]
    assert "the very end" in output["stdout"] and "persistedOutputPath" not in output
    assert "the very end" not in json.dumps(hooks.after("x", tool_name="mcp__x__y", tool_response=response))


def test_a_shortened_file_says_when_its_line_numbers_no_longer_hold(hooks):
    start = read(hooks, LONG, "first")
    assert start["updatedToolOutput"]["file"]["content"].startswith("line 0 of")
    assert "additionalContext" not in start
    hooks.use_pipeline(
        "def tail(call, context):\n    return ToolResult((yield call).text[-50:])\npipeline = Pipeline(tail)"
    )
    assert "left margin" in read(hooks, LONG, "second")["additionalContext"]


def test_an_image_survives_the_cut_of_the_text_beside_it(hooks):
    image = {"type": "image", "source": {"data": "AAAA"}}
    reply = hooks.after("", tool_name="mcp__x__y", tool_response=[{"type": "text", "text": LONG}, image])
    text, kept = reply["hookSpecificOutput"]["updatedToolOutput"]
    assert kept == image and len(text["text"]) < 20_000


def test_a_failed_test_command_fits_what_claude_code_keeps(project):
    (project.root / "build.log").write_text(LONG[:12_000])
    done = project.bash(project.before("cat build.log; pytest --no-such-option"))
    assert len(done.stdout) <= 10_000 and "read_output" in done.stdout and "no-such-option" in done.stdout


def test_a_structured_result_is_redacted_and_the_user_hears_of_one_that_cannot_be(hooks):
    hooks.use_pipeline(REDACT)
    reply = hooks.after("", tool_name="Task", tool_response={"task": {"output": "a secret"}})
    assert reply["hookSpecificOutput"]["updatedToolOutput"] == {"task": {"output": "a ***"}}
    call = hooks.call("") | {"tool_name": "mcp__x__y"}
    assert "could not redact" in hooks.send("PostToolUseFailure", **call, error="a secret")["systemMessage"]


def test_the_gate_follows_the_agent_into_a_worktree_and_out_of_a_removed_one(hooks, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=home, check=True, capture_output=True)

    home = hooks.root
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(home))
    hooks.configure("gate = true")
    (home / "generate.sh").write_text("echo x=1 > calc.py")
    hooks.root = home / ".claude/worktrees/one"
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Start"], ["worktree", "add", hooks.root]:
        git(*arguments)
    assert "calc.py" in hooks.execute("sh generate.sh")
    hooks.before("pwd")
    git("worktree", "remove", "--force", hooks.root)
    hooks.root = home
    assert "systemMessage" not in hooks.after("pwd")
