"""Runs that die before their first test."""

import pytest

from agentsensors import parse_run
from tests.runs.support import DATA, shown


def log(name):
    return (DATA / f"startup/{name}.txt").read_text()


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("django-checks", None, "cart.Order: (models.E015)"),
        ("django-urls", "/srv/shop/shop/urls.py", "cannot import name 'basket'"),
        ("django-settings", "/srv/shop/shop/settings.py", "'Ture' is not defined"),
        ("pytest-conftest", "conftest.py", "No module named 'fixturez'"),
        ("pytest-plugin", "plug.py", "ZeroDivisionError"),
        ("unittest-syntax", "/srv/shop/test_x.py", "SyntaxError"),
    ],
)
def test_a_crash_at_start_has_a_verdict_and_its_cause(name, file, cause):
    run = parse_run(log(name), 1)
    assert (run.verdict, run.failures, run.crash.file) == ("error", (), file)
    assert cause in run.crash.message
    text = shown("python manage.py test", log(name), 1)
    assert cause in text and '"error"' in text


def test_the_same_crash_under_another_command_is_no_run():
    assert shown("python manage.py migrate", log("django-settings"), 1) == log("django-settings")
