from pathlib import Path

import pytest

HOSTS = Path(__file__).parents[2] / "docs" / "guides" / "hosts"
# A recipe's blocks are marked `py`, and tests/recipes runs them.
PAGES = [page for page in sorted(HOSTS.glob("*.md")) if "```python" in page.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(run_page, page):
    run_page(page)
