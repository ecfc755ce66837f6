"""Stores, and one conversation's view of them."""

import sys

import pytest

from agentsensors import DirectoryStore, MemoryStore, Offload, Pipeline, ToolCall, ToolResult
from agentsensors.testing import RecordingTool

KEY = "0" * 32


class Shelve:
    cuts = True

    def __call__(self, call, context):
        result = yield call
        if call.name == "read_output":
            return result
        return ToolResult(str((yield Offload(context.store.save, result.text))))


def read(dispatch, handle):
    return dispatch(ToolCall("read_output", {"handle": handle}))


@pytest.fixture(params=["memory", "directory"])
def store(request, tmp_path):
    return MemoryStore() if request.param == "memory" else DirectoryStore(tmp_path / "not" / "yet")


@pytest.mark.parametrize("text", ["", "a\r\nb\rc\n", "\ufeffé😀\0", "lone \udc80"], ids=ascii)
def test_a_store_gives_back_exactly_what_it_was_given(store, text):
    assert store.get(KEY) is None
    store.put(KEY, text)
    store.put(KEY, text)
    assert store.get(KEY) == text


def test_memory_drops_the_least_recently_used_but_never_the_newest():
    store = MemoryStore(max_bytes=2 * sys.getsizeof("a" * 100))
    store.put("a", "a" * 100)
    store.put("b", "b" * 100)
    store.get("a")
    store.put("c", "c" * 100)
    assert [key for key in "abc" if store.get(key)] == ["a", "c"]
    store.put("d", "d" * 1000)
    assert [key for key in "abcd" if store.get(key)] == ["d"]


def test_a_directory_is_made_on_the_first_write_and_holds_nothing_else(tmp_path):
    store = DirectoryStore(tmp_path / "outputs")
    assert not any(tmp_path.iterdir())
    store.put(KEY, "text")
    assert [path.name for path in (tmp_path / "outputs").iterdir()] == [f"{KEY}.txt"]
    assert DirectoryStore(tmp_path / "outputs").get(KEY) == "text"


def test_a_handle_comes_from_the_content_and_only_its_conversation_can_read_it(store):
    pipeline, tool = Pipeline(Shelve(), store=store), RecordingTool("original")
    mine, other = pipeline.wrap(tool), pipeline.wrap(tool)
    handle = mine(ToolCall("run")).text
    assert read(pipeline.wrap(tool, state=mine.state()), handle).text.startswith("original")
    assert "No output of this conversation" in read(other, handle).text
    assert other(ToolCall("run")).text == handle


def test_a_store_that_cannot_write_gives_no_handle(tmp_path, caplog):
    (tmp_path / "file").touch()
    dispatch = Pipeline(Shelve(), store=DirectoryStore(tmp_path / "file")).wrap(RecordingTool())
    assert dispatch(ToolCall("run")).text == "None"
    assert "could not keep" in caplog.text


def test_saved_state_cannot_point_outside_the_store(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    state = {"format": 1, "parts": {".outputs": {"values": {"h": [1, "../secret"]}, "counters": {}}}}
    (tmp_path / "outputs").mkdir()
    dispatch = Pipeline(Shelve(), store=DirectoryStore(tmp_path / "outputs")).bind([], state=state)
    assert "No output of this conversation" in read(dispatch, "h").text


def test_only_their_owner_can_read_a_directory_stores_files(tmp_path):
    DirectoryStore(tmp_path / "outputs").put("key", "PASSWORD=1")
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0, 0]
