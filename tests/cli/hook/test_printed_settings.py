"""The settings that `--print-settings` gives the user to paste."""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from agentsensors.adapters import _clis


def printed(hooks):
    status, output, errors = hooks.run(b"", "--print-settings", "--root", str(hooks.root))
    assert status == 0, errors
    return json.loads(output)["hooks"]


def before_hook(hooks):
    [group] = printed(hooks)["BeforeTool" if hooks.host == "gemini" else "PreToolUse"]
    return group.get("matcher", ""), group["hooks"][0]


@pytest.mark.parametrize("options", ["", "gate = true\nverify = true"])
@pytest.mark.parametrize(
    ("host", "read", "write"), [("claude", "Read", "Edit"), ("gemini", "read_file", "replace")]
)
def test_no_process_starts_before_a_read(hooks, options, read, write):
    hooks.configure(options)
    matcher, _ = before_hook(hooks)
    assert not re.search(matcher, read)
    assert all(re.search(matcher, tool) for tool in [write, hooks.shell, f"mcp__x__{read}", f"{read}Write"])


@pytest.mark.parametrize("host", ["claude"])
def test_only_the_events_that_a_middleware_needs_are_registered(hooks):
    assert not printed(hooks).keys() & {"Stop", "SubagentStop", "PostToolBatch"}
    hooks.configure("verify = true\ngate = true")
    assert printed(hooks).keys() >= {"Stop", "PostToolBatch", "UserPromptSubmit"}


@pytest.mark.parametrize("host", ["claude", "gemini"])
def test_a_middleware_that_declares_nothing_sees_every_call_first(hooks):
    hooks.use_pipeline("def own(call, context): return (yield call)\npipeline = Pipeline(own)")
    assert before_hook(hooks)[0] == ""


def test_the_user_is_told_when_the_pipeline_has_outgrown_the_settings(hooks):
    hooks.options = ["--without", re.search(r"--without (\S+)", before_hook(hooks)[1]["command"])[1]]
    assert "systemMessage" not in hooks.send("SessionStart", source="startup")
    hooks.configure("verify = true")
    assert "--print-settings again" in hooks.send("SessionStart", source="startup")["systemMessage"]


def test_asking_for_repeats_is_an_error(hooks):
    hooks.configure("repeats = true")
    status, _, errors = hooks.run(b"", "--print-settings", "--root", str(hooks.root))
    assert status == 2 and "RepeatFilter cannot be used" in errors
    text = "".join(f"setting_{n} = {n}\n" for n in range(200))
    replies = [hooks.after(line, text) for line in ("cat a.py", "cat ./a.py")]
    assert all(list(reply) == ["systemMessage"] and "RepeatFilter" in str(reply) for reply in replies)


@pytest.mark.parametrize("host", ["gemini"])
def test_a_slow_gate_refuses_before_gemini_would_drop_it(hooks):
    assert before_hook(hooks)[1]["timeout"] == 600_000
    hooks.use_pipeline(
        "import time\ndef slow(call, context):\n    time.sleep(60)\n    yield call\npipeline = Pipeline(slow)"
    )
    command = [sys.executable, "-m", "agentsensors", "hook", "gemini", *hooks.options, "--seconds", "6"]
    payload = json.dumps(hooks.payload("BeforeTool", **hooks.call("touch new.py")))
    done = subprocess.run(command, input=payload, capture_output=True, text=True)
    assert done.returncode == 2 and "ran out of time" in done.stderr


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_the_hook_for_windows_runs_in_powershell_and_fails_closed(hooks, monkeypatch):
    monkeypatch.setattr(_clis, "sys", SimpleNamespace(platform="win32"))
    hooks.root = hooks.root.rename(hooks.root.with_name("it's \u2019 $HOME"))
    hooks.configure("gate = true")
    line = before_hook(hooks)[1]["command"]
    event = "BeforeTool" if hooks.host == "gemini" else "PreToolUse"
    payload = json.dumps(hooks.payload(event, **hooks.call("touch new.py")))

    def run(line):
        command = ["pwsh", "-NoProfile", "-Command", line]
        return subprocess.run(command, input=payload, capture_output=True, text=True)

    assert hooks.is_refusal(json.loads(run(line).stdout))
    for program in ("false", "no-such-python"):
        done = run(line.replace(sys.executable, program))
        assert done.returncode == 2 and "the call was not run" in done.stderr
