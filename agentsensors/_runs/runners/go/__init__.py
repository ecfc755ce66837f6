"""go test: plain, -v and -json."""

from agentsensors._runs.runners.go.packages import read, without_expected

__all__ = ["read", "without_expected"]
