"""Handles leave the saved state when their text is gone."""

import itertools
import json

from agentsensors import DirectoryStore, MemoryStore, Pipeline, TokenBudget, ToolCall


def cutting(store, state=None):
    numbers = itertools.count()
    pipeline = Pipeline(TokenBudget(per_result=60), store=store)
    return pipeline.bind({"build": lambda: f"{next(numbers)} " + "word " * 200}, state=state)


def handles(dispatch):
    return len(dispatch.state()["parts"].get(".outputs", {"values": {}})["values"])


def test_the_state_stays_small_when_the_store_drops_old_outputs():
    dispatch = cutting(MemoryStore(max_bytes=5000))
    for _ in range(100):
        dispatch(ToolCall("build"))
    assert 1 <= handles(dispatch) <= 5


def test_a_conversation_opened_without_its_store_keeps_its_handles(tmp_path):
    dispatch = cutting(DirectoryStore(tmp_path))
    dispatch(ToolCall("build"))
    assert handles(cutting(MemoryStore(), json.loads(json.dumps(dispatch.state())))) == 1
