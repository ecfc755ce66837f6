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
    if IN_TRIAL in os.environ:
        return
    seconds = config.getoption("agentsensors_confirm_seconds")
    if not 0 < seconds < math.inf:
        raise pytest.UsageError(f"--agentsensors-confirm-seconds takes a number above 0, not {seconds:g}.")
    tracer = Tracer(config)
    config.pluginmanager.register(tracer, "agentsensors-tracer")
    if config.getoption("agentsensors_confirm"):
        from agentsensors._plugin.session import Confirmer

        config.pluginmanager.register(
            Confirmer(config, tracer, _IMPORT_PATH, seconds), "agentsensors-confirmer"
        )
