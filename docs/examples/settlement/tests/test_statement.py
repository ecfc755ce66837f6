import pytest
from settlement import settle_batch
from statement import format_header, render_statement


@pytest.mark.parametrize("count", range(1, 15))
@pytest.mark.parametrize("currency", ["USD", "EUR", "GBP", "JPY"])
def test_header(make_txns, currency, count):
    batch = settle_batch(make_txns(7_000, currency, count))
    assert format_header(batch) == f"STATEMENT {currency} {count}"


@pytest.mark.parametrize("units", range(1, 31))
def test_transaction_line(make_txns, units):
    text = render_statement(settle_batch(make_txns(units * 1_000)))
    assert text.splitlines()[1] == f"t0|{units * 1_000}|{units * 29}"


@pytest.mark.parametrize("count", range(1, 19))
def test_one_row_a_transaction(make_txns, count):
    text = render_statement(settle_batch(make_txns(9_000, count=count)))
    assert len(text.splitlines()) == count + 2
