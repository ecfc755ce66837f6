"""A one-module project under all four middleware, with tools that are only recorded."""

import re

from agentsensors import (
    DirectoryStore,
    FailureClusterer,
    OutputFilter,
    Pipeline,
    PlanLockGate,
    TokenBudget,
    ToolCall,
)
from agentsensors.testing import RecordingTool

SOURCE = "def fee(amount):\n    return amount / 0\n"
LOG = (
    "============================= test session starts ==============================\n"
    "collected 3 items\n\ntest_fees.py F..                                                         [100%]\n\n"
    "=================================== FAILURES ===================================\n"
    "___________________________________ test_fee ___________________________________\n"
    "test_fees.py:4: in test_fee\n    assert fee(1) == 1\nfees.py:2: in fee\n    return amount / 0\n"
    "E   ZeroDivisionError: division by zero\n"
    "----------------------------- Captured stdout call -----------------------------\n"
    + "".join(f"debug line {number}\n" for number in range(100))
    + "=========================== short test summary info ============================\n"
    "FAILED test_fees.py::test_fee - ZeroDivisionError: division by zero\n"
    "========================= 1 failed, 2 passed in 0.01s ==========================\n"
)
LONG = "".join(f"match {number * 7919} é\r\n" for number in range(400))

READ = ToolCall("read_file", {"path": "fees.py"})
TEST = ToolCall("run_tests")
SEARCH = ToolCall("grep", {"pattern": "match"})
PLAN = ToolCall("submit_impact_plan", {"module_plan": [{"path": "fees.py", "change": "divide by 100"}]})
WRITE = ToolCall("write_file", {"path": "fees.py"})


class Project:
    def __init__(self, root):
        (root / "fees.py").write_text(SOURCE)
        self.root, self.outputs = root, root / "outputs"
        self.gate, self.budget = PlanLockGate(root), TokenBudget(per_result=400, total=5000)
        self.tool = RecordingTool(replies={"read_file": SOURCE, "run_tests": LOG, "grep": LONG})

    def open(self, state=None, *, store=None, tool=None):
        middleware = self.gate, self.budget, FailureClusterer(self.root), OutputFilter()
        pipeline = Pipeline(*middleware, store=store or DirectoryStore(self.outputs))
        return pipeline.wrap(tool or self.tool, state=state)


def read_back(result, **options):
    return ToolCall("read_output", {"handle": re.search(r'"([0-9a-f]{10})"', result.text)[1], **options})
