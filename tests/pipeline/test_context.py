"""A user's middleware can do what the built-in ones do."""

import re

import attrs
import pytest

from agentsensors import (
    FailureClusterer,
    Offload,
    OutputFilter,
    Pipeline,
    Run,
    TokenBudget,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from agentsensors.testing import RecordingTool

PYTEST = ToolCall("bash", {"command": "pytest"})
LONG = "\n".join(f"line {number} of the build" for number in range(2000))


def asking(question, answers):
    def ask(call, context):
        result = yield call
        answers.append(question(context, call, result))
        return result

    return ask


def answer_to(question, call, reply="ok", inner=()):
    answers = []
    Pipeline(asking(question, answers), *inner).wrap(RecordingTool(reply))(call)
    return answers[0]


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("write_file", {"path": "uv.lock"}),
        ToolCall("bash", {"command": "echo x > uv.lock"}),
        ToolCall("bash", {"command": "sed -i s/a/b/ uv.lock"}),
        ToolCall("bash", {"command": "cd sub && rm ../uv.lock"}),
    ],
    ids=str,
)
def test_a_write_looks_alike_from_a_tool_and_a_shell_line(call):
    effects = answer_to(lambda context, call, _: context.effects(call), call)
    assert (effects.writes, effects.opaque, effects.runs_tests) == (("uv.lock",), False, False)
    assert Pipeline().open().effects(call) == effects


def test_effects_are_worked_out_once():
    answers = []
    ask = asking(lambda context, call, _: context.effects(call), answers)
    Pipeline(ask, ask).wrap(RecordingTool())(PYTEST)
    assert answers[0] is answers[1]


def test_a_run_is_parsed_once_and_seen_behind_every_sensor(failing_project):
    root, done = failing_project
    answers, parsed = [], []
    ask = asking(lambda context, _, result: context.test_run(result), answers)
    counting = OutputFilter(runners=[lambda text, exit_code: parsed.append(text)])
    Pipeline(ask, TokenBudget(per_result=100), FailureClusterer(root), counting, ask).wrap(lambda _: done)(
        PYTEST
    )
    assert [(run.failed, run.passed, len(run.failures)) for run in answers] == [(12, 1, 12)] * 2
    assert len(parsed) == 1


def test_reading_a_saved_log_is_no_run(failing_project):
    call = ToolCall("read_file", {"path": "ci.log"})
    assert answer_to(lambda context, _, result: context.test_run(result), call, failing_project[1]) is None


@pytest.mark.parametrize("order", [1, -1])
def test_a_runner_serves_every_middleware_whichever_declares_it(order):
    def tap(text, exit_code):
        return Run("tap", "passed", passed=3) if text.startswith("1..3") else None

    answers = []
    ask = asking(lambda context, _, result: context.test_run(result), answers)
    middleware = [ask, OutputFilter(runners=[tap])][::order]
    Pipeline(*middleware).wrap(RecordingTool("1..3\nok\nok\nok"))(ToolCall("bash", {"command": "prove"}))
    assert answers[0].runner == "tap"


def test_a_note_between_the_sensors_keeps_the_clustering_and_the_note(failing_project):
    def stamp(call, context):
        result = yield call
        return attrs.evolve(result, text=f"{result.text}\n[ran on worker 7]")

    root, done = failing_project
    text = Pipeline(FailureClusterer(root), stamp, OutputFilter()).wrap(lambda _: done)(PYTEST).text
    assert "RC-01" in text
    assert "worker 7" in text


def test_a_rewrite_that_hides_the_run_is_logged(failing_project, caplog):
    def shout(call, context):
        return ToolResult((yield call).text.upper())

    root, done = failing_project
    Pipeline(FailureClusterer(root), shout, OutputFilter()).wrap(lambda _: done)(PYTEST)
    assert "rewrote the report of OutputFilter" in caplog.text


def test_it_tells_whether_the_call_reached_the_tool():
    def refuse(call, context):
        yield from ()
        return ToolResult("No.", is_error=True)

    assert answer_to(lambda context, *_: context.reached_tool, PYTEST)
    assert not answer_to(lambda context, *_: context.reached_tool, PYTEST, inner=[refuse])


@attrs.frozen
class Shorten:
    short: object
    cuts: bool = True

    def __call__(self, call, context):
        result = yield call
        return result if call.name == "read_output" else context.shorten(result, self.short)


