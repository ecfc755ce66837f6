"""Uncommitted edits that no call graph leads to: settings, templates, renames and other languages."""

import random

import pytest

from agentsensors import Failure, FailureClusterer, Frame, Run
from agentsensors._workspace.git import LocalGit, uncommitted_hunks

PAGES = {
    "page.html": "<p>Hello</p>\n<h1>$title</h1>\n",
    "views.py": """
        from pathlib import Path
        from string import Template

        def home():
            return Template(Path("page.html").read_text()).substitute(title="Home")

        def about():
            return Template(Path("page.html").read_text()).substitute(title="About")
    """,
    "test_views.py": """
        import views
        def test_home(): assert views.home()
        def test_about(): assert views.about()
    """,
}


def places(clusters):
    return [(one.locations[0].file, one.locations[0].line, len(one.failures)) for one in clusters]


def test_a_template_that_the_error_names_is_one_cause_for_all_its_views(project):
    project.write(PAGES | {"notes.md": "title\n"}).commit()
    project.replace("page.html", "$title", "$heading")
    project.replace("notes.md", "title", "heading")
    log = project.pytest()
    assert places(project.clusters(log)) == [("page.html", 2, 2)]
    assert "- <h1>$title</h1>\n    + <h1>$heading</h1>" in project.report(log)


def test_a_deleted_file_is_named(project):
    project.write(PAGES).commit()
    (project.root / "page.html").unlink()
    assert places(project.clusters(project.pytest())) == [("page.html", 0, 2)]


def test_a_run_that_dies_at_start_up_gets_its_edited_setting(project):
    files = {
        "settings.py": 'DEBUG = True\nBACKEND = "json"\n',
        "conftest.py": "import importlib, settings\nimportlib.import_module(settings.BACKEND)\n",
        "test_it.py": "def test_it(): pass\n",
    }
    project.write(files).commit()
    project.replace("settings.py", "json", "jsno")
    assert "settings.BACKEND  settings.py:2" in project.report(project.pytest())


def test_a_renamed_field_in_another_language_is_one_cause(project):
    tests = {f"test/{name}.test.ts": "\n" for name in "abc"}
    project.write({"src/order.ts": "export const order = {\n  unitPrice: 3,\n};\n", **tests}).commit()
    project.replace("src/order.ts", "unitPrice", "price")
    fields = {"message": "AssertionError: expected undefined to be 3", "exception": "AssertionError"}
    failures = [
        Failure(file, file, 4, frames=[Frame(file, 4)], assertion="expect(order.unitPrice).toBe(3)", **fields)
        for file in tests
    ]
    clusters = FailureClusterer(project.root).cluster(Run("vitest", "failed", failures=failures))
    assert places(clusters) == [("src/order.ts", 2, 3)]


def test_an_unrelated_edit_does_not_displace_a_plain_crash(project):
    files = {
        "style.css": "a { color: red }\n",
        "lib.py": "def half(n):\n    return n / 0\n",
        "test_lib.py": "import lib\ndef test_half(): assert lib.half(2) == 1\n",
    }
    project.write(files).commit()
    project.replace("style.css", "red", "blue")
    assert places(project.clusters(project.pytest())) == [("lib.py", 2, 1)]


def test_the_lines_of_a_hidden_file_are_never_shown(project):
    files = {
        ".env": "API_TOKEN=first-secret\n",
        "lib.py": "def token():\n    return dict(line.split('=') for line in open('.env'))['API_TOKEN']\n",
        "test_lib.py": "import lib\ndef test_token(): assert lib.token()\n",
    }
    project.write(files).commit()
    project.replace(".env", "API_TOKEN=first", "TOKEN=second")
    report = project.report(project.pytest())
    assert ".env:1" in report and "-secret" not in report


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_hunks_lead_back_to_the_committed_lines(project, ending):
    choose = random.Random(1)
    lines = ["a", "", "-- b", "++ c", "@@ -1 +1 @@", "diff --git x x", "\\ d"]
    texts = {f"é {n}.txt": [choose.choices(lines, k=choose.randint(1, 8)) for _ in "12"] for n in range(40)}
    for version in (0, 1):
        for name, both in texts.items():
            (project.root / name).write_bytes(f"{ending.join(both[version])}{ending}".encode())
        if version == 0:
            project.commit()
    changes = uncommitted_hunks(LocalGit(project.root), [""])
    for name, (old, new) in texts.items():
        for hunk in reversed(changes.get(name, [])):
            new[hunk.line - 1 : hunk.line - 1 + len(hunk.new)] = hunk.old
        assert new == old
