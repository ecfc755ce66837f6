import pytest
from validator import validate_txns


@pytest.mark.parametrize("count", range(1, 11))
@pytest.mark.parametrize("currency", ["USD", "EUR", "GBP", "JPY"])
def test_supported_currency_is_accepted(make_txns, currency, count):
    txns = make_txns(9_000, currency, count)
    assert validate_txns(txns) == txns


@pytest.mark.parametrize("spelling", ["usd", "Usd", " USD", "usd ", "uSd"])
@pytest.mark.parametrize("count", range(1, 5))
def test_currency_is_normalised(make_txns, spelling, count):
    assert {txn["currency"] for txn in validate_txns(make_txns(400, spelling, count))} == {"USD"}


@pytest.mark.parametrize("currency", ["BTC", "XXX", "US", "", "DEM", "FRF", "ITL", "EURO", "123", "$"])
def test_unknown_currency_is_rejected(make_txns, currency):
    with pytest.raises(ValueError, match="unsupported currency"):
        validate_txns(make_txns(100, currency))


@pytest.mark.parametrize("amount", range(-19, 1))
def test_amount_must_be_positive(make_txns, amount):
    with pytest.raises(ValueError, match="must be positive"):
        validate_txns(make_txns(amount))


@pytest.mark.parametrize("count", range(1, 11))
def test_duplicate_id_is_rejected(make_txns, count):
    txns = make_txns(1_000, count=count)
    with pytest.raises(ValueError, match="duplicate id"):
        validate_txns([*txns, txns[-1]])
