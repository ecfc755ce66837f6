import asyncio
import json
import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import Pipeline, RepeatFilter, TokenBudget, ToolCall, ToolResult
from agentsensors.testing import RecordingTool

LINES = [f"    rate_{number} = lookup(table, {number * 7919})" for number in range(1, 101)]
READ = ToolCall("read_file", {"path": "fees.py"})
EDIT = ToolCall("edit_file", {"path": "fees.py"})
MARKER = re.compile(r"\[lines (\d+)-(\d+)(?: of this output)? already shown by .*\]")


def plain(lines):
    return "".join(f"{line}\n" for line in lines)


def numbered(lines, first=1):
    return "".join(f"{number:6}\t{line}\n" for number, line in enumerate(lines, first))


def shell(command):
    return ToolCall("bash", {"command": command})


class Talk:
    """A conversation in which each call is given its result."""

    def __init__(self, *middleware, state=None):
        self.pipeline = Pipeline(*middleware or [RepeatFilter()])
        self.dispatch = self.pipeline.wrap(lambda call: self.reply, state=state)

    def __call__(self, reply, call=READ):
        self.reply = reply
        return self.dispatch(call).text

    def edit(self):
        self("Edited.", EDIT)

    def read_back(self, text):
        handle = re.search(r'read_output\("(\w+)"', text)[1]
        return self("", ToolCall("read_output", {"handle": handle})).rpartition("\n")[0]


@pytest.fixture
def talk():
    return Talk()


def test_a_second_read_says_which_lines_and_where(talk):
    assert talk(numbered(LINES)) == numbered(LINES)
    first, marker, last, note = talk(numbered(LINES), shell("cat -n fees.py")).splitlines()
    assert (first, last) == (f"     1\t{LINES[0]}", f"   100\t{LINES[-1]}")
    assert marker == "[lines 2-99 already shown by read_file fees.py]"
    assert note.startswith("[98 repeated lines left out. To see them, repeat the call or use read_output(")


def test_a_read_after_an_edit_shows_the_change_with_context(talk):
    talk(numbered(LINES))
    talk.edit()
    edited = [*LINES[:50], "    added = 1", *LINES[50:]]
    assert talk(numbered(edited)).splitlines()[1:8] == [
        "[lines 2-48 already shown by read_file fees.py]",
        *numbered(edited[48:53], 49).splitlines(),
        "[lines 54-100 already shown by read_file fees.py]",
    ]


def test_a_deletion_shows_the_lines_that_now_meet(talk):
    talk(plain(LINES))
    assert plain(LINES[48:50] + LINES[60:62]) in talk(plain(LINES[:50] + LINES[60:]))


@pytest.mark.parametrize("between", [slice(None), slice(30, 80)], ids=["whole", "range"])
@pytest.mark.parametrize("new", [["    x = 1"] * 20, []], ids=["replaced", "deleted"])
def test_an_edit_that_is_undone_is_news(talk, between, new):
    talk(plain(LINES))
    talk.edit()
    talk(plain([*LINES[:45], *new, *LINES[65:]][between]))
    talk("", shell("git checkout fees.py"))
    text = talk(plain(LINES))
    assert plain(LINES[45:65]) in text and "already shown" in text


def test_an_addition_that_is_undone_shows_where_it_was(talk):
    talk(plain(LINES))
    talk(plain([*LINES[:50], "    added = 1", *LINES[50:]]))
    talk.edit()
    text = talk(plain(LINES))
    assert plain(LINES[48:52]) in text and "already shown" in text


@pytest.mark.parametrize("again", [READ, shell("cat fees.py")])
def test_asking_again_gives_the_whole_text(talk, again):
    talk(plain(LINES))
    for _ in range(3):
        assert "already shown" in talk(plain(LINES))
        assert talk(plain(LINES), again) == plain(LINES)


def test_asking_again_works_when_there_is_more_than_is_remembered():
    talk = Talk(RepeatFilter(remember=30))
    text = plain(LINES[:30] * 5)
    assert ["already shown" in talk(text) for _ in range(3)] == [False, True, False]


def test_a_range_of_what_was_left_out_comes_whole(talk):
    talk(plain(LINES))
    talk(plain(LINES))
    assert talk(plain(LINES[20:60]), shell("sed -n 21,60p fees.py")) == plain(LINES[20:60])


def test_line_numbers_are_news_to_a_model_that_had_none(talk):
    talk(plain(LINES))
    assert talk(numbered(LINES), shell("nl -ba fees.py")) == numbered(LINES)


def test_the_hits_of_a_search_are_not_hidden_among_its_context(talk):
    talk(numbered(LINES))
    found = [f"{at}{':' if at == 40 else '-'}{line}" for at, line in enumerate(LINES, 1)]
    assert found[39] in talk(plain(found), shell("grep -n -C 60 rate_40 fees.py"))


@pytest.mark.parametrize("row", ["{}\tpaid\tby bank transfer", "{}|paid|EUR|by bank transfer"])
def test_rows_that_differ_only_in_their_ids_are_news(talk, row):
    for first in (501, 701):
        rows = plain(row.format(number) for number in range(first, first + 60))
        assert talk(rows) == rows


def test_a_call_that_is_answered_again_has_lost_its_answer_and_all_later_ones(talk):
    first, second = (attrs.evolve(READ, id=name) for name in "ab")
    talk(plain(LINES), first)
    talk(plain(LINES[:90]), second)
    talk.edit()
    assert talk(plain(LINES), first) == plain(LINES)


