"""The shared scenario, in each host's own tools."""

import json
import shlex
from pathlib import Path

from tests.adapters.scenario import Scenario

DATA = Path(__file__).parent / "data"


class ShellScenario(Scenario):
    def read(self, path):
        return self.shell(f"cat {path}")

    def write(self, path, content):
        return self.shell(f"cat > {path} <<'EOF'\n{content}EOF")

    def added(self, name, arguments):
        if name == "submit_impact_plan":
            return self.shell(f"agentsensors {name} {shlex.quote(json.dumps(arguments['module_plan']))}")
        return self.shell(f"agentsensors {name} {arguments['handle']} --search '{arguments['search']}'")


class ClaudeScenario(ShellScenario):
    def shell(self, command):
        return "Bash", {"command": command}

    def read(self, path):
        return "Read", {"file_path": str(self.root / path)}

    def write(self, path, content):
        return "Write", {"file_path": str(self.root / path), "content": content}


class CodexScenario(ShellScenario):
    """For Codex's default model, which calls its tools from a script."""

    def call(self, tool, argument):
        lines = [
            '// @exec: {"yield_time_ms": 120000}',
            f"const result = await tools.{tool}({json.dumps(argument)});",
            "text(`Process exited with code ${result.exit_code}\\n${result.output?.slice(-5000)}`);",
        ]
        return "exec", "\n".join(lines)

    def shell(self, command):
        return self.call("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def write(self, path, content):
        added = "".join(f"+{line}\n" for line in content.splitlines())
        return self.call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch")


class OlderCodexScenario(CodexScenario):
    """For a model that calls its tools directly."""

    def call(self, tool, argument):
        return tool, argument


class GeminiScenario(ShellScenario):
    def shell(self, command):
        return "run_shell_command", {"command": command}

    def read(self, path):
        return "read_file", {"file_path": path}

    def write(self, path, content):
        return "write_file", {"file_path": path, "content": content}


SCENARIOS = {"claude": ClaudeScenario, "codex": CodexScenario, "gemini": GeminiScenario}
