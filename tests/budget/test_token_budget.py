import asyncio
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsensors import (
    BudgetExhausted,
    Catalogue,
    OutputFilter,
    Pipeline,
    TokenBudget,
    ToolCall,
    ToolResult,
    estimate_tokens,
)
from agentsensors._text.fitting import largest_that_fits
from agentsensors.testing import RecordingTool

FAILED_RUN = """\
============================= test session starts ==============================
collected 3 items

test_fees.py .F.                                                         [100%]

=========================== short test summary info ============================
FAILED test_fees.py::test_boundary - assert 0 == 1500
========================= 1 failed, 2 passed in 0.01s ==========================
"""


class FullStore:
    def put(self, key, text):
        raise OSError("No space left on device")

    def get(self, key):
        return None


def is_notice(text):
    return text.startswith("[Token budget spent")


def test_a_result_at_the_limit_is_untouched():
    reply = ToolResult("x" * 100)
    assert Pipeline(TokenBudget(per_result=100, count=len)).wrap(lambda call: reply)(ToolCall("a")) is reply


def test_limits_differ_by_tool(session, long_log):
    talk = session(long_log, per_result=100, per_tool={"read_file": 1000})
    assert estimate_tokens(talk.text("build")) <= 100 < 900 < estimate_tokens(talk.text("read_file")) <= 1000


@pytest.mark.parametrize("total", [None, 1])
def test_images_and_the_outcome_survive(session, long_log, total):
    image = [{"type": "image", "source": {"type": "base64", "data": "QUJD" * 50_000}}]
    talk = session(ToolResult(long_log, is_error=True, exit_code=2, value=image), per_result=99, total=total)
    result = talk.dispatch(ToolCall("screenshot"))
    assert (result.is_error, result.exit_code, result.value) == (True, 2, image)


def test_a_plain_functions_text_fits_with_its_exit_code(long_log):
    def build():
        return ToolResult(long_log, exit_code=2)

    for limit in range(100, 120):
        assert (
            estimate_tokens(Pipeline(TokenBudget(per_result=limit)).bind([build]).functions["build"]())
            <= limit
        )


def test_a_lone_surrogate_is_replaced_even_in_a_small_result(session):
    assert session("caf\udce9").text() == "caf\ufffd"


def test_a_counter_may_return_the_tokens_themselves(session, long_log):
    talk = session(long_log, per_result=100, count=str.split)
    assert 80 < len(talk.text().split()) == talk.dispatch.ledger().total.tokens_out <= 100


def test_a_huge_result_is_not_tokenized_whole(session, long_log):
    lengths = []
    session(long_log * 20, per_result=100, count=lambda text: lengths.append(len(text)) or len(text)).text()
    assert max(lengths) < len(long_log)


def test_a_custom_counter_measures_a_result_off_the_event_loop(session):
    threads = []
    talk = session("ok", count=lambda text: threads.append(threading.current_thread()) or 1)
    asyncio.run(talk.dispatch.acall(ToolCall("build")))
    assert threads[0] is not threading.current_thread()


