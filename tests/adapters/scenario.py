"""One story for every host, on real files and with real pytest. It imports no framework.

A failing run becomes root causes, an early write is refused, a plan opens it, and a cut is read back:

    scenario = Scenario(tmp_path)
    # Run the host with scenario.pipeline() and scenario.tools, or with its own tools in scenario.root.
    # Its scripted model answers each request with scenario.next_call(the tool results so far).
    scenario.check(the tool results that reached the model)

For a host with other tools, subclass it and override `shell`, `read`, `write` or `added`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from agentsensors import Pipeline, standard_pipeline

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "settlement"
MODULES = ["validator.py", "settlement.py", "statement.py"]
TEST_COMMAND = "pytest --tb=short -p no:cacheprovider"

# What a host's shell needs to find this environment's pytest, and to start it without others' plugins.
ENVIRONMENT = {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}


class Scenario:
    """A copy of the example project, the calls that a model makes in it, and what must come of them."""

    def __init__(self, folder):
        self.root = folder / "project"
        if not self.root.exists():  # or a second process goes on with the story
            shutil.copytree(EXAMPLE, self.root, ignore=shutil.ignore_patterns("__pycache__"))
        self.edited = (EXAMPLE / "validator.py").read_text() + "# Reviewed.\n"

    def pipeline(self, root=None, **options):
        return Pipeline(standard_pipeline(root or self.root), **options)

    @property
    def tools(self):
        """Plain functions, for a host that has no tools of its own."""

        def read_file(path: str) -> str:
            """Read a file.

            Args:
                path: The file, relative to the project.
            """
            return (self.root / path).read_text()

        def write_file(path: str, content: str) -> str:
            """Write a file.

            Args:
                path: The file, relative to the project.
                content: Its new text.
            """
            (self.root / path).write_text(content)
            return f"Wrote {path}."

        def bash(command: str) -> dict:
            """Run a shell command in the project.

            Args:
                command: The command line.
            """
            env = os.environ | ENVIRONMENT
            done = subprocess.run(command, shell=True, cwd=self.root, env=env, capture_output=True, text=True)
            return {"stdout": done.stdout, "stderr": done.stderr, "exit_code": done.returncode}

        return [read_file, write_file, bash]

    def shell(self, command):
        return "bash", {"command": command}

    def read(self, path):
        return "read_file", {"path": path}

    def write(self, path, content):
        return "write_file", {"path": path, "content": content}

    def added(self, name, arguments):
        """A call of a tool that the pipeline adds, which a host may prefix or spell as a command."""
        return name, arguments

    def next_call(self, results):
        """The `(tool, arguments)` that follows these result texts, or `None` at the end.

        It keeps no state, so a host may repeat a request. Each reply has one call.
        """
        plan = [{"path": path, "change": "mend its fault"} for path in MODULES]
        handle = re.search(r"read.output\W+(?:handle\W+)?([0-9a-f]{10})", results[0] if results else "")
        calls = [
            self.shell(TEST_COMMAND),
            *map(self.read, MODULES),
            self.write("statement.py", "# Too early.\n"),
            self.added("submit_impact_plan", {"module_plan": plan}),
            self.write("validator.py", self.edited),
            self.added("read_output", {"handle": handle[1] if handle else "none", "search": "222 failed"}),
        ]
        return calls[len(results)] if len(results) < len(calls) else None

    def check(self, results):
        """Assert that the model was told the right things, and that only the planned write happened."""
        assert len(results) == 8, results
        report, *sources, refusal, acceptance, written, page = results
        assert re.search(r"222 failed.*RC-01.*RC-02.*RC-03", report, re.DOTALL), report
        assert len(report) < 16_000, report
        assert all("def " in source for source in sources), sources
        assert re.search(r"submit.impact.plan", refusal), refusal
        assert "Plan accepted" in acceptance, acceptance
        assert (self.root / "statement.py").read_text() == (EXAMPLE / "statement.py").read_text()
        assert (self.root / "validator.py").read_text() == self.edited, (acceptance, written)
        assert re.search(r"222 failed.* in [\d.]+s", page), page
