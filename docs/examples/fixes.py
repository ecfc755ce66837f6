"""The three edits that mend the settlement project, as `apply_batch_patch` takes them."""

FIXES = [
    {"path": "validator.py", "old": '"GBP")', "new": '"GBP", "JPY")'},
    {"path": "settlement.py", "old": "gross > threshold", "new": "gross >= threshold"},
    {"path": "statement.py", "old": '",".join', "new": '"|".join'},
]
