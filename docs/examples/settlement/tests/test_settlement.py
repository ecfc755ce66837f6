import pytest
from settlement import processing_fee, settle_batch

CURRENCIES = ["USD", "EUR", "GBP", "JPY"]


@pytest.mark.parametrize("units", range(1, 19))
def test_fee_is_290_basis_points(units):
    assert processing_fee(units * 10_000) == units * 290


@pytest.mark.parametrize("count", range(1, 16))
@pytest.mark.parametrize("currency", CURRENCIES)
def test_gross_is_the_sum(make_txns, currency, count):
    assert settle_batch(make_txns(45_000, currency, count))["gross"] == 45_000


@pytest.mark.parametrize("count", range(1, 16))
@pytest.mark.parametrize("currency", CURRENCIES)
def test_each_transaction_pays_a_fee(make_txns, currency, count):
    batch = settle_batch(make_txns(count * 1_000, currency, count))
    assert batch["fees"] == count * 29


@pytest.mark.parametrize("count", range(1, 6))
@pytest.mark.parametrize(
    ("gross", "discount"), [(99_999, 0), (100_001, 1500), (499_999, 1500), (500_001, 4000)]
)
def test_discount_inside_a_tier(make_txns, gross, discount, count):
    batch = settle_batch(make_txns(gross, count=count))
    assert batch["tier_discount"] == discount


@pytest.mark.parametrize("count", range(1, 8))
@pytest.mark.parametrize("currency", ["USD", "EUR", "GBP"])
@pytest.mark.parametrize(("gross", "discount"), [(100_000, 1500), (500_000, 4000)])
def test_boundary(make_txns, gross, discount, currency, count):
    batch = settle_batch(make_txns(gross, currency, count))
    assert batch["tier_discount"] == discount
