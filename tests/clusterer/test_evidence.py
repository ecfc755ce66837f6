"""Uncommitted edits, and traces."""

import re

import pytest

from agentsensors import parse_run
from agentsensors._sections.trace import read_section

TRACE = ("-p", "agentsensors.pytest_plugin")
PRICES = {
    "prices.py": """
        RATE = 20

        def net(cents):
            return cents - 5

        def tax(cents):
            return cents * RATE // 100

        def gross(cents):
            return net(cents) + tax(cents)
    """,
    "test_prices.py": "from prices import gross\n\ndef test_it():\n    assert gross(100) == 115\n",
}


def root_of(project):
    root = project.clusters(project.pytest())[0].locations[0]
    return root.symbol, root.line


def test_an_edited_function_is_suspected_at_its_edited_line(project):
    project.write(PRICES).commit()
    project.replace("prices.py", "cents - 5", "cents + 5")
    project.replace(
        "prices.py", "cents * RATE // 100", "(cents * RATE) // 100  # layout and comments do not count"
    )
    assert root_of(project) == ("prices.net", 4)
    assert "uncommitted edits" in project.report(project.pytest())


def test_an_edited_constant_is_named(project):
    project.write(PRICES).commit()
    project.replace("prices.py", "RATE = 20", "RATE = 200")
    assert root_of(project) == ("prices.RATE", 1)


