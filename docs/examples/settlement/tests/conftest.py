import pytest


@pytest.fixture
def make_txns():
    """Builds `count` transactions that add up to `total`."""

    def build(total, currency="USD", count=1):
        amounts = [total // count] * count
        amounts[0] += total % count
        return [{"id": f"t{n}", "amount": amount, "currency": currency} for n, amount in enumerate(amounts)]

    return build
