import pytest

from agentsensors._pipeline.markers import added_markers, marker_refusal

WHOLE = "first = rows[1 : cut + 1]\n" + "middle = 1\n" * 50 + "last = 2\n"
SHOWN = "first = rows[1 : cut + 1]\n[lines 2-51 cut]\nlast = 2\n"


def refusal(arguments, shown=SHOWN, *, whole=WHOLE, is_file=True):
    return marker_refusal(arguments, dict.fromkeys(added_markers(whole, shown, is_file=is_file), "abc"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"content": SHOWN},
        {"content": SHOWN.replace("\n", "\r\n")},
        {"edits": [{"old": "last", "new": "    # [lines 2-51 cut]"}]},
        {"patch": "@@\n+[lines 2-51 cut]\n"},
        {"command": "printf 'a\\n[lines 2-51 cut]\\n' > a.py"},
    ],
)
def test_new_text_with_a_marker_is_refused_with_the_way_to_the_lines(arguments):
    assert "`[lines 2-51 cut]`" in refusal(arguments)
    assert 'read_output("abc")' in refusal(arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"content": WHOLE},
        {"content": "[lines 2-52 cut]"},
        {"old_string": "[lines 2-51 cut]", "new_string": "middle = 1"},
        {"patch": "@@\n-[lines 2-51 cut]\n+middle = 1\n"},
    ],
)
def test_other_text_and_the_removal_of_a_marker_pass(arguments):
    assert refusal(arguments) is None


def test_what_the_file_itself_holds_is_no_marker():
    assert refusal({"content": SHOWN}, whole=WHOLE + "[lines 2-51 cut]\n") is None


def test_a_line_added_to_a_file_is_a_marker_in_any_words():
    shown = "last = 2\n<< the rest is elsewhere >>"
    assert refusal({"content": shown}, shown)


def test_source_that_a_report_adds_is_no_marker():
    report = "total = prices[start + 1]\n[9 of 90 characters cut.]"
    assert refusal({"content": "total = prices[start + 1]"}, report, is_file=False) is None
    assert refusal({"content": report}, report, is_file=False)
