"""pytest, with any flags and its common plugins."""

from agentsensors._runs.runners.pytest.printed import without_expected
from agentsensors._runs.runners.pytest.summary import read

__all__ = ["read", "without_expected"]
