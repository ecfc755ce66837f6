import shutil

import pytest

from agentsensors import LocalWorkspace
from agentsensors._workspace.snapshots import changed_since, snapshot


@pytest.mark.parametrize("has_git", [True, False])
def test_only_changed_contents_count(workspace, put, commit, tmp_path, has_git):
    put({"edited": "1", "deleted": "1", "touched": "1", "dirty": "1", "reverted": "1", "again": "1"})
    if has_git:
        commit()
    put({"dirty": "2", "reverted": "2", "again": "2", "untracked": "2"})
    token = snapshot(workspace)
    put(
        {"edited": "2", "touched": "1", "reverted": "1", "again": "3", "new/a b\n": "", "x/__pycache__/y": ""}
    )
    (tmp_path / "deleted").unlink()
    assert list(changed_since(workspace, token)) == ["again", "deleted", "edited", "new/a b\n", "reverted"]
    put({"edited": "1", "deleted": "1", "reverted": "2", "again": "2"})
    shutil.rmtree(tmp_path / "new")
    assert changed_since(workspace, token) == {}


def test_a_commit_changes_no_file_and_hides_no_change(workspace, put, commit, git):
    put({".gitignore": "*.log", "a": "1", "b": "1", "c": "1"})
    commit()
    put({"a": "2", "new": "2"})
    token, was = snapshot(workspace), workspace.checksums(["b"])
    put({"b": "2", "run.log": ""})
    commit()
    git("rm", "--cached", "c")
    assert changed_since(workspace, token) == was


@pytest.mark.parametrize("ignored", ["", "*", "project/"])
def test_the_root_may_be_below_the_top_of_a_repository(put, commit, tmp_path, ignored):
    put({".gitignore": ignored, "project/a": "1", "other": "1"})
    commit()
    workspace = LocalWorkspace(tmp_path / "project")
    token = snapshot(workspace)
    put({"project/a": "2", "other": "2"})
    assert list(changed_since(workspace, token)) == ["a"]


def test_a_repository_inside_the_project_is_looked_into(workspace, put, commit):
    put({"inner/a": "1", "inner/b": "1"})
    commit("inner")
    commit()
    token = snapshot(workspace)
    put({"inner/a": "2"})
    assert list(changed_since(workspace, token)) == ["inner/a"]
