"""What a report says must be true, and enough to act on."""

import re

import pytest

from agentsensors import (
    FailureClusterer,
    OutputFilter,
    Pipeline,
    TokenBudget,
    ToolCall,
    ToolSpec,
    estimate_tokens,
)
from agentsensors.testing import RecordingTool

TRACE = ("-p", "agentsensors.pytest_plugin")


def test_other_messages_are_shown_and_counted_as_they_are(project):
    files = {
        "conf.py": "def get(settings, name):\n    return settings[name]\n",
        "test_conf.py": """
            import pytest
            from conf import get

            CASES = [({}, "host"), ({}, "port"), (None, "host"), ([], "host")]

            @pytest.mark.parametrize("settings, name", CASES)
            def test_get(settings, name):
                get(settings, name)
        """,
    }
    report = project.write(files).report(project.pytest())
    for message in (
        "KeyError: 'host'",
        "1x KeyError: 'port'",
        "TypeError: 'NoneType'",
        "TypeError: list",
    ):
        assert message in report


def test_many_similar_messages_are_counted(project):
    files = {
        "conf.py": "def get(name):\n    return {}[name]\n",
        "test_conf.py": """
            import pytest
            from conf import get

            @pytest.mark.parametrize("name", "abcdef")
            def test_get(name):
                get(name)
        """,
    }
    assert "1x KeyError: 'd' and 2 more" in project.write(files).report(project.pytest())


def test_a_line_of_a_test_is_not_shown_as_that_line_of_its_module(project):
    files = {
        "shop.py": "def total(price, count):\n    return price + count\n",
        "test_shop.py": "from shop import total\ndef test_total(): assert total(2, 3) == 6\n",
    }
    report = project.write(files).report(project.pytest())
    assert "shop.total" in report and "\n  at test_shop.py:2  def test_total()" in report


def test_an_error_that_was_caught_and_logged_is_shown(project):
    files = {
        "app.py": """
            import logging

            def handle(request):
                try:
                    return 200, request["user_id"]
                except Exception:
                    logging.exception("request failed")
                    return 500, None
        """,
        "test_app.py": "import app\ndef test_it():\n    assert app.handle({})[0] == 200\n",
    }
    assert "| KeyError: 'user_id'" in project.write(files).report(project.pytest())


def test_code_is_not_blamed_for_tests_that_pytest_would_not_run(project):
    files = {
        "service.py": "async def fetch():\n    return 1\n",
        "test_service.py": "from service import fetch\nasync def test_it():\n    assert await fetch() == 1\n",
    }
    report = project.write(files).report(project.pytest())
    assert "async def functions are not natively supported" in report
    assert "service.fetch" not in report


def test_bare_names_are_not_called_one_cause(project):
    project.write({"test_it.py": "def test_a():\n    1 / 0\ndef test_b():\n    assert 0\n"})
    log = project.pytest("-v", "--tb=no", "-rN")
    assert project.report(log) == log


def test_failures_before_a_crash_are_counted(project):
    tests = "import os\ndef test_a(): assert 0\ndef test_b(): assert 0\ndef test_c(): os.abort()\n"
    log = project.write({"test_it.py": tests}).pytest()
    report = Pipeline(FailureClusterer(project.root), OutputFilter()).wrap(RecordingTool(log))(
        ToolCall("run_tests")
    )
    assert '"incomplete"' in report.text and "2 failed" in report.text


def test_a_file_shown_beside_the_run_stays_whole_unless_a_budget_forbids(example):
    project, log = example
    source = "".join(f"def fee_{n}(amount):\n    return amount + {n}\n\n\n" for n in range(150)).strip()
    call, tool = ToolCall("bash", {"command": "cat fees.py && pytest"}), RecordingTool(f"{source}\n{log}")
    whole = Pipeline(FailureClusterer(project.root)).wrap(tool)(call).text
    assert "RC-03" in whole and source in whole
    cut = Pipeline(TokenBudget(per_result=900), FailureClusterer(project.root)).wrap(tool)(call).text
    assert "RC-03" in cut and "lines cut]" in cut and estimate_tokens(cut) <= 900


