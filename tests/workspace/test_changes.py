"""`context.changes`, on real files and real shell lines."""

import json
import os
import subprocess

import pytest

from agentsensors import LocalWorkspace, Offload, Pipeline, ToolCall, ToolResult
from agentsensors._workspace import watch

IDENTITY = {
    f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


class Watcher:
    def __init__(self, root):
        self.watches = root
        self.seen = None

    def __call__(self, call, context):
        result = yield call
        self.seen = yield Offload(context.changes, result)
        return result


@pytest.fixture
def sh(tmp_path):
    def sh(line):
        subprocess.run(["sh", "-ec", line], cwd=tmp_path, env=os.environ | IDENTITY, check=True)
        return ToolResult("")

    return sh


@pytest.fixture
def script(sh, tmp_path):
    """Runs a line behind a call that does not show it, and gives the changes."""

    def script(line, root=tmp_path):
        watcher = Watcher(root)
        Pipeline(watcher).wrap(lambda call: sh(line))(ToolCall("bash", {"command": "./job"}))
        return watcher.seen

    return script


def kinds(changes):
    return {path: change.how for path, change in changes.items()}


@pytest.mark.parametrize("has_git", [True, False])
def test_only_real_changes_count_and_putting_back_nets_out(workspace, put, commit, script, has_git):
    put({"edited": "1", "deleted": "1", "touched": "1", "dirty": "1", "reverted": "1", "run": "1"})
    if has_git:
        commit()
    put({"dirty": "2", "reverted": "2", "untracked": "2"})
    line = "printf 2 >edited; rm deleted; touch touched; printf 1 >reverted; chmod +x run; ln -s run link"
    there = script(f"{line}; mkdir __pycache__; touch __pycache__/a 'a b'", workspace)
    modified = dict.fromkeys(["edited", "reverted", "run"], "modified")
    assert kinds(there) == {"a b": "created", "link": "created", "deleted": "deleted", **modified}
    line = "printf 1 >edited; printf 1 >deleted; printf 2 >reverted; chmod -x run; rm link 'a b'"
    back = script(line, workspace)
    assert {path: one.after for path, one in back.items()} == {
        path: one.before for path, one in there.items()
    }
    assert there.is_sure and there["edited"].was_committed == has_git


def test_a_commit_changes_no_file_and_hides_no_change(workspace, put, commit, script):
    put({".gitignore": "*.log", "a": "1", "b": "1", "c": "1"})
    commit()
    put({"a": "2", "new": "2"})
    changes = script(
        "echo 2 >b; touch run.log; git add -A; git commit -qm x; git rm -q --cached c", workspace
    )
    assert kinds(changes) == {"b": "modified"}
    assert not changes.checked_out
    assert script("git reset -q; git checkout -q HEAD~1", workspace).checked_out == {"a", "b", "new"}


def test_a_file_that_git_no_longer_ignores_is_not_new(workspace, put, commit, script):
    put({".gitignore": ".env\nbuild/\n", ".env": "KEY=1", "build/out": "1"})
    commit()
    changes = script("echo >.gitignore; echo MORE=2 >>.env", workspace)
    assert {".env", ".gitignore"} <= changes.keys()
    assert set(kinds(changes).values()) == {"modified"}


def test_a_file_that_git_now_ignores_is_unchanged(put, commit, script):
    commit()
    put({"notes": "1"})
    assert list(script("echo notes >.gitignore")) == [".gitignore"]


def test_a_stash_and_its_pop_leave_a_trace(put, commit, script):
    put({"a": "1"})
    commit()
    put({"a": "2"})
    changes = script("git stash -q; git stash pop -q")
    assert (dict(changes), changes.rewritten) == ({}, ("a",))


def test_branches_and_tags_are_told(put, commit, git, script):
    commit()
    git("branch", "old")
    assert list(script("git branch -qD old; git tag v1; git checkout -qb new").refs) == [
        *("HEAD", "new", "old", "v1")
    ]


@pytest.mark.parametrize("ignored", ["", "*", "project/"])
def test_the_root_may_be_below_the_top_of_a_repository(put, commit, tmp_path, script, ignored):
    put({".gitignore": ignored, "project/a.py": "1", "other": "1"})
    commit()
    changes = script("echo 2 >project/a.py; echo 2 >other", tmp_path / "project")
    assert (kinds(changes), changes.old_source("a.py")) == ({"a.py": "modified"}, b"1")


@pytest.mark.parametrize("quiet", ["none", "all"])
def test_a_submodule_is_looked_into(workspace, put, commit, script, quiet):
    modules = f'[submodule "lib"]\npath = lib\nurl = ./lib\nignore = {quiet}\n'
    put({"lib/a.py": "1", "lib/b": "1", ".gitmodules": modules})
    commit("lib")
    commit()
    changes = script("echo 2 >lib/a.py; rm lib/b; touch lib/c", workspace)
    assert kinds(changes) == {"lib/a.py": "modified", "lib/b": "deleted", "lib/c": "created"}
    assert changes.old_source("lib/a.py") == b"1"
    back = script("cd lib; git checkout -q .; rm c", workspace)
    assert [one.after for one in back.values()] == [one.before for one in changes.values()]


def test_a_file_of_a_repository_that_was_not_asked_before_is_not_new(put, commit, script):
    put({"inner/a": "1"})
    commit("inner")
    commit()
    changes = script("echo 2 >inner/a; git init -q fresh; touch fresh/b")
    assert kinds(changes) == {"fresh/b": "created", "inner/a": "modified"}


def test_a_file_past_the_limits_is_known_by_its_stamp(put, script, monkeypatch):
    monkeypatch.setattr(watch, "_MOST_BYTES", 4)
    put({"large": "12345", "same": "12345"})
    assert kinds(script("echo 6 >>large")) == {"large": "modified"}


def test_a_tool_that_names_its_file_needs_no_git(put, tmp_path):
    class NoGit(LocalWorkspace):
        def git(self, commands):
            pytest.fail("git was asked")

    put({"a.py": "1"})
    watcher = Watcher(NoGit(tmp_path))
    dispatch = Pipeline(watcher).wrap(lambda call: put({"a.py": call.args["content"]}))
    dispatch(ToolCall("write_file", {"path": str(tmp_path / "a.py"), "content": "2"}))
    assert (kinds(watcher.seen), watcher.seen.old_source("a.py")) == ({"a.py": "modified"}, b"1")
    dispatch(ToolCall("write_file", {"path": "a.py", "content": "2"}))
    assert not watcher.seen


def test_a_call_can_end_in_another_process(put, commit, tmp_path):
    commit()
    put({"a.py": "1"})
    pipeline = Pipeline(watcher := Watcher(tmp_path))
    saved = json.dumps(pipeline.open().begin(ToolCall("bash", {"command": "./job"})).save())
    put({"a.py": "2"})
    pipeline.open().resume(json.loads(saved)).finish("")
    assert (list(watcher.seen), watcher.seen.old_source("a.py")) == (["a.py"], b"1")


@pytest.mark.parametrize(
    ("call", "is_error", "expected"),
    [
        (ToolCall("bash", {"command": "sed -i s/a/b/ ./a.py; rm b; mkdir c"}), True, ["modified", "deleted"]),
        (ToolCall("write_file", {"path": "a.py", "content": ""}), False, ["modified"]),
        (ToolCall("write_file", {"path": "a.py", "content": ""}), True, []),
    ],
)
def test_without_a_root_it_is_what_the_call_shows(call, is_error, expected):
    watcher = Watcher(None)
    Pipeline(watcher).wrap(lambda call: ToolResult("", is_error=is_error))(call)
    assert (list(kinds(watcher.seen).values()), watcher.seen.is_sure) == (expected, False)


def test_an_ignored_file_that_was_moved_is_not_new(workspace, put, commit, script):
    put({".gitignore": ".env\n", ".env": "KEY=1"})
    commit()
    assert script("mv .env env.bak", workspace)["env.bak"].before is None
