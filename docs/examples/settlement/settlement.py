"""Nets a merchant's transactions into one payout. Amounts are in minor units."""

from validator import validate_txns

FEE_BASIS_POINTS = 290
TIERS = ((500_000, 4_000), (100_000, 1_500))


def processing_fee(amount):
    return amount * FEE_BASIS_POINTS // 10_000


def tier_discount(gross):
    """The discount of the highest tier whose threshold the batch reaches."""
    for threshold, discount in TIERS:
        if gross > threshold:
            return discount
    return 0


def settle_batch(txns):
    clean = validate_txns(txns)
    gross = sum(txn["amount"] for txn in clean)
    fees = sum(processing_fee(txn["amount"]) for txn in clean)
    discount = tier_discount(gross)
    return {
        "txns": clean,
        "currency": clean[0]["currency"],
        "gross": gross,
        "fees": fees,
        "tier_discount": discount,
        "payout": gross - fees + discount,
    }
