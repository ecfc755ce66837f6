"""Projects and logs that are not laid out plainly: several services, nested repositories, cut output."""

import re

import pytest

from agentsensors import FailureClusterer, Pipeline, ToolCall
from agentsensors.testing import RecordingTool

CORE = """
    def rate(code):
        table = {"USD": 1, "EUR": 2}
        return table[code]

    def discount(total):
        return total // 10 if total > 100 else 0
"""
API = "from shop.core import rate\n\ndef price(code, n):\n    return rate(code) * n\n"
CRASHING = """
    import pytest
    from shop.api import price

    @pytest.mark.parametrize("n", range(6))
    def test_price(n):
        assert price("JPY", n) == n

    def test_dollars():
        assert price("USD", 2) == 2
"""
WRONG_VALUE = "from shop.core import discount\n\ndef test_discount():\n    assert discount(100) == 10\n"


def shop(tests, folder=".", source="src"):
    files = {f"{source}/shop/{name}.py": text for name, text in {"core": CORE, "api": API}.items()}
    files |= {f"{source}/shop/__init__.py": "", "tests/test_shop.py": tests}
    files["pytest.ini"] = f"[pytest]\npythonpath = {source}\n"
    return {f"{folder}/{name}": text for name, text in files.items()}


def files_blamed(project, log):
    return sorted((cluster.locations[0].file, len(cluster.failures)) for cluster in project.clusters(log))


def test_of_two_services_with_one_package_name_the_tested_one_is_blamed(project):
    project.write(shop(WRONG_VALUE, "a") | shop(WRONG_VALUE, "b"))
    assert files_blamed(project, project.pytest("b")) == [("b/src/shop/core.py", 1)]


def test_the_command_tells_which_service_a_quiet_run_is_from(project):
    project.write(shop(WRONG_VALUE, "a", source=".") | shop(WRONG_VALUE, "b", source="."))
    tool = RecordingTool(project.below("b").pytest("-q"))
    dispatch = Pipeline(FailureClusterer(project.root)).wrap(tool)
    assert "b/shop/core.py" in dispatch(ToolCall("bash", {"command": "cd b && pytest -q"})).text


def test_two_runs_in_one_output_each_keep_their_folder(project):
    project.write(shop(CRASHING, "a") | shop(CRASHING, "b"))
    log = project.below("a").pytest() + project.below("b").pytest()
    assert files_blamed(project, log) == [("a/src/shop/core.py", 6), ("b/src/shop/core.py", 6)]


def test_a_namespace_package_on_pytests_path_is_followed(project):
    project.write(shop(WRONG_VALUE, source="backend"))
    (project.root / "backend/shop/__init__.py").unlink()
    assert files_blamed(project, project.pytest()) == [("backend/shop/core.py", 1)]


def test_an_error_in_a_task_group_joins_the_same_error_outside_one(project):
    files = {
        "src/shop/aio.py": """
            import asyncio
            from shop.core import rate

            async def fetch(code):
                return rate(code)

            async def many(codes):
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(fetch(code)) for code in codes]
                return [task.result() for task in tasks]
        """,
        "tests/test_aio.py": """
            import asyncio
            from shop.aio import many

            def test_many():
                assert asyncio.run(many(["JPY"]))
        """,
    }
    project.write(shop(CRASHING) | files)
    assert files_blamed(project, project.pytest()) == [("src/shop/core.py", 7)]


def test_an_edit_in_a_nested_repository_is_evidence(project):
    calc = "def scale(n):\n    return n * 2\n\ndef shift(n):\n    return n + 1\n"
    test = "from lib.calc import scale, shift\n\ndef test_it():\n    assert shift(scale(2)) == 5\n"
    project.write({"lib/calc.py": calc, "test_it.py": test}).below("lib").commit()
    project.commit()
    project.replace("lib/calc.py", "* 2", "* 3")
    assert project.clusters(project.pytest())[0].locations[0].code == "return n * 3"


def test_failures_that_tail_left_without_a_traceback_join_their_cause_and_are_counted(project):
    log = "".join(project.write(shop(CRASHING)).pytest().splitlines(keepends=True)[-30:])
    assert files_blamed(project, log) == [("src/shop/core.py", 6)]
    assert "no traceback for 5 of the failures" in project.report(log)


def test_a_cause_without_any_traceback_is_only_a_guess(project):
    log = project.write(shop(WRONG_VALUE)).pytest("--tb=no")
    assert [cluster.confidence for cluster in project.clusters(log)] == ["guess"]


def test_a_log_that_the_host_cut_makes_no_test_new_or_fixed(project):
    log = project.write(shop(CRASHING)).pytest()
    logs = iter([log[: log.index("test_price[3]") + 200] + "\n\n... Output truncated.", log])
    dispatch = Pipeline(FailureClusterer(project.root)).wrap(lambda call: next(logs))
    reports = [dispatch(ToolCall("bash", {"command": "pytest"})).text for _ in range(2)]
    assert not re.search(r"\d (fixed|new)", reports[1])


@pytest.mark.parametrize(
    "edit",
    [("def discount", f"DATA = '''{'text' * 600_000}'''\ndef discount"), ('"EUR": 2', '"EUR": ?')],
    ids=["too large", "unknown syntax"],
)
def test_a_caller_is_not_said_to_raise_for_a_function_that_cannot_be_read(project, edit):
    log = project.write(shop(CRASHING)).pytest()
    project.replace("src/shop/core.py", *edit)
    (title,) = re.findall(r"RC-.*", project.report(log))
    assert "core.py:3" in title or "raise here" not in title
    assert "src/shop/core.py:3" in project.report(log)
