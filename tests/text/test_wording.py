import pytest

from agentsensors._text.wording import clip, listed, one_line, plural


@pytest.mark.parametrize("length", range(1, 12))
def test_a_clipped_text_is_never_longer_than_asked(length):
    for tail in range(length):
        assert len(clip("abcdefgh", length, tail=tail)) == min(length, 8)


def test_clipping_keeps_the_start_and_if_asked_the_end():
    assert [clip("abcdefgh", 6, tail=tail) for tail in (0, 2, 5)] == ["abcde…", "abc…gh", "…defgh"]


def test_one_line_marks_a_cut_however_much_whitespace_came_before():
    assert one_line("a\n" + " " * 900 + "b\tc ", 9) == "a b c"
    assert one_line("a \n" * 900, 6) == "a a a…"


def test_counts_agree_with_their_nouns():
    assert [plural(count, "file") for count in (0, 1, 1200)] == ["0 files", "1 file", "1,200 files"]
    assert plural(2, "match", "matches") == "2 matches"


def test_a_long_list_counts_the_rest():
    assert listed(["a", "b"], 2) == "a, b"
    assert listed(dict.fromkeys("abcde"), 2) == "a, b and 3 more"
    assert listed(["a", "b", "c"], 2, separator="\n- ") == "a\n- b\n- and 1 more"