def read_back(dispatch, text):
    return dispatch(ToolCall("read_output", {"handle": re.search(r'read_output\("(\w+)', text)[1]})).text


def test_a_shortened_result_says_how_much_went_and_reads_back():
    dispatch = Pipeline(Shorten("line 0")).wrap(RecordingTool(ToolResult(LONG, exit_code=2)))
    result = dispatch(ToolCall("build"))
    assert result.text.startswith(f"line 0\n[{len(LONG) - 6:,} of {len(LONG):,} characters cut.")
    assert result.exit_code == 2
    assert read_back(dispatch, result.text).startswith("line 0 of the build\nline 1 of")
    assert dispatch.ledger().cost["Shorten"] > 0 < dispatch.ledger().saved["Shorten"]


def test_nothing_is_shortened_if_the_store_fails():
    class Full:
        def put(self, key, text):
            raise OSError("No space left on device")

    assert Pipeline(Shorten("x"), store=Full()).wrap(RecordingTool(LONG))(ToolCall("build")).text == LONG


def test_to_shorten_without_declaring_it_is_explained(caplog):
    assert Pipeline(Shorten("x", cuts=False)).wrap(RecordingTool(LONG))(ToolCall("build")).text == LONG
    assert "Declare cuts = True" in caplog.text


def test_a_budget_further_out_asks_the_shortener_for_a_form_that_fits():
    def render(handle, fits):
        forms = (f'{LONG[:size]}\n[More: read_output("{handle}")]' for size in (20_000, 19))
        return next(filter(fits, forms), None)

    text = (
        Pipeline(TokenBudget(per_result=50), Shorten(render))
        .wrap(RecordingTool(LONG))(ToolCall("build"))
        .text
    )
    assert text.startswith("line 0 of the build\n[More: read_output(")


def test_the_original_is_there_behind_a_cut():
    inner = [TokenBudget(per_result=100), Shorten(LONG[:9000])]
    assert answer_to(lambda context, _, result: context.original(result).text, PYTEST, LONG, inner) == LONG


def test_forgetting_joins_what_each_middleware_says_though_one_fails(caplog):
    def remembering(say):
        def middleware(call, context):
            return (yield call)

        middleware.on_forget = lambda context: say()
        return middleware

    pipeline = Pipeline(
        *map(remembering, [lambda: "The plan.", lambda: 1 / 0, lambda: None, lambda: "Green."])
    )
    assert pipeline.open().forget() == "The plan.\nGreen."
    assert "failed in on_forget" in caplog.text


def test_a_fault_in_listing_tools_does_not_reach_the_host(caplog):
    def broken(call, context):
        return (yield call)

    broken.tools = lambda offered, context: 1 / 0
    spec = ToolSpec("ping", "Ping.", {"type": "object"})
    assert Pipeline(broken).wrap(RecordingTool(), tools=[spec]).tools == (spec,)
    assert "failed to list its tools" in caplog.text


def hide_keys(call, context):
    result = yield call
    return attrs.evolve(result, text=re.sub(r"sk-\w{8}", "[key]", result.text))


hide_keys.redacts = True


def test_what_a_middleware_adds_can_go_through_the_redactors():
    def quotes(call, context):
        yield call
        return ToolResult((yield Offload(context.redact, "KEY = 'sk-12345678'")))

    assert Pipeline(quotes, hide_keys).wrap(RecordingTool())(ToolCall("run")).text == "KEY = '[key]'"


@pytest.mark.parametrize(
    ("text", "shown"), [("\x1b[31msk-12\x1b[m\x1b[K345678", "[key]"), ("\x1b[31mred\x1b[0m",) * 2]
)
def test_colour_codes_do_not_hide_a_secret(text, shown):
    assert Pipeline(hide_keys).wrap(RecordingTool(text))(ToolCall("run")).text == shown


def test_shared_state_is_one_for_all_middleware_and_is_saved():
    def counts(call, context):
        total = context.state.shared("calls").add("seen")
        return ToolResult(f"{(yield call).text}{total}")

    pipeline = Pipeline(counts, counts)
    dispatch = pipeline.wrap(RecordingTool(""))
    assert dispatch(ToolCall("run")).text == "21"
    assert pipeline.wrap(RecordingTool(""), state=dispatch.state())(ToolCall("run")).text == "43"