def test_an_edit_is_seen_whatever_the_line_ends_and_the_name_of_its_folder(project):
    project.write({f"my prices é/{name}": text for name, text in PRICES.items()})
    path = project.root / "my prices é/prices.py"
    path.write_bytes(path.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    project.commit()
    path.write_bytes(path.read_bytes().replace(b"cents - 5", b"cents + 5"))
    assert root_of(project) == ("prices.net", 4)
    assert "uncommitted edits" in project.report(project.pytest())


@pytest.mark.parametrize(
    "edit",
    [
        ("return text.split()", "return text.split(), len(text)"),
        ("def parts(text)", "def parts(text, limit)"),
    ],
    ids=["result", "signature"],
)
def test_a_caller_that_an_edit_left_behind_is_reported_with_that_edit(project, edit):
    files = {
        "cut.py": "def parts(text):\n    return text.split()\n",
        "shout.py": "from cut import parts\n\ndef loud(text):\n    return ' '.join(parts(text)).upper()\n",
        "test_shout.py": "from shout import loud\n\ndef test_it():\n    assert loud('a  b') == 'A B'\n",
    }
    project.write(files).commit()
    project.replace("cut.py", *edit)
    report = project.report(project.pytest())
    assert re.search(r"(RC-01|Guesses:) cut.parts", report) and "at shout.py:4" in report


def test_asking_git_changes_nothing(project):
    project.write(PRICES).commit()
    project.replace("prices.py", "cents - 5", "cents + 5")
    (project.root / "test_prices.py").touch()  # `git status` would now rewrite the index
    log = project.pytest()

    def snapshot():
        return {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}

    before = snapshot()
    assert "uncommitted edits" in project.report(log)
    assert snapshot() == before


def test_no_commit_and_no_git_are_the_same_as_no_checkout(project, monkeypatch):
    project.write(PRICES).replace("prices.py", "cents - 5", "cents + 5")
    log = project.pytest()
    plain = project.report(log)
    project.git("init")
    assert project.report(log) == plain
    monkeypatch.setenv("PATH", "")
    assert project.report(log) == plain


SHIPPING = {
    "shipping.py": """
        def by_air(kilos):
            return kilos * 9

        def by_sea(kilos):
            return kilos + 2

        WAYS = {"air": by_air, "sea": by_sea}

        def cost(way, kilos):
            return WAYS[way](kilos)
    """,
    "test_it.py": """
        import threading
        import pytest
        from shipping import cost

        @pytest.fixture(scope="module")
        def shared():
            return cost("sea", 3)

        @pytest.mark.parametrize("way, wanted", [("air", 45), ("sea", 10)])
        def test_cost(way, wanted):
            assert cost(way, 5) == wanted

        @pytest.mark.parametrize("n", [1, 2])
        def test_shared(shared, n):
            assert shared == 6

        def test_on_a_thread():
            found = []
            thread = threading.Thread(target=lambda: found.append(cost("sea", 1)))
            thread.start()
            thread.join()
            assert found == [2]

        @pytest.mark.xfail
        def test_expected():
            assert cost("air", 1) == 0
    """,
}


@pytest.mark.parametrize(
    "command",
    [
        ["-m", "pytest"],
        ["-m", "pytest", "-p", "xdist.plugin", "-n", "2"],
        ["-m", "coverage", "run", "-m", "pytest"],
    ],
    ids=["alone", "xdist", "coverage"],
)
def test_a_trace_finds_what_dynamic_dispatch_hides(project, command):
    log = project.write(SHIPPING).python(*command, "-p", "no:cacheprovider", *TRACE)
    assert "4 failed, 1 passed, 1 xfailed" in log
    assert project.roots(log) == [("shipping.by_sea", 4)]
    counts = {
        block.start: (block.failed.bit_count(), block.passed)
        for block in read_section(parse_run(log).trace).blocks
    }
    assert counts == {4: (4, 0), 9: (4, 1)}
    assert "@" not in project.report(log)


def test_coverage_measures_the_same_beside_the_plugin(project):
    project.write(SHIPPING)
    reports = []
    for flags in ((), TRACE):
        project.python("-m", "coverage", "run", "-m", "pytest", "-p", "no:cacheprovider", *flags)
        reports.append(project.python("-m", "coverage", "report", "--include=shipping.py"))
    assert reports[0] == reports[1]
    assert "100%" in reports[0]


def test_the_plugin_leaves_no_file_loads_no_dependency_and_is_silent_when_all_pass(project):
    project.write(
        {
            "lib.py": "def one():\n    return 1\n",
            "test_it.py": """
        import sys
        from lib import one

        def test_modules():
            assert one() and not {"libcst", "attrs", "agentsensors._core"} & set(sys.modules)
    """,
        }
    )
    log = project.pytest(*TRACE)
    assert "1 passed" in log
    assert "agentsensors trace" not in log
    assert sorted(path.name for path in project.root.iterdir()) == ["lib.py", "test_it.py"]


def test_a_cut_or_damaged_trace_falls_back_to_the_log(project):
    log = project.write(SHIPPING).pytest(*TRACE)
    for damaged in (re.sub(r"(?m)^(@.{40}).*", r"\1", log), log.replace("\n@1\n", "\n@2\n")):
        assert project.roots(damaged) == project.roots(project.pytest())
        assert "4 failed" in project.report(damaged)


@pytest.mark.parametrize("base", ["object", "unittest.TestCase"])
@pytest.mark.parametrize("check", ["box.size() / 0", "assert box.size() == 2"])
def test_a_trace_holds_what_the_test_ran_but_not_what_describes_its_failure(project, base, check):
    files = {
        "box.py": """
            class Box:
                def size(self):
                    return 1

                def __repr__(self):
                    return "Box"
        """,
        "test_box.py": f"""
            import unittest
            from box import Box

            class TestBox({base}):
                def test_size(self):
                    self.check(Box())

                def check(self, box):
                    {check}
        """,
    }
    log = project.write(files).pytest(*TRACE)
    assert "box = Box" in log
    assert [block.lines for block in read_section(parse_run(log).trace).blocks] == [(3,)]


def test_the_plugin_survives_a_patched_builtin_and_is_not_blamed_for_recursion(project):
    files = {
        "lib.py": "def one():\n    return 1\n\ndef walk(n):\n    return walk(n + 1)\n",
        "test_lib.py": """
            from unittest import mock
            import lib

            def test_patched():
                with mock.patch("builtins.id") as fake:
                    lib.one()
                assert not fake.called

            def test_recursion():
                lib.walk(0)
        """,
    }
    log = project.write(files).pytest(*TRACE)
    assert "1 failed, 1 passed" in log and "recorders.py" not in project.report(log)