@pytest.mark.parametrize("count", [lambda text: 1 // 0, lambda text: None])
def test_a_faulty_counter_neither_opens_the_cap_nor_loses_the_result(session, long_log, count, caplog):
    talk = session(long_log, per_result=400, count=count)
    shown = talk.text()
    assert len(shown.encode()) <= 400
    assert caplog.text.count("The token counter failed") == 1
    assert talk.read(talk.handle(shown), start_line=9).startswith("compiling unit 9 ")


def test_a_faulty_catalogue_rule_still_gives_a_cut(long_log):
    pipeline = Pipeline(
        TokenBudget(per_result=200), catalogue=Catalogue(tools={"build": lambda args: 1 // 0})
    )
    assert "read_output" in pipeline.wrap(RecordingTool(long_log))(ToolCall("build")).text


@pytest.mark.parametrize("total", [None, 1000])
@pytest.mark.parametrize(("tool", "wrap"), [("build", str), ("read_file", str), ("query", json.dumps)])
def test_when_the_store_fails_the_cap_holds_and_nothing_is_promised(session, long_log, tool, wrap, total):
    talk = session(wrap(long_log), per_result=200, total=total, store=FullStore())
    texts = [talk.text(tool) for _ in range(8)]
    assert "compiling unit 1 " in texts[0]
    assert all(estimate_tokens(text) <= 200 and "read_output" not in text for text in texts)


def test_a_tools_exception_passes_through(session):
    with pytest.raises(TimeoutError):
        session(TimeoutError()).text()


def reporter(shorten):
    def report(call, context):
        text = "cause\n" + "detail\n" * 500
        return context.shorten((yield call), lambda handle, fits: text if fits(text) else shorten(fits))

    report.cuts = True
    return report


def test_a_report_shortens_itself_even_under_two_budgets():
    report = reporter(lambda fits: largest_that_fits(lambda n: "cause\n" + "detail\n" * n, range(501), fits))
    budgets = TokenBudget(per_result=20, count=len, name="outer"), TokenBudget(per_result=200)
    assert Pipeline(*budgets, report).wrap(RecordingTool())(ToolCall("a")).text == "cause\ndetail\ndetail\n"


@pytest.mark.parametrize("shorten", [lambda fits: None, lambda fits: 1 // 0])
def test_a_report_that_cannot_shorten_itself_is_cut_as_a_log(session, shorten):
    assert session("", reporter(shorten), per_result=60).text().startswith("cause\ndetail [500 times")


def test_the_total_is_kept_with_a_warning_and_then_notices(session):
    talk = session("settled the batch\n" * 20, total=1500)
    texts = [talk.text() for _ in range(30)]
    stages = ["spent" if is_notice(text) else "low" if "budget low" in text else "fine" for text in texts]
    assert list(dict.fromkeys(stages)) == ["fine", "low", "spent"]
    spent = sum(estimate_tokens(text) for text in texts if not is_notice(text))
    assert 1350 - 60 < spent <= 1350
    assert talk.budget.remaining(talk.dispatch) == 1500 - spent
    assert len(talk.tool.calls) == 30


@pytest.mark.parametrize("reply", [{"id": 7}, {}, [7], [], '"seven"'])
def test_a_warning_leaves_json_valid(session, reply):
    assert "budget low" in str(json.loads(session(reply, total=1000, warn_below=0.95).text()))


def test_a_warning_comes_after_a_files_own_text(session):
    assert session('{"a": 1}\n', total=1000, warn_below=0.95).text("read_file").startswith('{"a": 1}\n[Token')


def test_a_result_that_fits_is_not_cut_for_the_warning(session):
    assert session("x" * 99, per_result=100, total=1000, warn_below=0.95, count=len).text() == "x" * 99


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (ToolResult("Wrote the file"), "returned normally"),
        (ToolResult("Built it all", exit_code=0), "succeeded, exit code 0"),
        (ToolResult("Built nothing", exit_code=2), "failed, exit code 2"),
        (ToolResult('{"stdout": "no", "returncode": 3}'), "failed, exit code 3"),
        (ToolResult("Error: no such path\nmore", is_error=True), "failed (Error: no such path)"),
        (ToolResult("漢" * 500, is_error=True), "failed"),
        (ToolResult(FAILED_RUN, exit_code=0), "test run failed, exit code 0 (1 failed, 2 passed)"),
    ],
)
def test_a_notice_gives_the_outcome_in_60_tokens(session, reply, outcome):
    notice = session(reply, total=1000, reserve=0.999).text("run_tests")
    assert f"Outcome: {outcome}." in notice
    assert estimate_tokens(notice) <= 60


def test_a_notice_is_short_by_any_counter(session):
    assert (
        session(ToolResult("no", exit_code=2), total=1, count=len).text()
        == "[Budget spent: failed, exit code 2]"
    )


def test_the_reserve_is_for_reading_back(session, long_log):
    talk = session(long_log, per_result=900, total=1000, reserve=0.2)
    talk.text()
    handle = talk.handle(notice := talk.text())
    assert is_notice(notice)
    assert "1500: compiling unit 1500 " in talk.read(handle, search="unit 1500 ")
    assert talk.read(handle).startswith("compiling unit 1 ")
    assert talk.read(handle) == "[Token budget spent: no more output can be read.]"
    assert "read_output" not in talk.text()


def test_it_can_raise_instead_and_hands_over_the_result(session, long_log):
    talk = session(long_log, total=300, on_exhausted="raise")
    talk.text()
    with pytest.raises(BudgetExhausted, match="no room for the result of build") as raised:
        talk.text()
    assert pickle.loads(pickle.dumps(raised.value)).result.text == long_log


@pytest.mark.parametrize("driver", ["threads", "tasks"])
def test_parallel_calls_are_all_answered_within_the_total(session, long_log, driver):
    talk = session(long_log[:9000], per_result=300, total=2000, reserve=0)
    calls = [ToolCall("build")] * 40
    if driver == "tasks":
        results = asyncio.run(talk.dispatch.abatch(calls))
    else:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(talk.dispatch, calls))
    spent = sum(estimate_tokens(result.text) for result in results if not is_notice(result.text))
    assert len(results) == 40
    assert 1900 < spent == 2000 - talk.budget.remaining(talk.dispatch) <= 2000


def test_a_cut_is_made_again_when_another_call_spends_meanwhile(session, long_log):
    def count(text):
        if "characters cut" in text and len(talk.tool.calls) == 1:
            talk.text("small")
        return len(text)

    talk = session(
        lambda call: "x" * 600 if call.name == "small" else long_log, total=1000, reserve=0, count=count
    )
    assert 200 < len(talk.text()) <= 400


def test_spending_is_per_conversation_and_survives_a_restart(session):
    talk = session("x" * 100, total=1000, count=len)
    talk.text()
    resumed = talk.pipeline.wrap(talk.tool, state=json.loads(json.dumps(talk.dispatch.state())))
    assert talk.budget.remaining(resumed) == 900
    assert talk.budget.remaining(talk.pipeline.wrap(talk.tool)) == 1000


def test_a_reset_gives_the_total_back_and_keeps_handles(session, long_log):
    talk = session(long_log, total=500)
    handle = talk.handle(talk.text())
    assert is_notice(talk.text())
    talk.budget.reset(talk.dispatch, spent=120)
    assert talk.budget.remaining(talk.dispatch) == 380
    talk.budget.reset(talk.dispatch)
    assert talk.budget.remaining(talk.dispatch) == 500
    assert talk.read(handle).startswith("compiling unit 1 ")


def test_without_a_total_there_is_nothing_to_read_or_reset(session):
    talk = session("ok")
    talk.budget.reset(talk.dispatch)
    assert talk.budget.remaining(talk.dispatch) is None


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"per_result": 0}, ValueError, "per_result must be at least 1"),
        ({"per_result": "4k"}, TypeError, "per_result must be a whole number"),
        ({"per_tool": {"bash": -1}}, ValueError, r"per_tool\['bash'\]"),
        ({"total": 1.5}, TypeError, "total must be a whole number"),
        ({"reserve": 500}, ValueError, "reserve must be a share"),
        ({"on_exhausted": "stop"}, ValueError, "'notice' or 'raise'"),
        ({"count": "o200k"}, TypeError, "count must be a function"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        TokenBudget(**options)


def test_a_filtered_run_drops_detail_first_and_its_pages_are_not_filtered(session):
    failures = "".join(f"FAILED test_fees.py::test_tier[{n}] - assert {n} == 1500\n" for n in range(40))
    log = FAILED_RUN.replace("FAILED", failures + "FAILED").replace("1 failed", "41 failed")
    talk = session(log, OutputFilter(), per_result=150, per_tool={"read_output": 4000})
    report = json.loads(talk.text("run_tests"))
    assert (report["summary"]["verdict"], report["summary"]["failed"]) == ("failed", 41)
    assert "_cut" not in report
    assert "".join(talk.pages(report["full_output"])) == log


def test_a_notice_gives_the_verdict_of_a_filtered_run(session):
    assert "test run failed" in session(FAILED_RUN * 9, OutputFilter(), total=5).text("run_tests")
