"""A scripted agent mends the settlement project behind a PlanLockGate."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fixes import FIXES

from agentsensors import Pipeline, PlanLockGate, ToolCall, batch_patch_tool

PLAN = [
    {"path": "validator.py", "change": "accept JPY"},
    {"path": "settlement.py", "change": "give the discount at the threshold too"},
    {"path": "statement.py", "change": "separate the fields with |"},
]


def submit(plan):
    return ToolCall("submit_impact_plan", {"module_plan": plan})


TURNS = {
    "Run the tests": [ToolCall("run_tests")],
    "Patch the first error at once": [ToolCall("apply_batch_patch", {"edits": FIXES[:1]})],
    "Read that file": [ToolCall("read_file", {"path": "validator.py"})],
    "Plan for it alone": [submit(PLAN[:1])],
    "Read its consumers": [ToolCall("read_file", {"path": entry["path"]}) for entry in PLAN[1:]],
    "Plan for all three": [submit(PLAN)],
    "Mend them in one batch": [ToolCall("apply_batch_patch", {"edits": FIXES})],
    "Run the tests again": [ToolCall("run_tests")],
}


def play(root):
    def read_file(path: str) -> str:
        """Read a file of the project."""
        return (root / path).read_text()

    def run_tests() -> str:
        """Run the test suite and give its last line."""
        command = [sys.executable, "-B", "-m", "pytest", "-q", "--tb=no", "--color=no"]
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.splitlines()[-1]

    dispatch = Pipeline(PlanLockGate(root)).bind([read_file, run_tests, batch_patch_tool(root)])
    for title, calls in TURNS.items():
        print(f"\n# {title}")
        for call, result in zip(calls, dispatch.batch(calls), strict=True):
            print(f"({len(result.text.splitlines())} lines)" if call.name == "read_file" else result.text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        play(shutil.copytree(Path(__file__).with_name("settlement"), Path(folder, "settlement")))
