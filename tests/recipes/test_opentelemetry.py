import asyncio

import pytest

from agentsensors import Pipeline, PlanLockGate, ToolCall
from agentsensors.testing import RecordingTool
from tests.recipes.pages import run_blocks, write

sdk = pytest.importorskip("opentelemetry.sdk.trace")

from opentelemetry.sdk.trace.export import SimpleSpanProcessor  # noqa: E402
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter  # noqa: E402

PAGE = "opentelemetry.md"


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def tracing(exporter):
    provider = sdk.TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return run_blocks(PAGE, 0)["Tracing"](provider)


def test_a_test_run_shows_its_verdict_and_what_was_saved(scenario):
    facts = run_blocks(PAGE, 0, 1, tools=scenario.tools)["span"].attributes
    assert facts["agentsensors.tests.verdict"] == "failed"
    assert facts["agentsensors.characters.in"] > 10 * facts["agentsensors.characters.out"] > 0


def test_a_refusal_and_an_exception_are_errors_and_no_text_is_recorded(tracing, exporter, tmp_path):
    dispatch = Pipeline(tracing, PlanLockGate(tmp_path)).wrap(RecordingTool(OSError("secret")))
    dispatch(ToolCall(*write("secret"), id="7"))
    with pytest.raises(OSError):
        dispatch(ToolCall("grep"))
    refused, raised = spans = exporter.get_finished_spans()
    assert refused.attributes["gen_ai.tool.call.id"] == "7" and raised.attributes["error.type"] == "OSError"
    assert [(span.status.is_ok, "secret" in span.to_json()) for span in spans] == [(False, False)] * 2


def test_a_call_may_end_in_another_task_or_be_cancelled(tracing, exporter, caplog):
    dispatch = Pipeline(tracing).open()
    with tracing.tracer.start_as_current_span("reply") as parent:
        finished, cancelled = (asyncio.run(dispatch.abegin(ToolCall("grep"))) for _ in range(2))
    asyncio.run(finished.afinish("ok"))
    cancelled.cancel()
    _, *spans = exporter.get_finished_spans()
    assert [(span.parent, span.status.is_ok) for span in spans] == [(parent.get_span_context(), True)] * 2
    assert caplog.records == []
