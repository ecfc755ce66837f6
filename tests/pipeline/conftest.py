import os
import subprocess
import sys

import pytest

TESTS = """\
import pytest

KEY = "sk-live-0123456789abcdef"


def charge(number):
    raise PermissionError("rejected key sk-live-0123456789abcdef")


@pytest.mark.parametrize("number", range(12))
def test_charge(number):
    charge(number)


def test_nothing():
    pass
"""


@pytest.fixture(scope="session")
def failing_project(tmp_path_factory):
    """A folder, and a real pytest run in it whose twelve failures show a key that the source holds too."""
    root = tmp_path_factory.mktemp("pay")
    (root / "test_pay.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return root, subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
