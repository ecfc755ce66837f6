import re

import pytest

from agentsensors import Pipeline, TokenBudget, ToolCall
from agentsensors.testing import RecordingTool


class Session:
    """A conversation under a budget, with one tool that gives `reply`."""

    def __init__(self, reply, *inner, store=None, **options):
        self.budget = TokenBudget(**options)
        self.tool = RecordingTool(reply)
        self.pipeline = Pipeline(self.budget, *inner, store=store)
        self.dispatch = self.pipeline.wrap(self.tool)

    def text(self, tool="build", **args):
        return self.dispatch(ToolCall(tool, args)).text

    def handle(self, text):
        return re.search(r'read_output\(\\?"(\w+)', text)[1]

    def read(self, handle, **args):
        return self.text("read_output", handle=handle, **args)

    def pages(self, handle, **args):
        """Each page's text, without its last line."""
        while True:
            body, _, footer = self.read(handle, **args).rpartition("\n")
            assert footer.startswith("["), footer
            yield body
            if not (more := re.search(r"More: .*offset=(\d+)", footer)):
                return
            args["offset"] = int(more[1])


@pytest.fixture(scope="session")
def session():
    return Session


@pytest.fixture(scope="session")
def long_log():
    return "".join(f"compiling unit {number} of the project\n" for number in range(1, 3001))
