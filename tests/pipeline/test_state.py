"""State: kept apart, saved, checked and merged."""

import copy
import json
from functools import reduce

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import Pipeline, State, StateError, ToolCall, ToolResult
from agentsensors._pipeline.state import ConversationState, merge_state, state_changes
from agentsensors.testing import RecordingTool

CALL = ToolCall("any")


@attrs.frozen
class Count:
    name: str = "count"
    step: int = 1

    def __call__(self, call, context):
        return ToolResult(f"{context.state.add('n', self.step)} {(yield call).text}")


def open_(*middleware, state=None):
    return Pipeline(*middleware).wrap(RecordingTool(), state=state)


def test_conversations_and_middleware_are_apart():
    pipeline = Pipeline(Count("ones"), Count("tens", 10))
    first, second = pipeline.wrap(RecordingTool()), pipeline.wrap(RecordingTool())
    assert [one(CALL).text for one in (first, first, second)] == ["1 10 ok", "2 20 ok", "1 10 ok"]


def test_state_survives_json_and_changes_to_the_pipeline():
    ones, tens = Count("ones"), Count("tens", 10)
    dispatch = open_(ones, tens)
    dispatch(CALL)
    without_tens = open_(ones, state=json.loads(json.dumps(dispatch.state())))
    without_tens(CALL)
    assert open_(tens, ones, state=without_tens.state())(CALL).text == "20 3 ok"


def test_saved_state_is_a_snapshot_that_resuming_does_not_alter():
    dispatch = open_(Count())
    dispatch.state_of(Count()).set("list", [1])
    saved = dispatch.state()
    untouched = copy.deepcopy(saved)
    dispatch(CALL)
    open_(Count(), state=saved)(CALL)
    assert saved == untouched


def test_values_are_copied_in_and_out_and_none_removes():
    state, value = State(), {"a": [1]}
    state.set("z", value)
    state.set("b", False)
    value["a"].append(2)
    state.get("z")["a"].append(3)
    assert (state.get("z"), state.get("b", "default"), state.keys()) == ({"a": [1]}, False, ["b", "z"])
    state.set("z", None)
    assert (state.get("z", "default"), state.keys()) == ("default", ["b"])


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.set("key", {1}),
        lambda state: state.set(1, "value"),
        lambda state: state.add("n", 0.5),
        lambda state: state.add(1),
    ],
)
def test_what_could_not_be_restored_is_refused_at_once(change):
    with pytest.raises(TypeError):
        change(State())


def with_part(part):
    return {"format": 1, "parts": {"count": part}}


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ('{"format": 1}', "not a mapping"),
        ({}, "not a mapping"),
        ({"format": True, "parts": {}}, "not a mapping"),
        ({"format": 2}, "Upgrade agentsensors"),
        ({"format": 1}, "no 'parts'"),
        (with_part([]), "state of count is damaged"),
        (with_part({"values": {}}), "state of count is damaged"),
        (with_part({"values": {"a": 1}, "counters": {}}), "state of count is damaged"),
        (with_part({"values": {"a": [1, object()]}, "counters": {}}), "state of count is damaged"),
        (with_part({"values": {}, "counters": {"n": "1"}}), "state of count is damaged"),
    ],
)
def test_damaged_or_newer_state_is_refused(saved, message):
    with pytest.raises(StateError, match=message):
        open_(Count(), state=saved)


names = st.sampled_from("ab")
steps = st.lists(st.tuples(names, st.sampled_from(["set", "add"]), names, st.integers(-2, 2)), max_size=6)


def after(saved, steps):
    parts = ConversationState(saved)
    for name, method, key, number in steps:
        getattr(parts[name], method)(key, (number or None) if method == "set" else number)
    return parts.save()


@settings(derandomize=True, deadline=None)
@given(steps, steps)
def test_merging_the_changes_gives_the_later_state(first, second):
    before = after(None, first)
    later = after(before, second)
    assert merge_state(before, state_changes(before, later)) == later
    assert before == after(None, first)


@settings(derandomize=True, deadline=None)
@given(steps, st.lists(steps, max_size=3))
def test_parallel_changes_merge_in_any_order_and_counts_add_up(first, branches):
    base = after(None, first)
    updates = [state_changes(base, after(base, branch)) for branch in branches]
    merged = reduce(merge_state, updates, base)
    assert merged == reduce(merge_state, reversed(updates), base)
    every = [step for branch in [first, *branches] for step in branch]
    assert ConversationState(merged)["a"].total("a") == sum(
        step[3] for step in every if step[:3] == ("a", "add", "a")
    )


def test_a_removal_outlives_a_merge_with_an_older_value():
    planned = after(None, [("a", "set", "plan", 1)])
    locked = after(planned, [("a", "set", "plan", 0)])
    assert ConversationState(merge_state(locked, planned))["a"].get("plan") is None


def test_a_discarded_key_leaves_the_saved_state_and_a_merged_one():
    def cache(call, context):
        return (yield call)

    dispatch = Pipeline(cache).open()
    dispatch.state_of(cache).set("kept", 1)
    dispatch.state_of(cache).set("gone", 2)
    before = dispatch.state()
    dispatch.state_of(cache).discard("gone")
    after = dispatch.state()
    assert list(after["parts"]["cache"]["values"]) == ["kept"]
    assert merge_state(before, state_changes(before, after)) == after
