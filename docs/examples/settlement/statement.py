"""Renders a settled batch as the statement that the bank imports."""

from settlement import processing_fee


def format_header(batch):
    return f"STATEMENT {batch['currency']} {len(batch['txns'])}"


def format_line(txn):
    """One transaction as id|amount|fee."""
    return ",".join([txn["id"], str(txn["amount"]), str(processing_fee(txn["amount"]))])


def render_statement(batch):
    lines = [format_line(txn) for txn in batch["txns"]]
    return "\n".join([format_header(batch), *lines, f"GROSS {batch['gross']}"])
