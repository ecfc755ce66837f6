"""What each kind of change selects, and what the answer says."""

import pytest

from agentsensors import Pipeline, ShellWorkspace, ToolCall, affected_tests, affected_tests_tool

SHOP = {
    "shop/__init__.py": "",
    "shop/core.py": (
        "def rate(): return 1\ndef fee(): return 2\ndef unused(): return 3\ndef limit(): return 4\n"
    ),
    "shop/api.py": "from shop.core import fee, limit, rate\nMOST = limit()\ndef price(): return rate()\n",
    "shop/rates.json": "{}",
    "tests/test_api.py": "from shop.api import price\ndef test_price(): price()\ndef test_none(): pass\n",
    "tests/test_core.py": "from shop import core\ndef test_rate(): core.rate()\ndef test_fee(): core.fee()\n",
    "tests/test_data.py": (
        "def test_named(): open('data/a.json')\n"
        "def test_all(): glob('*.json')\ndef test_page(): open('a.md')\n"
    ),
    "tests/data/a.json": "{}",
    "README.md": "Shop",
}
API, CORE, DATA = ALL = ["tests/test_api.py", "tests/test_core.py", "tests/test_data.py"]
RATE = [f"{CORE}::test_rate", f"{API}::test_price"]


@pytest.fixture
def edit(project):
    return project(SHOP)


def test_the_most_direct_test_comes_first_through_any_workspace(workspace, edit):
    edit("shop/core.py", "1", "5")
    tests = affected_tests(workspace)
    assert (tests, tests.reasons, tests.is_everything) == (RATE, ("shop/core.py changed in rate.",), False)


@pytest.mark.parametrize(
    ("path", "old", "new", "expected", "reason"),
    [
        ("shop/core.py", "4", "1 / 0", [API], "during an import"),
        ("shop/core.py", "3", "5", [API, CORE], "No test is seen to reach unused"),
        ("shop/core.py", "def fee", "def charge", [API, CORE], "fee"),
        ("shop/core.py", "def fee(): return 2\n", "", [API, f"{CORE}::test_fee"], "fee"),
        ("shop/core.py", "def rate", "print()\ndef rate", [API, CORE], "top level"),
        ("shop/core.py", "def rate", "import requests\ndef rate", [API, CORE], "top level"),
        ("shop/core.py", "def rate(): return 1", "import os\ndef rate(): os.sep", RATE, "changed in rate"),
        ("shop/core.py", "return 1", "return (", [API, CORE], "does not parse"),
        ("shop/core.py", "return 1", "return (1)  # one", [], "comments or layout"),
        ("shop/api.py", "fee, limit, rate", "rate, limit, fee", [], "comments or layout"),
        (CORE, "core.fee()", "assert core.fee()", [f"{CORE}::test_fee"], "changed in test_fee"),
        ("shop/rates.json", "{}", "[]", ALL, "any test may depend on it"),
        ("tests/data/a.json", "{}", "[]", [f"{DATA}::test_all", f"{DATA}::test_named"], "test data"),
        ("README.md", "Shop", "The shop", [], "prose"),
    ],
)
def test_an_edit(tmp_path, edit, path, old, new, expected, reason):
    edit(path, old, new)
    tests = affected_tests(tmp_path)
    assert sorted(tests) == sorted(expected)
    assert reason in " ".join(tests.reasons)
    assert tests.is_everything == (expected == ALL)


@pytest.mark.parametrize(
    ("path", "expected", "reason"),
    [
        ("pyproject.toml", ALL, "configuration"),
        ("requirements/dev.txt", ALL, "configuration"),
        ("tests/conftest.py", ALL, "top level"),
        ("shop/plugin.py", ALL, "may load it in another way"),
        ("scratch.py", ALL, "rules none out"),
        ("a.md", [f"{DATA}::test_page"], "prose"),
    ],
)
def test_a_new_file(tmp_path, edit, put, path, expected, reason):
    put({path: ""})
    tests = affected_tests(tmp_path)
    assert tests == expected
    assert reason in " ".join(tests.reasons)


def test_a_scratch_script_does_not_widen_a_selection(tmp_path, edit, put):
    edit("shop/core.py", "1", "5")
    put({"reproduce.py": "import shop\nprint(shop)"})
    assert affected_tests(tmp_path) == RATE


def test_a_deleted_module_affects_its_importers_and_a_deleted_test_is_not_named(tmp_path, edit):
    for path in ("shop/api.py", DATA):
        (tmp_path / path).unlink()
    edit(CORE, "def test_fee(): core.fee()", "")
    edit("shop/core.py", "1", "5")
    assert sorted(affected_tests(tmp_path)) == [API, CORE]


def test_all_of_a_named_file_counts(tmp_path, edit):
    assert affected_tests(tmp_path) == []
    for changed in (["shop/core.py"], "./shop/core.py", [tmp_path / "shop/core.py"]):
        assert sorted(affected_tests(tmp_path, changed)) == [API, CORE]
    assert affected_tests(tmp_path, ["shop"]).is_everything


def test_changes_since_an_older_commit(tmp_path, edit, commit):
    edit("shop/core.py", "1", "5")
    commit()
    assert affected_tests(tmp_path, since="HEAD~1") == RATE


def test_a_project_without_git_or_without_python_tests_runs_everything(tmp_path, put):
    put({"a.go": ""})
    assert affected_tests(tmp_path) == affected_tests(tmp_path, ["a.go"]) == ["."]
    put(SHOP)
    assert affected_tests(tmp_path, ["shop/api.py"]) == [API]


def test_a_test_that_uses_a_module_comes_before_one_that_only_imports_it(tmp_path, put):
    put(
        {
            "lib.py": "print()\ndef f(): pass",
            "test_a.py": "import lib\ndef test_a(): pass",
            "test_b.py": "from lib import f\ndef test_b(): f()",
        }
    )
    assert affected_tests(tmp_path, ["lib.py"]) == ["test_b.py", "test_a.py"]


@pytest.mark.parametrize(
    ("options", "message"), [({"changed": ["../a.py"]}, "not in"), ({"since": "--help"}, "knows none")]
)
def test_bad_arguments_are_named(tmp_path, edit, options, message):
    with pytest.raises(ValueError, match=message):
        affected_tests(tmp_path, **options)


def test_source_as_windows_saves_it(tmp_path, edit, put):
    put({"shop/core.py": "\ufeff" + SHOP["shop/core.py"].replace("1", "5").replace("\n", "\r\n")})
    assert affected_tests(tmp_path) == RATE


def test_the_tool_gives_a_command_and_reasons(tmp_path, edit):
    dispatch = Pipeline().bind([affected_tests_tool(tmp_path)])
    call = ToolCall("find_affected_tests")
    assert "run the whole suite" in dispatch(call).text
    edit("shop/core.py", "1", "5")
    assert f"\npytest {' '.join(RATE)}\n\nWhy:\n- shop/core.py changed in rate." in dispatch(call).text
    edit("shop/rates.json", "{}", "[]")
    assert dispatch(call).text.startswith("Any test may be affected")


def test_the_tool_rules_nothing_out_when_the_workspace_fails():
    result = affected_tests_tool(ShellWorkspace(lambda line: 1 / 0, "/app"))()
    assert result.is_error
    assert "No test is ruled out" in result.text
