import pytest
from settlement import settle_batch
from statement import render_statement


@pytest.mark.parametrize("count", range(1, 41))
def test_yen_statement(make_txns, count):
    text = render_statement(settle_batch(make_txns(80_000, "JPY", count)))
    assert text.endswith("GROSS 80000")


@pytest.mark.parametrize("count", range(1, 11))
@pytest.mark.parametrize("currency", ["USD", "EUR"])
@pytest.mark.parametrize(("gross", "discount"), [(100_000, 1500), (500_000, 4000)])
def test_payout(make_txns, gross, discount, currency, count):
    batch = settle_batch(make_txns(gross, currency, count))
    assert batch["payout"] == gross - batch["fees"] + discount


@pytest.mark.parametrize("count", range(1, 17))
def test_bank_can_split_every_row(make_txns, count):
    rows = render_statement(settle_batch(make_txns(16_000, "EUR", count))).splitlines()[1:-1]
    assert [len(row.split("|")) for row in rows] == [3] * count
