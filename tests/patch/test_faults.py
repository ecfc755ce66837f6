"""A profile hook fails each system call of a batch in turn, so no step can be left out."""

import errno
import itertools
import os
import sys
from contextlib import contextmanager, suppress

import pytest

EDITS = [("a.py", "1", "2"), ("new/deep/b.py", None, "b = 1\n"), ("c.txt", None, None), ("d.txt", "d", "e")]
BEFORE = {"a.py": b"a = 1\n", "c.txt": b"c", "d.txt": b"d"}
AFTER = {"a.py": b"a = 2\n", "new/deep/b.py": b"b = 1\n", "d.txt": b"e"}
STEPS = {"open", "read", "write", "flush", "fsync", "chown", "chmod", "link", "mkdir", "replace", "unlink"}


@contextmanager
def at_step(number, fault, event="c_call"):
    """Calls `fault` before, or for "c_return" after, that step. Gives the steps up to it."""
    steps = []

    def watch(frame, seen, function):
        is_text = isinstance(getattr(function, "__self__", None), str | bytes)
        if seen == event and function.__name__ in STEPS and not is_text:
            steps.append(function.__name__)
            if len(steps) == number:
                fault()

    sys.setprofile(watch)
    try:
        yield steps
    finally:
        sys.setprofile(None)


def raising(error):
    def fault():
        raise error

    return fault


@pytest.fixture
def reset(tmp_path, patch):
    def reset():
        for path in sorted(tmp_path.rglob("*"), reverse=True):
            path.rmdir() if path.is_dir() else path.unlink()
        for name, data in BEFORE.items():
            (tmp_path / name).write_bytes(data)

    reset()
    patch(*EDITS)  # so that no import is among the steps
    return reset


def visible(tree):
    return {
        name: data for name, (_, data) in tree.items() if data is not False and ".agentsensors-" not in name
    }


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("error", "event"), [(OSError(errno.ENOSPC, "disk full"), "c_call"), (KeyboardInterrupt(), "c_return")]
)
def test_a_fault_at_any_step_leaves_the_tree_as_it_was(patch, tree, reset, error, event):
    undone = set()
    for number in itertools.count(1):
        reset()
        before, result = tree(), None
        with at_step(number, raising(error), event) as steps, suppress(KeyboardInterrupt):
            result = patch(*EDITS)
        if len(steps) < number:
            break
        if tree() == before:
            assert result is None or (result.is_error and "disk full" in result.text)
            undone.add(steps[-1])
        else:  # it did without a hard link, or had finished and was tidying up
            assert steps[-1] in ("link", "unlink")
            assert visible(tree()) == AFTER
            assert result is None or not result.is_error
    assert undone >= STEPS - {"link"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_process_leaves_no_half_written_file(patch, tree, reset):
    for number in itertools.count(1):
        reset()
        if (child := os.fork()) == 0:
            try:
                with at_step(number, lambda: os._exit(9)):
                    patch(*EDITS)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1] != 0
        found = visible(tree())
        assert all(
            found.get(name) in (BEFORE.get(name), AFTER.get(name)) for name in {*BEFORE, *AFTER, *found}
        )
        if not was_killed:
            break
    assert number > len(STEPS)
    assert found == AFTER


def first_rename(patch, reset):
    reset()
    with at_step(0, None) as steps:
        patch(*EDITS)
    reset()
    return steps.index("replace") + 1


def test_a_file_that_changes_meanwhile_is_not_overwritten(tmp_path, patch, tree, reset):
    with at_step(first_rename(patch, reset), lambda: (tmp_path / "d.txt").write_text("mine")):
        result = patch(*EDITS)
    assert "changed by something else" in result.text
    assert visible(tree()) == BEFORE | {"d.txt": b"mine"}


def test_a_batch_that_cannot_be_undone_says_where_the_original_is(tmp_path, patch, reset):
    def obstruct():
        (tmp_path / "a.py").unlink()
        (tmp_path / "a.py").mkdir()

    with at_step(first_rename(patch, reset), obstruct):
        result = patch(*EDITS)
    (original,) = tmp_path.glob(".agentsensors-*.old")
    assert result.is_error
    assert original.name in result.text
    assert original.read_bytes() == BEFORE["a.py"]
