"""80 tests with debug output. Four sit exactly on a tier's threshold."""

import logging

import pytest
from settlement import settle_batch

logger = logging.getLogger("audit")


def settle(gross, currency="USD"):
    txns = [{"id": f"t{n}", "amount": gross // 4, "currency": currency} for n in range(4)]
    batch = settle_batch(txns)
    for txn in batch["txns"]:
        logger.debug("txn=%s amount=%d currency=%s status=SETTLED", txn["id"], txn["amount"], currency)
    return batch


@pytest.mark.parametrize("gross", range(4_000, 80_000, 4_000))
@pytest.mark.parametrize("currency", ["USD", "EUR", "GBP", "JPY"])
def test_batch_below_any_tier_has_no_discount(gross, currency):
    assert settle(gross, currency)["tier_discount"] == 0


def test_first_tier_discount():
    batch = settle(100_000)
    assert batch["tier_discount"] == 1500


def test_second_tier_discount():
    batch = settle(500_000)
    assert batch["tier_discount"] == 4000


def test_first_tier_payout():
    batch = settle(100_000, "EUR")
    assert batch["payout"] == 98_600


def test_second_tier_payout():
    batch = settle(500_000, "EUR")
    assert batch["payout"] == 489_500
