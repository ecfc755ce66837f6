"""Slow work, sync and async tools under either driver, and batches."""

import asyncio
import contextvars
import threading

import pytest

from agentsensors import Offload, Pipeline, ToolCall, ToolResult
from agentsensors.testing import RecordingTool


def offloading(function, *args):
    def middleware(call, context):
        try:
            return ToolResult(str((yield Offload(function, *args))))
        except ZeroDivisionError:
            return ToolResult("caught")

    return Pipeline(middleware).wrap(RecordingTool())


async def double(number):
    await asyncio.sleep(0)
    return 2 * number


class AsyncDouble:
    async def __call__(self, number):
        return await double(number)


@pytest.mark.parametrize("function", [lambda n: 2 * n, double, AsyncDouble(), lambda n: double(n)])
def test_offload_gives_the_value_of_any_kind_of_function(send, function):
    assert send(offloading(function, 21), ToolCall("any")).text == "42"


def test_offload_raises_at_the_yield(send):
    assert send(offloading(divmod, 1, 0), ToolCall("any")).text == "caught"


def test_slow_work_and_sync_tools_run_in_place_or_off_the_loop():
    here = str(threading.get_ident())
    for dispatch in offloading(threading.get_ident), Pipeline().bind({"any": lambda: threading.get_ident()}):
        assert dispatch(ToolCall("any")).text == here
        assert asyncio.run(dispatch.acall(ToolCall("any"))).text != here


def test_the_sync_driver_runs_an_async_tool_even_inside_a_running_loop():
    async def notebook_cell():
        return Pipeline().bind([double])(ToolCall("double", {"number": 2}))

    assert asyncio.run(notebook_cell()).text == "4"


def test_context_variables_reach_every_tool(send):
    user = contextvars.ContextVar("user")
    user.set("ada")

    async def in_coroutine():
        return user.get()

    dispatch = Pipeline().bind({"sync": lambda: user.get(), "async": in_coroutine})
    assert [send(dispatch, ToolCall(name)).text for name in ("sync", "async")] == ["ada", "ada"]


def test_cancelling_a_call_closes_its_middleware():
    events = []

    def watch(call, context):
        try:
            return (yield call)
        except Exception:
            events.append("caught")
        finally:
            events.append("closed")

    async def hang(call):
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(Pipeline(watch).wrap(hang).acall(ToolCall("any")))
    assert events == ["closed"]


def test_a_batch_answers_every_call_in_order(send_batch):
    dispatch = Pipeline().bind({"double": double, "fail": lambda: 1 / 0})
    calls = [ToolCall("double", {"number": 1}), ToolCall("fail"), ToolCall("nope"), ToolCall("double", [1])]
    results = send_batch(dispatch, iter([*calls, ToolCall("double", {"number": 2})]))
    assert [result.is_error for result in results] == [False, True, True, True, False]
    assert (results[0].text, results[-1].text) == ("2", "4")
    assert send_batch(dispatch, []) == []


def test_a_batch_is_a_turn_that_no_other_has_even_after_a_restart(send_batch):
    tool, calls = RecordingTool(), [ToolCall("a", id="same"), ToolCall("b", id="same")]
    dispatch = Pipeline().wrap(tool)
    send_batch(dispatch, calls)
    send_batch(dispatch, calls)
    send_batch(Pipeline().wrap(tool, state=dispatch.state()), calls)
    turns = [call.turn for call in tool.calls]
    assert turns[::2] == turns[1::2] and len(set(turns)) == 3 and None not in turns


def test_a_batch_keeps_the_hosts_own_turn(send_batch):
    tool = RecordingTool()
    send_batch(Pipeline().wrap(tool), [ToolCall("a"), ToolCall("b", turn=0)])
    assert [call.turn for call in tool.calls] == [0, 0]


def test_an_async_batch_overlaps_reads_and_runs_a_write_alone():
    events = []

    async def tool(call):
        events.append(f"+{call.id}")
        await asyncio.sleep(0)
        events.append(f"-{call.id}")

    names = ["read_file", "grep", "write_file", "read_file"]
    asyncio.run(Pipeline().wrap(tool).abatch(ToolCall(name, id=str(n)) for n, name in enumerate(names)))
    assert events == ["+0", "+1", "-0", "-1", "+2", "-2", "+3", "-3"]


def test_an_async_batch_lets_the_other_calls_finish_before_it_raises():
    finished = []

    async def tool(call):
        if call.name == "fail":
            raise OSError
        await asyncio.sleep(0.01)
        finished.append(call.name)

    with pytest.raises(OSError):
        asyncio.run(Pipeline().wrap(tool).abatch([ToolCall("fail"), ToolCall("slow")]))
    assert finished == ["slow"]


def test_an_async_batch_lets_a_shell_write_finish_before_a_later_read():
    file = {"text": "old"}

    async def run(call):
        if call.name == "bash":
            await asyncio.sleep(0.01)
            file["text"] = "new"
        return ToolResult(file["text"])

    calls = [ToolCall("bash", {"command": "echo new > a.py"}), ToolCall("read_file", {"path": "a.py"})]
    assert asyncio.run(Pipeline().wrap(run).abatch(calls))[1].text == "new"