def test_a_command_that_writes_is_not_offered_again(talk):
    talk(plain(LINES), shell("./migrate"))
    text = talk(plain(LINES), shell("./migrate"))
    assert "repeat the call" not in text and talk.read_back(text) == plain(LINES)


@pytest.mark.parametrize(
    ("reply", "call"),
    [
        (ToolResult(plain(LINES), is_error=True), READ),
        (ToolResult(plain(LINES), exit_code=2), shell("make")),
        (ToolResult(json.dumps(LINES, indent=1)), ToolCall("query")),
        (ToolResult(plain(LINES) + "===== 3 passed in 0.10s =====\n"), shell("pytest -s")),
        (ToolResult(plain(LINES[:7])), READ),
    ],
    ids=["error", "exit code", "JSON", "test run", "short"],
)
def test_some_results_always_pass_whole(talk, reply, call):
    assert [talk(reply, call) for _ in range(2)] == [reply.text] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_what_a_budget_cut_does_not_count_as_shown(order):
    talk = Talk(*[RepeatFilter(), TokenBudget(per_result=600)][::order])
    call = ToolCall("read_file", {"path": "fees.txt"})
    assert LINES[70] not in talk(plain(LINES), call)
    assert talk(plain(LINES[70:]), call) == plain(LINES[70:])


def test_what_a_middleware_further_out_withheld_does_not_count_as_shown():
    def withhold_once(call, context):
        result = yield call
        return result if context.state.add("calls") > 1 else ToolResult("Withheld.")

    talk = Talk(withhold_once, RepeatFilter())
    assert [talk(plain(LINES)) for _ in range(2)] == ["Withheld.", plain(LINES)]


def test_calls_of_one_turn_do_not_rest_on_each_other(send_batch):
    dispatch = Pipeline(RepeatFilter()).wrap(RecordingTool(plain(LINES)))
    assert [result.text for result in send_batch(dispatch, [READ, READ])] == [plain(LINES)] * 2
    assert "already shown" in dispatch(READ).text


def test_overlapping_calls_without_a_turn_do_not_either():
    async def tool(call):
        await asyncio.sleep(0.02 if call.id else 0)
        return plain(LINES)

    async def both():
        dispatch = Pipeline(RepeatFilter()).wrap(tool)
        return await asyncio.gather(dispatch.acall(attrs.evolve(READ, id="slow")), dispatch.acall(READ))

    assert [result.text for result in asyncio.run(both())] == [plain(LINES)] * 2


def test_a_sub_agent_has_seen_nothing_and_shows_its_parent_nothing():
    files = {"fees.py": plain(LINES[:50]), "tax.py": plain(LINES[50:])}
    reads = [ToolCall("read_file", {"path": path}) for path in files]
    given_to_sub_agent = []

    def tool(call):
        if call.name != "Task":
            return files[call.args["path"]]
        given_to_sub_agent.extend(dispatch(read).text for read in reads)
        return "Done."

    dispatch = Pipeline(RepeatFilter()).wrap(tool)
    dispatch(reads[0])
    dispatch(ToolCall("Task", {"prompt": "Look around."}))
    assert given_to_sub_agent == list(files.values())
    assert dispatch(reads[1]).text == files["tax.py"]
    assert "already shown" in dispatch(reads[0]).text


def test_after_forgetting_nothing_counts_as_shown(talk):
    talk(plain(LINES))
    assert talk.dispatch.forget() == ""
    assert talk(plain(LINES)) == plain(LINES)


def test_state_survives_a_restart_and_holds_no_text(talk):
    talk(plain(LINES))
    saved = json.dumps(talk.dispatch.state())
    assert "lookup" not in saved
    assert "already shown" in Talk(state=json.loads(saved))(plain(LINES))
    assert Talk()(plain(LINES)) == plain(LINES)


def test_state_stops_growing():
    talk, sizes = Talk(RepeatFilter(remember=200)), []
    for number in range(1, 241):
        text = plain(f"{line} # {number}" for line in LINES[:20])
        talk(text)
        last = talk(text)
        if number % 120 == 0:
            parts = talk.dispatch.state()["parts"]
            sizes.append(len(json.dumps([parts["RepeatFilter"], parts[".outputs"]])))
    assert sizes[1] < 1.02 * sizes[0]
    assert talk.read_back(last) == text


@pytest.mark.parametrize("value", [0, 7, 1e4, "many", True])
def test_a_bad_size_is_refused(value):
    with pytest.raises(ValueError, match="remember must be a whole number"):
        RepeatFilter(remember=value)


splices = st.tuples(
    st.integers(0, 100),
    st.integers(0, 12),
    st.lists(st.sampled_from(["", "}", "é\r", "12:00", *LINES[:3]]), max_size=10),
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(splices, min_size=2, max_size=5), st.sampled_from([plain, numbered]))
def test_whatever_is_left_out_was_shown_and_reads_back_exactly(edits, spell):
    talk, lines, earlier = Talk(), list(LINES), []
    for at, length, new in edits:
        lines[at : at + length] = new
        talk.edit()
        text = talk(spell(lines))
        if text != spell(lines):
            whole, rebuilt = spell(lines).split("\n"), []
            for line in text.split("\n")[:-1]:
                if marker := MARKER.fullmatch(line):
                    run = slice(int(marker[1]) - 1, int(marker[2]))
                    assert any(plain(lines[run]) in one for one in earlier)
                rebuilt += whole[run] if marker else [line]
            assert plain(rebuilt) == talk.read_back(text) == spell(lines)
        earlier.append(plain(lines))
