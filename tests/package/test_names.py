"""The public names, and the manners of an import."""

import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

import agentsensors
import agentsensors.testing

PUBLIC = """
    Action
    AffectedTests
    BudgetExhausted
    Catalogue
    Cluster
    Context
    DirectoryStore
    Dispatcher
    Effects
    Failure
    FailureClusterer
    FileChange
    Fits
    Flow
    Frame
    Halt
    Ledger
    LocalWorkspace
    Location
    LoopBreaker
    MemoryStore
    Middleware
    Offload
    OutputFilter
    Outputs
    PathInfo
    PendingCall
    Pipeline
    PlanLockGate
    ProjectMemory
    Recap
    Render
    RepeatFilter
    Run
    Runner
    ShellWorkspace
    State
    StateError
    Store
    Tally
    TokenBudget
    ToolCall
    ToolResult
    ToolRule
    ToolSpec
    VerifyGate
    Workspace
    WorkspaceError
    WriteTarget
    affected_tests
    affected_tests_tool
    as_workspace
    batch_patch_tool
    estimate_tokens
    outline_tool
    parse_run
    ImpactCheck
    run_tests_tool
    standard_pipeline
"""
GUEST = """
import os, sys

def forbid(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "subprocess.Popen") or event.startswith("socket."):
        print(event, args)

sys.addaudithook(forbid)
from agentsensors import *
import agentsensors.adapters.anthropic, agentsensors.adapters.openai, agentsensors.testing

Pipeline(PlanLockGate("."), TokenBudget(), FailureClusterer("."), OutputFilter()).bind([])
heavy = {"libcst", "openai", "anthropic", "langchain", "langchain_core", "agents", "pydantic", "asyncio"}
sys.exit(" ".join(heavy & sys.modules.keys()) or 0)
"""


def test_the_public_names_are_pinned():
    assert sorted(agentsensors.__all__) == sorted(PUBLIC.split()) == dir(agentsensors)
    assert agentsensors.testing.__all__ == ["RecordingTool", "arun_script", "run_script"]


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Pipelin"):
        _ = agentsensors.Pipelin


def test_the_package_is_typed():
    assert files("agentsensors").joinpath("py.typed").is_file()


def test_importing_and_building_print_nothing_write_nothing_and_load_nothing_heavy(tmp_path):
    env = {**os.environ, "PYTHONPATH": str(Path(agentsensors.__file__).parent.parent)}
    command = [sys.executable, "-B", "-W", "error", "-c", GUEST]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
