from pathlib import Path

import pytest

PAGES = sorted(Path(__file__).parents[2].glob("docs/guides/hosts/*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(run_page, page):
    run_page(page)
