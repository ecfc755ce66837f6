import re

import pytest

BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_page(run_program):
    """Runs a page's Python blocks as one script."""

    def run(page):
        blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
        assert blocks
        return run_program("\n".join(blocks))

    return run
