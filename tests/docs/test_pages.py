import re
from pathlib import Path

import pytest

import agentsensors

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES[2:] if "```python" in text_of(page) and page.parent.name != "hosts"],
    ids=lambda page: page.name,
)
def test_a_page_runs(run_page, page):
    run_page(page)


def test_the_readmes_quickstart_prints_a_report_with_source(run_page):
    printed = run_page(ROOT / "README.md")
    assert printed.startswith("222 failed, 278 passed")
    assert "RC-03" in printed and "Current source, to edit from:" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([\w-]+))?\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_api_page_names_everything_public():
    page = text_of(ROOT / "docs/reference/api.md")
    assert [name for name in agentsensors.__all__ if not re.search(rf"`{name}\b", page)] == []
