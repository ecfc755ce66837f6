"""Hosts that have only a hook before a tool and a hook after it."""

import asyncio
import itertools
import json

import attrs
import pytest

from agentsensors import Offload, OutputFilter, Pipeline, StateError, ToolCall, ToolResult

CALL = ToolCall("bash", {"command": "pytest"}, id="7", turn=1)


def through_json(data):
    return json.loads(json.dumps(data))


def refuse(call, context):
    yield from ()
    return ToolResult("Refused.", is_error=True)


def quieten(call, context):
    return (yield attrs.evolve(call, args={"command": call.args["command"] + " -q"}))


def test_a_call_goes_in_and_its_result_comes_out(failing_project):
    pending = Pipeline(quieten, OutputFilter()).open().begin(CALL)
    assert (pending.result, pending.call.args) == (None, {"command": "pytest -q"})
    result = pending.finish(failing_project[1])
    assert '"verdict"' in result.text
    assert result.exit_code == 1


def test_the_async_steps_give_the_same():
    async def both():
        pending = await Pipeline(quieten).open().abegin(CALL)
        return pending.call.args["command"], (await pending.afinish("done")).text

    assert asyncio.run(both()) == ("pytest -q", "done")


def test_a_refusal_is_there_at_once_and_is_counted():
    dispatch = Pipeline(refuse).open()
    assert dispatch.begin(CALL).result.is_error
    assert dispatch.ledger().total.refused == 1


def test_another_process_finishes_the_call_and_nothing_happens_twice():
    clock = itertools.count()

    def time_it(call, context):
        number = context.state.add("calls")
        started = yield Offload(next, clock)
        result = yield call
        context.state.add("finished")
        return ToolResult(f"{result.text}: call {number}, started at {started}")

    pipeline = Pipeline(time_it)
    before = pipeline.open()
    saved = through_json(before.begin(CALL).save())
    before.begin(CALL)  # a parallel hook
    after = pipeline.open(state=through_json(before.state()))
    assert after.resume(saved).finish("done").text == "done: call 1, started at 0"
    assert [after.state_of(time_it).total(name) for name in ("calls", "finished")] == [2, 1]
    assert after.ledger().total.calls == 1


def test_a_retry_gets_the_same_result_and_a_second_call_an_error():
    def twice(call, context):
        results = [(yield call), (yield call), (yield ToolCall("other"))]
        return ToolResult(" ".join(result.text for result in results))

    assert Pipeline(twice).open().begin(CALL).finish("a").text.startswith("a a Error")


def test_a_cancelled_call_closes_its_middleware():
    closed = []

    def watch(call, context):
        try:
            return (yield call)
        finally:
            closed.append(call.id)

    pending = Pipeline(watch).open().begin(CALL)
    pending.cancel()
    assert closed == ["7"]
    with pytest.raises(RuntimeError, match="cancelled"):
        pending.finish("late")


def test_a_call_that_cannot_be_resumed_says_why():
    with pytest.raises(StateError, match="damaged"):
        Pipeline().open().resume({"call": 1})
    with pytest.raises(StateError, match="answers it itself"):
        Pipeline(refuse).open().resume(Pipeline().open().begin(CALL).save())
