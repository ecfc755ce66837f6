"""Gives `FailureClusterer` better evidence, by printing it into pytest's log.

Load it with `pytest -p agentsensors.pytest_plugin`, and it records what each test runs. Add
`--agentsensors-confirm`, and it also reruns failing tests without your uncommitted edits, to prove which
edit is the cause. It changes no file of the project, and prints only if a test failed.
"""

from __future__ import annotations  # pytest 6 does not export the types that the hooks name

import math
import os
import sys

import pytest

from agentsensors._plugin import IN_TRIAL
from agentsensors._plugin.tracer import Tracer

__all__: list[str] = []

# Taken before pytest adds the folders of tests, which may hold modules named like the standard library's.
_IMPORT_PATH = list(sys.path)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agentsensors")
    group.addoption(
        "--agentsensors-confirm",
        action="store_true",
        help="rerun failing tests with uncommitted edits put back in memory, to prove which is the cause",
    )
    group.addoption(
        "--agentsensors-confirm-seconds",
        type=float,
        default=60,
        metavar="SECONDS",
        help="the time limit of those reruns (default: 60)",
    )


def pytest_configure(config: pytest.Config) -> None:
    seconds = config.getoption("agentsensors_confirm_seconds")
    if not 0 < seconds < math.inf:
        raise pytest.UsageError(f"--agentsensors-confirm-seconds takes a number above 0, not {seconds:g}.")
    start(config, trace=True, confirm_seconds=seconds if config.getoption("agentsensors_confirm") else None)


def start(config: pytest.Config, *, trace: bool, confirm_seconds: float | None) -> None:
    """Register the hooks that are not there yet. `run_tests_tool` calls this in place of giving options."""
    if IN_TRIAL in os.environ:
        return
    plugins = config.pluginmanager
    if trace and not plugins.has_plugin("agentsensors-tracer"):
        plugins.register(Tracer(config), "agentsensors-tracer")
    if confirm_seconds and not plugins.has_plugin("agentsensors-confirmer"):
        from agentsensors._plugin.session import Confirmer

        tracer = plugins.get_plugin("agentsensors-tracer")
        plugins.register(Confirmer(config, tracer, _IMPORT_PATH, confirm_seconds), "agentsensors-confirmer")
