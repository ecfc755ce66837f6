"""A hand-rolled agent loop: a scripted model runs a suite, and reads one report of its 222 failures."""

import subprocess
import sys
from pathlib import Path

from agentsensors import FailureClusterer, OutputFilter, Pipeline, PlanLockGate, TokenBudget, ToolCall

PROJECT = Path(__file__).parent / "settlement"


def run_tests() -> subprocess.CompletedProcess[str]:
    """Run the project's test suite."""
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider"]
    return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)


def scripted_model(messages: list[str]) -> list[ToolCall]:
    """Stands in for a model: it asks for the tests once, and then stops."""
    return [ToolCall("run_tests")] if len(messages) == 1 else []


def main() -> None:
    pipeline = Pipeline(
        PlanLockGate(root=PROJECT), TokenBudget(), FailureClusterer(root=PROJECT), OutputFilter()
    )
    dispatch = pipeline.bind([run_tests])
    messages = ["Find out why the tests fail."]
    while calls := scripted_model(messages):
        for result in dispatch.batch(calls):
            messages.append(result.text)
            raw, shown = len(result.value.stdout), len(result.text)
            print(f"pytest printed {raw:,} characters. The model reads these {shown:,}:\n")
            print(result.text)


if __name__ == "__main__":
    main()
