"""Failures that cluster from the log alone, and runs that users build."""

import os
import re
import traceback

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsensors import Failure, FailureClusterer, Frame, Run, estimate_tokens
from agentsensors._clusterer.find import upstream_first

IMPORTING_TESTS = {
    f"tests/test_{name}.py": "\n" * n + "#\n" * n + "from lib import go\n" for n, name in enumerate("abc")
}


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ("import absent_package\n", "lib.py:1"),
        ("x = 1\ndef go(:\n", "lib.py:2"),
        ("def gone(): pass\n", "tests/test_a.py:1"),
    ],
)
def test_an_import_error_that_breaks_every_file_is_one_cause(project, source, place):
    report = project.report(project.write({"lib.py": source, **IMPORTING_TESTS}).pytest())
    assert re.findall(r"RC-.*(\d) files", report) == ["3"] and place in report
    assert ("1 root cause" in report) == place.startswith("lib.py")


def test_mistakes_in_test_code_are_not_blamed_on_the_project(project):
    project.write(
        {
            "lib.py": "def one():\n    return 1\n",
            "test_it.py": """
        import pytest
        from lib import one

        @pytest.fixture
        def server():
            one()
            raise ConnectionError("offline")

        def test_a(server): pass
        def test_b(server): pass

        def test_typo():
            assert one() == onne
    """,
        }
    )
    assert project.roots(project.pytest()) == [("test_it.server", 2), ("test_it.test_typo", 1)]


def test_unittest_failures_use_the_call_graph_too(project):
    project.write(
        {
            "lib.py": "def half(n):\n    return n // 3\n",
            "test_it.py": """
        import unittest
        from lib import half

        class Halves(unittest.TestCase):
            def setUp(self):
                self.value = half(10)

            def test_five(self):
                self.assertEqual(self.value, 5)

            def test_two(self):
                self.assertEqual(half(4), 2)
    """,
        }
    )
    assert project.roots(project.python("-m", "unittest")) == [("lib.half", 2)]


def crash(test, file, line, message):
    frames = [Frame("test/a.test.js", 3), Frame(file, line, "go"), Frame("node_modules/x/index.js", 1)]
    return Failure(test, file, line, message=message, frames=frames)


def test_other_languages_fold_by_frame_and_message(tmp_path):
    failures = [crash(f"t{n}", "src/a.js", 7, f"RangeError: bad size {n}") for n in range(3)]
    failures += [
        crash("u", "src/a.js", 7, "TypeError: no cart"),
        crash("v", "src/b.js", 2, "TypeError: no cart"),
    ]
    clusters = FailureClusterer(tmp_path).cluster(Run("jest", "failed", failures=failures))
    assert [(one.locations[0].file, len(one.failures)) for one in clusters] == [
        ("src/a.js", 3),
        ("src/a.js", 1),
        ("src/b.js", 1),
    ]


def test_a_traceback_string_can_be_clustered(project):
    project.write({"lib.py": "def go():\n    return 1 / 0\n"})
    scope = {}
    exec(compile((project.root / "lib.py").read_text(), project.root / "lib.py", "exec"), scope)
    with pytest.raises(ZeroDivisionError) as raised:
        scope["go"]()
    failure = Failure.from_traceback("".join(traceback.format_exception(raised.value)), test="job")
    (cluster,) = FailureClusterer(project.root).cluster(Run("mine", "failed", failures=[failure]))
    assert (cluster.locations[0].file, cluster.locations[0].line, cluster.locations[0].symbol) == (
        "lib.py",
        2,
        "lib.go",
    )


def test_no_path_in_a_log_reads_outside_the_root(project, tmp_path):
    outside = tmp_path / "outside.py"
    outside.write_text("def hidden():\n    return 'private'\n")
    (project.root / "link.py").symlink_to(outside)
    (project.root / "folder").symlink_to(tmp_path)
    os.mkfifo(project.root / "pipe.py")
    paths = [str(outside), "../outside.py", "link.py", "folder/outside.py", "pipe.py"]
    run = Run("pytest", "failed", failures=[Failure(path, path, 2) for path in paths])
    clusters = FailureClusterer(project.root).cluster(run)
    assert [(one.locations[0].symbol, one.locations[0].code) for one in clusters] == [("", "")] * len(paths)


def test_hundreds_of_distinct_causes_fit_and_the_rest_are_counted(project):
    project.write(
        {
            "lib.py": "".join(
                f"def f{n}():\n    raise KeyError('{'long name ' * 30}')\n" for n in range(300)
            ),
            "test_it.py": "import lib\n" + "".join(f"def test_{n}():\n    lib.f{n}()\n" for n in range(300)),
        }
    )
    log = project.pytest("--tb=short")
    report = project.report(log)
    assert estimate_tokens(report) < 900
    assert len(project.clusters(log)) == 300
    assert f"{300 - report.count('RC-')} smaller groups" in report


def test_something_that_is_no_run_is_named(tmp_path):
    with pytest.raises(TypeError, match="takes a Run"):
        FailureClusterer(tmp_path).cluster(None)


FILES = st.sampled_from(
    ["validator.py", "tests/test_e2e.py", "/app/settlement.py", "a.js", "", "\0.py", "../x.py"]
)
LINES = st.integers(-1, 40)
FAILURES = st.builds(
    Failure,
    st.sampled_from(["", "tests/test_e2e.py::test_payout[1]", "tests/test_e2e.py::", "a (b.c)"])
    | st.text(max_size=8),
    st.none() | FILES,
    st.none() | LINES,
    message=st.text(max_size=20),
    frames=st.lists(st.builds(Frame, FILES, LINES), max_size=3),
    phase=st.sampled_from(["collect", "setup", "call"]),
)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(failures=st.lists(FAILURES, max_size=6))
def test_every_failure_is_in_exactly_one_cluster(example, failures):
    clusters = FailureClusterer(example[0].root).cluster(Run("pytest", "failed", passed=9, failures=failures))
    assert sorted(id(one) for cluster in clusters for one in cluster.failures) == sorted(map(id, failures))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 9), min_size=6, max_size=6),
    st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5))),
)
def test_any_graph_is_ordered_and_an_acyclic_one_topologically(sizes, pairs):
    assert sorted(upstream_first(sizes, pairs)) == list(range(6))
    acyclic = {(a, b) for a, b in pairs if a > b}
    order = upstream_first(sizes, acyclic)
    assert all(order.index(a) < order.index(b) for a, b in acyclic)
