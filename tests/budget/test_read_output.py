import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import DirectoryStore, MemoryStore, Pipeline, ToolCall, ToolResult, estimate_tokens
from agentsensors.testing import RecordingTool

PIECES = [
    "\n",
    "\r\n",
    "\n[Lines 1-2 of 2.]",
    "\x1b[31m",
    "e\u0301",
    "漢字",
    "👩‍👩‍👧",
    "\x0b",
    "\u2028",
    "word ",
]


@pytest.fixture
def stored(session, long_log):
    talk = session(long_log, per_result=200)
    return talk, talk.handle(talk.text())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(PIECES) | st.text(min_size=1), min_size=1, max_size=9), st.integers(120, 600))
def test_pages_fit_and_rebuild_the_original_exactly(session, pieces, limit):
    text = ("".join(pieces) * 1500)[:1500]
    talk = session(text, per_result=limit, count=lambda text: len(text.encode()))
    handle = talk.handle(talk.text())
    assert len(talk.read(handle).encode()) <= limit
    assert "".join(talk.pages(handle)) == text


def test_a_page_is_not_cut_again(stored):
    talk, handle = stored
    page = talk.read(handle)
    count = page.count("compiling")
    assert 170 < estimate_tokens(page) <= 200
    assert re.search(
        rf'project\n\n\[Lines 1-{count} of 3000. More: read_output\("{handle}", offset=\d+\)]$', page
    )


@pytest.mark.parametrize(("first", "last"), [(1, 1), (7, 90), (1900, 1990), (2990, 9999)])
def test_a_range_is_exact(stored, long_log, first, last):
    talk, handle = stored
    lines = long_log.splitlines(keepends=True)[first - 1 : last]
    assert "".join(talk.pages(handle, start_line=first, end_line=last)) == "".join(lines)


@pytest.mark.parametrize("unused", [0, None])
def test_unused_arguments_do_not_override_the_start_line(stored, unused):
    talk, handle = stored
    page = talk.read(handle, start_line=40, offset=unused, end_line=unused, search="")
    assert page.startswith("compiling unit 40 ")


def test_a_search_pages_through_every_matching_line(stored):
    talk, handle = stored
    found = "\n".join(talk.pages(handle, search="00 OF", start_line=101)).splitlines()
    assert found == [f"{n}: compiling unit {n} of the project" for n in range(200, 3001, 100)]


def test_a_search_is_literal_and_says_when_it_finds_nothing(stored):
    talk, handle = stored
    assert talk.read(handle, search="unit.*(") == "[No line contains 'unit.*('.]"


def test_a_search_finds_every_match_within_one_huge_line(session):
    text = "".join(f"{'pad ' * 400}needle{n};" for n in range(30))
    talk = session(text, per_result=300)
    handle = talk.handle(talk.text())
    found = re.findall(r"1 \(part, offset=(\d+)\): (.*)", "\n".join(talk.pages(handle, search="needle")))
    assert [re.search(r"needle(\d+)", part)[1] for _, part in found] == [str(n) for n in range(30)]
    assert all(text.startswith(part, int(offset)) for offset, part in found)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"start_line": 3001}, "the output has 3000 lines"),
        ({"start_line": 9, "end_line": 3}, "That range is empty"),
        ({"offset": 10**9}, "That range is empty"),
        ({"start_line": "first"}, "bad arguments for read_output"),
        ({"handle": "0123456789"}, "No output of this conversation has the handle '0123456789'"),
    ],
)
def test_a_bad_request_gets_a_clear_error(stored, args, message):
    talk, handle = stored
    result = talk.dispatch(ToolCall("read_output", {"handle": handle} | args))
    assert result.is_error
    assert message in result.text


def test_an_evicted_output_says_so(session, long_log):
    talk = session(lambda call: call.name + long_log, per_result=200, store=MemoryStore(max_bytes=1))
    handle = talk.handle(talk.text("first"))
    talk.text("second")
    assert "no longer stored. Check the handle, or run the tool again." in talk.read(handle)


def test_a_limit_too_small_for_a_page_says_so(session, long_log):
    talk = session(long_log, per_tool={"read_output": 15})
    assert talk.read(talk.handle(talk.text())) == "[The token limit is too small for a page.]"


def test_only_its_own_conversation_reads_an_output_even_after_a_restart(session, long_log, tmp_path):
    talk = session(long_log, store=DirectoryStore(tmp_path))
    call = ToolCall("read_output", {"handle": talk.handle(talk.text())})
    restarted = Pipeline(talk.budget, store=DirectoryStore(tmp_path))
    assert restarted.wrap(talk.tool, state=talk.dispatch.state())(call).text.startswith("compiling unit 1 ")
    assert restarted.wrap(talk.tool)(call).is_error


@pytest.mark.parametrize(("text", "page"), [("caf\udce9", "caf\ufffd"), ("", "")])
def test_pages_encode_without_a_budget(text, page):
    def keep(call, context):
        result = yield call
        return result if call.name == "read_output" else ToolResult(context.store.save(result.text))

    keep.cuts = True
    dispatch = Pipeline(keep).wrap(RecordingTool(text))
    handle = dispatch(ToolCall("build")).text
    assert dispatch(ToolCall("read_output", {"handle": handle})).text == f"{page}\n[Lines 1-1 of 1.]"


def test_a_handle_may_come_with_the_markers_quotes(stored):
    talk, handle = stored
    assert talk.read(f'"{handle}"') == talk.read(handle)
