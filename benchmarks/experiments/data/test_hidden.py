"""20 cases that the agent never sees: five for each fault, and five that a careless fix would break."""

import pytest
from settlement import settle_batch, tier_discount
from statement import format_line, render_statement
from validator import validate_txns


def txns(*amounts, currency="GBP"):
    return [{"id": f"h{n}", "amount": amount, "currency": currency} for n, amount in enumerate(amounts)]


@pytest.mark.parametrize("spelling", ["JPY", "jpy", " Jpy "])
def test_yen_is_accepted(spelling):
    assert validate_txns(txns(731, currency=spelling)) == txns(731, currency="JPY")


@pytest.mark.parametrize(("amounts", "payout"), [((12_345,), 11_987), ((70_000, 70_000), 137_440)])
def test_yen_is_settled(amounts, payout):
    assert settle_batch(txns(*amounts, currency="JPY"))["payout"] == payout


@pytest.mark.parametrize(("gross", "discount"), [(100_000, 1_500), (500_000, 4_000)])
def test_threshold_earns_its_discount(gross, discount):
    assert tier_discount(gross) == discount


@pytest.mark.parametrize(
    ("amounts", "payout"), [((99_999, 1), 98_601), ((60_000, 40_000), 98_600), ((499_000, 1_000), 489_500)]
)
def test_uneven_batch_on_a_threshold(amounts, payout):
    assert settle_batch(txns(*amounts))["payout"] == payout


@pytest.mark.parametrize(
    ("amount", "line"), [(1, "h0|1|0"), (3_449, "h0|3449|100"), (777_777, "h0|777777|22555")]
)
def test_line(amount, line):
    assert format_line(txns(amount)[0]) == line


def test_comma_in_an_id_is_kept():
    assert format_line({"id": "a,b", "amount": 1_000}) == "a,b|1000|29"


def test_whole_statement():
    statement = render_statement(settle_batch(txns(2_000, 3_000)))
    assert statement == "STATEMENT GBP 2\nh0|2000|58\nh1|3000|87\nGROSS 5000"


@pytest.mark.parametrize("bad", [txns(5, currency="CHF"), txns(5, -250), txns(5) * 2])
def test_bad_input_is_still_rejected(bad):
    with pytest.raises(ValueError):
        validate_txns(bad)


@pytest.mark.parametrize(("gross", "discount"), [(99_998, 0), (499_998, 1_500)])
def test_just_below_a_threshold(gross, discount):
    assert tier_discount(gross) == discount
