import subprocess
import sys

from benchmarks.support import REPOSITORY


def test_the_example_refuses_rejects_and_then_mends():
    output = subprocess.check_output([sys.executable, REPOSITORY / "docs/examples/plan_lock.py"], text=True)
    steps = [
        "222 failed",
        "Refused: apply_batch_patch was not run",
        "settlement.py imports validator.py, but is not in the plan",
        "Plan accepted",
        "changed validator.py, changed settlement.py, changed statement.py",
        "500 passed",
    ]
    positions = [output.index(step) for step in steps]
    assert positions == sorted(positions)
