import os

import agents
import pytest

from tests.adapters.provider import Provider


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("LANGSMITH_", "LANGCHAIN_", "OPENAI_", "ANTHROPIC_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    agents.set_tracing_disabled(True)


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()
