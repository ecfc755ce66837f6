"""What a middleware declares, and what follows from it."""

import re
from typing import NamedTuple

import attrs
import pytest

from agentsensors import (
    DirectoryStore,
    FailureClusterer,
    OutputFilter,
    Pipeline,
    TokenBudget,
    ToolCall,
    ToolResult,
    standard_pipeline,
)
from agentsensors.testing import RecordingTool

PYTEST = ToolCall("bash", {"command": "pytest"})


def redact(call, context):
    result = yield call
    return attrs.evolve(result, text=re.sub(r"sk-live-\w+", "[key]", result.text))


redact.redacts = True


@pytest.mark.parametrize("inner", [OutputFilter(), TokenBudget(), FailureClusterer(".")], ids=type)
def test_a_redactor_outside_what_cuts_is_refused(inner):
    with pytest.raises(ValueError, match=f"List redact after {type(inner).__name__}"):
        Pipeline(redact, inner)


def test_redacted_text_comes_back_neither_from_the_store_nor_from_the_source(failing_project, tmp_path):
    root, done = failing_project
    pipeline = Pipeline(standard_pipeline(root), redact, store=DirectoryStore(tmp_path))
    dispatch = pipeline.wrap(lambda _: done)
    report = dispatch(PYTEST).text
    handle = re.search(r'read_output\(\\?"(\w+)', report)[1]
    page = dispatch(ToolCall("read_output", {"handle": handle})).text
    stored = [file.read_text() for file in tmp_path.iterdir()]
    assert "RC-01" in report
    assert "[key]" in page
    assert stored
    assert "abcdef" not in "".join([report, page, *stored, str(dispatch.state()), dispatch.forget()])


@pytest.mark.parametrize(("member", "value"), [("redacts", True), ("on_fault", "Refuse")])
def test_a_fault_withholds_the_result_of_a_redactor_or_a_misspelt_policy(member, value):
    def broken(call, context):
        yield call
        raise RuntimeError

    setattr(broken, member, value)
    result = Pipeline(broken).wrap(RecordingTool("secret"))(ToolCall("grep"))
    assert result.is_error
    assert "secret" not in result.text


def test_two_closures_of_one_factory_have_a_state_each():
    def limit(most):
        def middleware(call, context):
            if context.state.add("calls") > most:
                return ToolResult("Refused.", is_error=True)
            return (yield call)

        return middleware

    dispatch = Pipeline(limit(5), limit(1)).wrap(RecordingTool())
    assert [dispatch(ToolCall("grep")).is_error for _ in range(2)] == [False, True]


def test_the_count_method_of_a_tuple_is_no_tokenizer():
    class Passing(NamedTuple):
        label: str

        def __call__(self, call, context):
            return (yield call)

    dispatch = Pipeline(Passing("x")).wrap(RecordingTool("some words " * 100))
    dispatch(ToolCall("grep"))
    assert dispatch.ledger().total.tokens_out > 100
