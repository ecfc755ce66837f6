"""Runs the code on a recipe's page, and scripts what its model does."""

import re
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
PLAN = ("submit_impact_plan", {"module_plan": [{"path": "new.py", "change": "create it"}]})


def run_blocks(page, *numbers, **given):
    """The names that the page's `py` blocks define. The first block is the recipe, and the others use it."""
    blocks = re.findall(r"^```py\n(.*?)^```$", (EXAMPLES / page).read_text(), re.MULTILINE | re.DOTALL)
    names = {"__name__": "recipe", **given}
    for number in numbers:
        exec(compile(blocks[number], f"{page}, block {number}", "exec"), names)
    return names


def write(content):
    return "write_file", {"path": "new.py", "content": content}


def playing(scenario):
    """A script is a function from the results so far to the calls of the next reply."""
    return lambda results: [call] if (call := scenario.next_call(results)) else []


def replying(*replies):
    """A script with these replies, whatever the results. An empty reply ends a run."""
    left = iter(replies)
    return lambda results: next(left, [])
