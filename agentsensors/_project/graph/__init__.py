"""Source to call graph. The user's code is parsed, never imported."""

from agentsensors._project.graph.files import is_test_path
from agentsensors._project.graph.project import Project

__all__ = ["Project", "is_test_path"]
