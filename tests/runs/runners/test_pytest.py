"""What the pytest reader gives a clusterer, from pytest as installed."""

import os
import subprocess
import sys
import traceback

import pytest

from agentsensors import Failure, Frame, parse_run

SHOP = """\
def price(text):
    try:
        return int(text)
    except ValueError as error:
        raise LookupError("no price") from error
"""
TESTS = """\
import pytest, shop
def test_fine():
    pass
class TestPrice:
    @pytest.mark.parametrize("text", ["a - b"])
    def test_word(self, text):
        shop.price(text)
def test_sum():
    assert shop.price("2") == 3
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(*flags, tests=TESTS, conftest=""):
        for name, source in {"shop.py": SHOP, "test_shop.py": tests, "conftest.py": conftest}.items():
            (tmp_path / name).write_text(source)
        environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
        command = [sys.executable, "-m", "pytest", *flags]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return parse_run(done.stdout, done.returncode)

    return run


@pytest.mark.parametrize("style", ["long", "short", "native"])
def test_every_style_gives_the_same_failures(run_pytest, style, tmp_path):
    run = run_pytest(f"--tb={style}")
    crash, wrong = run.failures
    assert crash.test == "test_shop.py::TestPrice::test_word[a - b]"
    assert (crash.exception, crash.message) == ("LookupError", "LookupError: no price")
    assert [(frame.line, frame.function, frame.code) for frame in crash.frames[-2:]] == [
        (7, "test_word", "shop.price(text)"),
        (5, "price", 'raise LookupError("no price") from error'),
    ]
    assert crash.cause_frames[-1].line == 3
    assert (wrong.assertion, wrong.expected_vs_actual) == ('assert shop.price("2") == 3', "expected 3, got 2")
    assert "where 2 =" in wrong.message
    assert (run.root, run.progress, run.partial) == (
        tmp_path.resolve().as_posix(),
        {"test_shop.py": ".FF"},
        False,
    )


def test_verbose_run_that_stops_early(run_pytest):
    run = run_pytest("-v", "-x")
    assert (run.verdict, run.passed_tests, run.partial) == ("failed", ("test_shop.py::test_fine",), True)


def test_trace_section_is_kept_apart(run_pytest):
    conftest = (
        "def pytest_terminal_summary(terminalreporter):\n"
        "    terminalreporter.section('agentsensors trace')\n"
        "    terminalreporter.write_line('@one\\n@two')\n"
    )
    run = run_pytest(conftest=conftest)
    assert (run.trace, run.notes, run.other_output, run.failed) == ("@one\n@two", (), "", 2)


def test_session_that_a_passing_test_prints_does_not_count(run_pytest):
    tests = (
        "pytest_plugins = ['pytester']\n"
        "def test_inner(pytester):\n"
        "    pytester.makepyfile('def test_x(): assert 0')\n"
        "    pytester.runpytest().assert_outcomes(failed=1)\n"
    )
    for flag in ("-s", "-rA"):
        run = run_pytest(flag, tests=tests)
        assert (run.verdict, run.passed, run.failures) == ("passed", 1, ())


def test_module_that_skips_itself_is_empty(run_pytest):
    assert run_pytest(tests="import pytest\npytest.importorskip('absent')\n").verdict == "empty"


def test_very_quiet_run_that_cannot_collect(run_pytest):
    assert run_pytest("-qq", tests="import absent\n").verdict == "error"


def test_very_quiet_run_passes_on_its_exit_code(run_pytest):
    assert run_pytest("-qq", "-k", "fine").verdict == "passed"


@pytest.mark.parametrize("flag", ["--collect-only", "--fixtures", "--version"])
def test_listing_is_no_run(run_pytest, flag):
    assert run_pytest(flag) is None


def test_failure_from_a_traceback_string():
    try:
        {}["key"]
    except KeyError:
        failure = Failure.from_traceback(traceback.format_exc(), test="lookup")
    assert (failure.test, failure.message) == ("lookup", "KeyError: 'key'")
    assert failure.frames == (
        Frame(__file__, failure.line, "test_failure_from_a_traceback_string", '{}["key"]'),
    )


def test_experiment_section_is_kept_apart(run_pytest):
    conftest = (
        "def pytest_terminal_summary(terminalreporter):\n"
        "    terminalreporter.section('agentsensors confirm')\n"
        "    terminalreporter.write_line('Confirmed: price.\\n@1')\n"
    )
    run = run_pytest(conftest=conftest)
    assert (run.experiment, run.notes) == ("Confirmed: price.\n@1", ())


def test_causes_of_nested_task_groups_are_the_errors_that_were_raised(run_pytest):
    tests = (
        "import asyncio\n"
        "async def fetch():\n"
        "    return {}['JPY']\n"
        "async def gather(make):\n"
        "    async with asyncio.TaskGroup() as group:\n"
        "        group.create_task(make())\n"
        "def test_many():\n"
        "    assert asyncio.run(gather(lambda: gather(fetch)))\n"
    )
    (failure,) = run_pytest(tests=tests).failures
    assert [cause.partition(" (")[0] for cause in failure.causes] == ["KeyError: 'JPY'"]
    assert (failure.cause_frames[-1].function, failure.cause_frames[-1].line) == ("fetch", 3)
