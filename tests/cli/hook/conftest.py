import io
import json
import os
import subprocess
import sys

import pytest

from agentsensors._cli import main
from tests.adapters.scenario import ENVIRONMENT


@pytest.fixture(params=["claude", "codex", "gemini"])
def host(request):
    return request.param


class Hooks:
    """Plays a host's part: sends payloads to `agentsensors hook`, and reads the replies."""

    def __init__(self, host, root, monkeypatch, capsys):
        self.host, self.root, self.options = host, root, []
        self.shell = "run_shell_command" if host == "gemini" else "Bash"
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def run(self, data, *options):
        """The status, output and errors of one hook."""
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return main(["hook", self.host, *self.options, *options]), *self._capsys.readouterr()

    def payload(self, event, **fields):
        return {"hook_event_name": event, "session_id": "one", "cwd": str(self.root), **fields}

    def send(self, event, **fields):
        status, output, errors = self.run(json.dumps(self.payload(event, **fields)).encode())
        assert status == 0, errors
        return json.loads(output)

    def call(self, line):
        """The fields of a payload about a shell line."""
        identity = {} if self.host == "gemini" else {"tool_use_id": line}
        return {"tool_name": self.shell, "tool_input": {"command": line}, **identity}

    def before(self, line, **fields):
        return self.send("BeforeTool" if self.host == "gemini" else "PreToolUse", **self.call(line) | fields)

    def after(self, line, output="", **fields):
        event, response = {
            "claude": ("PostToolUse", {"stdout": output, "stderr": "", "interrupted": False}),
            "codex": ("PostToolUse", output),
            "gemini": ("AfterTool", {"llmContent": f"Output: {output}"}),
        }[self.host]
        return self.send(event, **self.call(line) | {"tool_response": response} | fields)

    def both(self, line, output="", **fields):
        """What the hooks give the model for a command, or nothing if they leave its output alone."""
        if text := self.text(self.before(line, **fields)):
            return text
        return self.text(self.after(line, output, **fields))

    def execute(self, line):
        """As `both`, for a command that really runs."""
        if self.is_refusal(reply := self.before(line)):
            return self.text(reply)
        done = subprocess.run(line, shell=True, cwd=self.root, capture_output=True, text=True)
        return self.text(self.after(line, done.stdout))

    def bash(self, reply, then=":"):
        """Run a rewritten line as Claude Code does: after its environment file, and in the same shell."""
        line = reply["hookSpecificOutput"]["updatedInput"]["command"]
        script = f'[ -f "$CLAUDE_ENV_FILE" ] && . "$CLAUDE_ENV_FILE"\n{line}\nstatus=$?; {then}; exit $status'
        env = os.environ | ENVIRONMENT
        return subprocess.run(["bash", "-c", script], cwd=self.root, env=env, capture_output=True, text=True)

    def configure(self, text):
        (self.root / "pyproject.toml").write_text(f"[tool.agentsensors]\n{text}\n")

    def use_pipeline(self, source):
        (self.root / "own_hooks.py").write_text(f"import attrs\nfrom agentsensors import *\n{source}")
        self.options = ["--pipeline", "own_hooks:pipeline"]

    @staticmethod
    def is_refusal(reply):
        return "deny" in (
            reply.get("decision"),
            reply.get("hookSpecificOutput", {}).get("permissionDecision"),
        )

    @staticmethod
    def text(reply):
        fields = reply | reply.get("hookSpecificOutput", {})
        output = fields.get("updatedToolOutput", {})
        texts = [output.get("stdout"), output.get("file", {}).get("content")]
        texts += map(fields.get, ["reason", "permissionDecisionReason", "additionalContext", "stopReason"])
        line = fields.get("updatedInput", {}).get("command", "")
        if line.startswith("printf"):  # how Codex gets the answer to one of our commands
            texts.append(subprocess.run(["sh", "-c", line], capture_output=True, text=True).stdout)
        return "\n".join(filter(None, texts))


@pytest.fixture
def hooks(host, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "the user's cache"))
    monkeypatch.setenv("CLAUDE_ENV_FILE", str(tmp_path / "environment.sh"))
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "work").mkdir()
    yield Hooks(host, tmp_path / "work", monkeypatch, capsys)
    sys.modules.pop("own_hooks", None)
