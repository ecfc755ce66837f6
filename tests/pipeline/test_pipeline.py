"""What a middleware can do, and how pipelines are put together."""

from functools import partial

import attrs
import pytest

from agentsensors import Catalogue, MemoryStore, Offload, Pipeline, ToolCall, ToolResult, ToolSpec
from agentsensors.testing import RecordingTool

CALL = ToolCall("edit", {"path": "a.py"})


@attrs.frozen
class Tag:
    name: str

    def __call__(self, call, context):
        result = yield attrs.evolve(call, args={"trail": call.args.get("trail", "") + self.name})
        return attrs.evolve(result, text=result.text + self.name)


@attrs.frozen
class Marked:
    name: str
    cuts: bool = False
    parses: bool = False

    def __call__(self, call, context):
        return (yield call)


def deny(call, context):
    return ToolResult("no", is_error=True)
    yield


def test_an_empty_pipeline_passes_the_call_and_the_result(send):
    result = ToolResult("done", exit_code=3, value=object())
    tool = RecordingTool(result)
    assert send(Pipeline().wrap(tool), CALL) is result
    assert tool.calls == [CALL]


def test_the_first_middleware_is_outermost(send):
    tool = RecordingTool("")
    assert send(Pipeline(Tag("a"), Tag("b"), Tag("c")).wrap(tool), CALL).text == "cba"
    assert tool.calls[0].args == {"trail": "abc"}


def test_returning_before_the_yield_refuses_and_outer_middleware_see_it(send):
    tool = RecordingTool()
    result = send(Pipeline(Tag("a"), deny, Tag("b")).wrap(tool), CALL)
    assert (result.text, result.is_error, tool.calls) == ("noa", True, [])


def test_yielding_again_retries_through_everything_further_in(send):
    def retry(call, context):
        try:
            return (yield call)
        except TimeoutError:
            return (yield call)

    replies = iter([TimeoutError(), "second"])
    tool = RecordingTool(lambda call: next(replies))
    assert send(Pipeline(retry, Tag("!")).wrap(tool), CALL).text == "second!"


def test_scratch_is_shared_within_one_call_only(send):
    def write(call, context):
        context.scratch["visits"] = context.scratch.get("visits", 0) + 1
        return (yield call)

    def read(call, context):
        yield call
        return ToolResult(str(context.scratch["visits"]))

    dispatch = Pipeline(write, read).wrap(RecordingTool())
    assert [send(dispatch, CALL).text for _ in range(2)] == ["1", "1"]


def test_every_listener_gets_what_the_model_gets_though_one_fails(send):
    delivered = []

    def listen(call, context):
        context.on_delivery(lambda result: 1 / 0)
        context.on_delivery(delivered.append)
        return (yield call)

    result = send(Pipeline(Tag("!"), listen).wrap(RecordingTool()), CALL)
    assert delivered == [result] and result.text == "ok!"


@pytest.mark.parametrize("args", [[1], "{", 3])
def test_arguments_that_are_no_object_reach_neither_middleware_nor_tool(send, args):
    tool = RecordingTool()
    result = send(Pipeline(Tag("!")).wrap(tool), ToolCall("edit", args))
    assert result.is_error and "must be a JSON object" in result.text and not tool.calls


def test_a_call_keeps_its_own_copy_of_the_arguments():
    args = {"path": "a.py"}
    call = ToolCall("edit", args)
    args["path"] = "b.py"
    assert call == CALL and hash(call) == hash(CALL)
    assert ToolCall("edit", None).args == {}


def test_a_result_must_have_text():
    with pytest.raises(TypeError, match="text"):
        ToolResult(b"bytes")


def test_middleware_add_and_hide_tools_from_the_inside_out():
    class Add(Marked):
        def tools(self, offered, context):
            return [*offered, ToolSpec("extra"), ToolSpec("secret")]

    class Hide(Marked):
        def tools(self, offered, context):
            return [spec for spec in offered if spec.name != "secret"]

    dispatch = Pipeline(Hide("hide"), Add("add")).wrap(RecordingTool(), tools=[ToolSpec("edit")])
    assert [spec.name for spec in dispatch.tools] == ["edit", "extra"]


def test_read_output_is_offered_only_if_a_middleware_cuts():
    assert Pipeline(Marked("a")).bind([]).tools == ()
    assert [spec.name for spec in Pipeline(Marked("a", cuts=True)).bind([]).tools] == ["read_output"]


def test_a_clash_of_tool_names_raises_when_binding():
    with pytest.raises(ValueError, match="More than one tool is named read_output"):
        Pipeline(Marked("a", cuts=True)).bind({"read_output": lambda: ""})


def test_nested_pipelines_keep_their_place(send):
    pipeline = Pipeline(Tag("a"), Pipeline(Tag("b"), Pipeline(Tag("c"))), Tag("d"))
    assert send(pipeline.wrap(RecordingTool("")), CALL).text == "dcba"


def test_nested_catalogues_add_up_and_the_outer_wins():
    inner = Pipeline(catalogue=Catalogue(tools={"peek": "read", "poke": "read"}))
    catalogue = Pipeline(inner, catalogue=Catalogue(tools={"poke": "write"})).catalogue
    assert [catalogue.classify(ToolCall(name)).kind for name in ("peek", "poke")] == ["read", "write"]


def test_a_store_given_to_a_nested_pipeline_is_used_unless_the_outer_has_one():
    inner, outer = MemoryStore(), MemoryStore()
    assert Pipeline(Pipeline(), Pipeline(Pipeline(store=inner))).store is inner
    assert Pipeline(Pipeline(store=inner), store=outer).store is outer


def test_a_dispatcher_can_be_the_tool_of_another_pipeline(send):
    inner = Pipeline(Tag("b")).wrap(RecordingTool(""))
    assert send(Pipeline(Tag("a")).wrap(inner), CALL).text == "ba"


def test_a_pipeline_is_immutable():
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        Pipeline().middleware = (deny,)


@pytest.mark.parametrize(
    ("middleware", "error", "message"),
    [
        ([Tag], TypeError, r"write Tag\(\.\.\.\)"),
        ([[deny]], TypeError, "A middleware is a callable"),
        ([Tag("a"), Pipeline(Tag("a"))], ValueError, "Two middleware are named a"),
        ([Tag("deny"), deny], ValueError, "Two middleware are named deny"),
        (
            [Marked("parser", parses=True), Marked("cutter", cuts=True)],
            ValueError,
            "List cutter before parser",
        ),
    ],
)
def test_a_wrong_pipeline_is_refused_when_built(middleware, error, message):
    with pytest.raises(error, match=message):
        Pipeline(*middleware)


def test_a_partial_keeps_its_state_under_its_functions_name(send):
    def count(amount, call, context):
        context.state.add("n", (yield Offload(int, amount)))
        return (yield call)

    dispatch = Pipeline(partial(count, "2")).wrap(RecordingTool())
    send(dispatch, CALL)
    assert dispatch.state_of(count).total("n") == 2
