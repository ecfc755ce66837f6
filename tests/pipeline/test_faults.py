"""Sensors fail open, gates fail closed, and a tool's exceptions are nobody's fault."""

import pytest

from agentsensors import Halt, Offload, Pipeline, ToolCall, ToolResult
from agentsensors.testing import RecordingTool

CALL = ToolCall("edit")


class Faulty:
    def __init__(self, when, on_fault):
        self.when, self.on_fault = when, on_fault

    def __call__(self, call, context):
        if self.when == "after":
            yield call
        raise KeyError("secret detail")


def swallow(call, context):
    try:
        return (yield call)
    except Exception:
        return ToolResult("swallowed")


@pytest.mark.parametrize(
    ("when", "on_fault", "runs", "text"),
    [
        ("before", None, 0, "Refused: edit was not run"),
        ("before", "refuse", 0, "Refused: edit was not run"),
        ("before", "pass", 1, "ok"),
        ("after", None, 1, "ok"),
        ("after", "pass", 1, "ok"),
        ("after", "refuse", 1, "Refused: edit ran, but its result is withheld"),
    ],
)
def test_a_fault_is_logged_and_follows_the_policy(send, caplog, when, on_fault, runs, text):
    tool = RecordingTool()
    result = send(Pipeline(Faulty(when, on_fault)).wrap(tool), CALL)
    assert result.text.startswith(text) and result.is_error == (text != "ok")
    assert len(tool.calls) == runs
    assert "secret detail" in caplog.text and "secret detail" not in result.text


def no_generator(call, context):
    return ToolResult("done")


async def coroutine(call, context):
    yield call


def yields_nonsense(call, context):
    yield "call"


def returns_nothing(call, context):
    yield Offload(int)


@pytest.mark.parametrize(
    ("middleware", "logged"),
    [
        (no_generator, "is not a generator"),
        (coroutine, "is not a generator"),
        (yields_nonsense, "yielded 'call'"),
        (returns_nothing, "returned None, not a ToolResult"),
    ],
)
def test_misuse_of_the_protocol_refuses_the_call_and_is_explained(send, caplog, middleware, logged):
    tool = RecordingTool()
    assert send(Pipeline(middleware).wrap(tool), CALL).is_error
    assert not tool.calls and logged in caplog.text


def test_a_forgotten_return_does_not_lose_the_result(send):
    def forgetful(call, context):
        yield call

    assert send(Pipeline(forgetful).wrap(RecordingTool()), CALL).text == "ok"


def test_a_wrapped_functions_exception_passes_through_and_is_no_fault(send, caplog):
    error = OSError("gone")
    with pytest.raises(OSError) as raised:
        send(Pipeline(Faulty("after", "refuse")).wrap(RecordingTool(error)), CALL)
    assert raised.value is error and not caplog.text


def test_a_middleware_may_answer_for_an_exception(send):
    assert send(Pipeline(swallow).wrap(RecordingTool(OSError())), CALL).text == "swallowed"


def test_a_fault_is_invisible_to_middleware_further_out(send):
    assert send(Pipeline(swallow, Faulty("after", None)).wrap(RecordingTool()), CALL).text == "ok"


def stop(*_):
    raise Halt("enough")


def halts(call, context):
    stop()
    yield


def halts_in_slow_work(call, context):
    yield Offload(stop)


@pytest.mark.parametrize("middleware", [halts, halts_in_slow_work])
def test_halt_reaches_the_host_past_a_middleware_that_catches_everything(send, middleware):
    with pytest.raises(Halt, match="enough"):
        send(Pipeline(swallow, middleware).bind({"edit": lambda: "ok"}), CALL)


def test_a_bound_tool_may_halt(send):
    with pytest.raises(Halt):
        send(Pipeline(swallow).bind({"edit": stop}), CALL)


@pytest.mark.parametrize("error", [OSError, Halt, KeyboardInterrupt, StopIteration])
def test_finally_blocks_run_from_the_inside_out_and_the_exception_keeps_its_type(error):
    closed = []

    def closing(name):
        def middleware(call, context):
            try:
                return (yield call)
            finally:
                closed.append(name)

        return middleware

    with pytest.raises(error):
        Pipeline(closing("outer"), closing("inner")).wrap(RecordingTool(error()))(CALL)
    assert closed == ["inner", "outer"]


def test_stop_iteration_from_a_bound_tool_is_an_error_result(send):
    result = send(Pipeline().bind({"edit": lambda: next(iter([]))}), CALL)
    assert result.is_error and "StopIteration" in result.text
