"""The manual's recipes, run as they are printed. `tasks.py recipes` installs their hosts."""

import os

import pytest

from tests.adapters.scenario import Scenario


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("LANGSMITH_", "LANGCHAIN_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    """The shared scenario, whose project is the current folder."""
    scenario = Scenario(tmp_path)
    monkeypatch.chdir(scenario.root)
    return scenario
