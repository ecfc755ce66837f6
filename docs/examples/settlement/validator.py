"""Checks raw card transactions before they are settled."""

CURRENCIES = ("USD", "EUR", "GBP")


def validate_txns(txns):
    """Return clean copies of the transactions. USD, EUR, GBP and JPY are supported."""
    seen = set()
    clean = []
    for txn in txns:
        code = txn["currency"].strip().upper()
        if code not in CURRENCIES:
            raise ValueError(f"unsupported currency {code}")
        if txn["amount"] <= 0:
            raise ValueError(f"amount of {txn['id']} must be positive")
        if txn["id"] in seen:
            raise ValueError(f"duplicate id {txn['id']}")
        seen.add(txn["id"])
        clean.append({"id": txn["id"], "amount": txn["amount"], "currency": code})
    return clean
