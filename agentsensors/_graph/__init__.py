"""Source to call graph. The user's code is parsed, never imported."""

from agentsensors._graph.files import is_test_path
from agentsensors._graph.project import Project

__all__ = ["Project", "is_test_path"]
