"""Turns a framework's absence into the line that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(requirement: str, *, extra: str) -> Iterator[None]:
    """Surrounds an adapter's imports of its framework."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This adapter needs a package that is missing or too old ({error}). "
            f'Run: pip install "{requirement}", or install agentsensors with its [{extra}] extra.',
            name=error.name,
        ) from error
