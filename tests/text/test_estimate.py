import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import estimate_tokens
from benchmarks.score_tokens import score


def test_it_is_close_to_o200k_where_a_quarter_of_the_length_is_not():
    assert score(estimate_tokens).passes
    assert not score(lambda text: len(text) / 4).passes


def test_nothing_costs_nothing():
    assert estimate_tokens("") == 0


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=()), min_size=1), st.text())
def test_any_text_costs_something_and_adding_to_it_never_costs_less(text, more):
    assert 1 <= estimate_tokens(text) <= estimate_tokens(text + more)


@pytest.mark.parametrize("line", ["assert total == 1500\n", "结算服务处理日元订单\n", "\x01\x02" * 9])
def test_a_long_text_costs_the_sum_of_its_parts(line):
    assert estimate_tokens(line * 20_000) == pytest.approx(200 * estimate_tokens(line * 100), rel=0.01)


def test_no_ascii_character_is_free():
    assert min(estimate_tokens(chr(code) * 1280) for code in range(128)) >= 10
