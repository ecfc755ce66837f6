import json
import logging
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

from agentsensors import Pipeline, ToolCall, ToolResult, estimate_tokens
from agentsensors.testing import RecordingTool


def guard(call, context):
    if call.name == "delete":
        return ToolResult("No.", is_error=True)
    return (yield call)


@pytest.fixture
def talk(session):
    return session(lambda call: "x" * call.args["size"], guard, per_result=200, count=len)


def rows(table):
    return {name: attrs.astuple(tally) for name, tally in table.items()}


def test_it_counts_by_tool_and_by_middleware(talk):
    cut = len(talk.text("build", size=5000))
    talk.text("build", size=10)
    talk.text("delete")
    ledger = talk.dispatch.ledger()
    assert rows(ledger.tools) == {"build": (2, 0, 5010, cut + 10), "delete": (1, 1, 0, 3)}
    assert rows(ledger.middleware) == {"TokenBudget": (3, 0, 5013, cut + 13), "guard": (3, 1, 5010, 5013)}
    assert attrs.astuple(ledger.total) == (3, 1, 5010, cut + 13)


def test_it_is_a_table_and_json_data(talk):
    talk.text("mcp:ls", size=12)
    ledger = talk.dispatch.ledger()
    assert str(ledger).splitlines() == [
        "tool              calls     refused   tokens in  tokens out",
        "mcp:ls                1           0          12          12",
        "total                 1           0          12          12",
        "middleware        calls     refused   tokens in  tokens out",
        "TokenBudget           1           0          12          12",
        "guard                 1           0          12          12",
    ]
    assert json.loads(json.dumps(attrs.asdict(ledger)))["tools"]["mcp:ls"]["tokens_out"] == 12


def test_a_new_conversation_has_an_empty_ledger(talk):
    assert attrs.astuple(talk.dispatch.ledger().total) == (0, 0, 0, 0)


def test_a_tools_own_error_is_no_refusal(session):
    talk = session(ToolResult("No such file", is_error=True))
    talk.text()
    assert talk.dispatch.ledger().total.refused == 0


def test_a_huge_result_is_counted_closely_from_samples(long_log):
    dispatch = Pipeline().wrap(RecordingTool(long_log * 5))
    dispatch(ToolCall("build"))
    assert dispatch.ledger().total.tokens_in == pytest.approx(estimate_tokens(long_log * 5), rel=0.02)


def test_no_parallel_call_is_lost(talk):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: talk.text(size=3), range(400)))
    assert attrs.astuple(talk.dispatch.ledger().total) == (400, 0, 1200, 1200)


def test_it_survives_a_restart_and_passes_over_counters_that_it_does_not_know(talk):
    talk.text(size=10)
    state = talk.dispatch.state()
    state["parts"][".ledger"]["counters"] |= {"tools:seconds:build": 4, "other": 1, "untouched:calls:[": 1}
    assert talk.pipeline.wrap(talk.tool, state=state).ledger() == talk.dispatch.ledger()


def test_each_decision_is_logged_without_the_text(talk, caplog):
    with caplog.at_level(logging.INFO, "agentsensors"):
        cut = len(talk.text("build", size=5000))
        talk.text("build", size=10)
        talk.text("delete")
    assert caplog.messages == [
        f"TokenBudget changed the result of build: 5000 tokens in, {cut} out",
        "guard refused delete: No.",
    ]


def test_what_is_left_off_a_page_is_no_saving(session, long_log):
    talk = session(long_log, per_result=200)
    talk.read(talk.handle(talk.text()))
    tally = talk.dispatch.ledger().tools["read_output"]
    assert 100 < tally.tokens_in == tally.tokens_out <= 200