@pytest.mark.parametrize("flags", [(), TRACE], ids=["log", "traced"])
def test_edits_that_each_break_a_test_are_not_blamed_on_their_caller(project, flags):
    files = {
        "shop.py": """
            def tax(amount):
                return amount // 5

            def shipping(weight):
                return 5 if weight < 10 else 9

            def invoice(amount, weight):
                return {"tax": tax(amount), "shipping": shipping(weight)}
        """,
        "test_shop.py": """
            from shop import invoice

            def test_tax():
                assert invoice(10, 1)["tax"] == 2

            def test_shipping():
                assert invoice(10, 10)["shipping"] == 9

            def test_size():
                assert len(invoice(1, 1)) == 2
        """,
    }
    project.write(files).commit()
    project.replace("shop.py", "// 5", "// 3")
    project.replace("shop.py", "< 10", "<= 10")
    clusters = project.clusters(project.pytest(*flags))
    edited = {"shop.shipping", "shop.tax"}
    assert all(cluster.locations[0].symbol in edited for cluster in clusters)
    assert edited <= {place.symbol for cluster in clusters for place in cluster.locations[:2]}


def test_functions_that_only_failing_tests_ran_are_named_beside_their_dispatcher(project):
    files = {
        "calc.py": """
            def double(n):
                return n * 3

            def square(n):
                return n + n

            def negate(n):
                return -n

            def run(name, n):
                return globals()[name](n)
        """,
        "test_calc.py": """
            import pytest
            from calc import run

            @pytest.mark.parametrize("name, wanted", [("double", 6), ("square", 9), ("negate", -3)])
            def test_run(name, wanted):
                assert run(name, 3) == wanted
        """,
    }
    report = project.write(files).report(project.pytest(*TRACE))
    assert "calc.double" in report and "calc.square" in report


def test_a_flood_of_exception_types_is_counted_and_leaves_room_for_the_example(project):
    files = {
        "codes.py": "def fail(n):\n    raise type(f'Error{n}', (Exception,), {})('no')\n",
        "test_codes.py": """
            import pytest
            from codes import fail

            @pytest.mark.parametrize("n", range(200))
            def test_it(n):
                fail(n)
        """,
    }
    report = project.write(files).report(project.pytest("--tb=short"))
    assert "test_codes.py::test_it[0]" in report and estimate_tokens(report) < 1000
    assert re.search(r"messages not shown \(1x Error\d+, .* and 1\d\d more\)", report)


def test_a_place_where_many_tracebacks_end_is_shown_even_if_it_is_not_the_root(project):
    files = {
        "conf.py": """
            def load(text):
                dict(pair.split("=") for pair in text.split())

            def port(text):
                return load(text)["port"]
        """,
        "test_conf.py": """
            import pytest
            from conf import load, port

            def test_load():
                assert load("a=1") == {"a": "1"}

            @pytest.mark.parametrize("number", "1234")
            def test_port(number):
                assert port(f"port={number}") == number
        """,
    }
    report = project.write(files).report(project.pytest())
    assert "conf.load" in report and "(4 cases)" in report and "conf.py:5" in report


def test_every_failing_test_function_is_named_with_its_message(project):
    tests = "".join(f"def test_case_{n}():\n    assert shop.tax({n}) == {n + 900}\n" for n in range(30))
    project.write({"shop.py": "def tax(n):\n    return n\n", "test_shop.py": f"import shop\n{tests}"})
    report = project.report(project.pytest())
    assert estimate_tokens(report) < 1000
    assert all(f"test_case_{n}" in report and f"assert {n} == {n + 900}" in report for n in range(30))


def test_a_guess_is_not_counted_or_headed_as_a_cause(project):
    tests = "def test_a():\n    assert 1 == 2\ndef test_b():\n    assert [] == [0]\n"
    log = project.write({"test_it.py": tests}).pytest()
    assert {cluster.confidence for cluster in project.clusters(log)} == {"guess"}
    report = project.report(log)
    assert "of failures" in report and "cause unknown" in report and "root cause" not in report


def test_several_runs_in_one_output_are_told_as_that(project):
    log = project.write({"test_it.py": "def test_a():\n    1 / 0\n"}).pytest()
    assert project.report(log * 3).startswith("3 failed in 3 runs")


def test_shell_tools_ask_for_whole_logs(project):
    specs = [ToolSpec("bash", "Run a line."), ToolSpec("read_file", "Read a file.")]
    dispatch = Pipeline(FailureClusterer(project.root)).wrap(RecordingTool(""), tools=specs)
    bash, read_file, _ = dispatch.tools
    assert "without piping" in dispatch.briefing() and read_file.description == "Read a file."
    assert bash.description == f"Run a line. {dispatch.briefing()}"
