import pytest

from agentsensors import batch_patch_tool


@pytest.fixture
def patch(tmp_path):
    """Applies `(path, old, new)` edits under `tmp_path`."""
    tool = batch_patch_tool(tmp_path)
    return lambda *edits: tool([dict(zip(("path", "old", "new"), edit, strict=True)) for edit in edits])


@pytest.fixture
def tree(tmp_path):
    """Gives the mode and the bytes of everything under `tmp_path`."""
    return lambda: {
        path.relative_to(tmp_path).as_posix(): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in tmp_path.rglob("*")
    }
