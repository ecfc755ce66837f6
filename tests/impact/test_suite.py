"""The real pytest takes every argument, and runs each test that the change breaks."""

from agentsensors import affected_tests

HEAD = "import abc, unittest, pytest\nfrom lib import f\ndef test_other(): pass\n"
ODD_TESTS = {
    "plain": "class TestA:\n def test_a(self): assert f()\n def test_b(self): pass",
    "mixin": (
        "class M:\n def test_a(self): assert f()\nclass TestA(M): pass\nclass B(M, unittest.TestCase): pass"
    ),
    "imported": "from test_plain import TestA as TestB",
    "nested": "class TestA:\n class TestB:\n  def test_a(self): assert f()",
    "attached": "class TestA: pass\ndef a(self): assert f()\nsetattr(TestA, 'test_a', a)",
    "made": "def make():\n def test(): assert f()\n return test\ntest_a = make()",
    "globals": "def a(): assert f()\nglobals()['test_a'] = a",
    "conditional": "if False:\n def test_a(): assert f()",
    "deleted": "def test_a(): assert f()\ndel test_a",
    "constructor": "class TestA:\n def __init__(self): pass\n def test_a(self): assert f()",
    "disabled": "class TestA:\n __test__ = False\n def test_a(self): assert f()",
    "hidden": (
        "class M:\n def test_a(self): assert f()\nclass TestA(M):\n test_a = None\n def test_b(self): pass"
    ),
    "abstract": (
        "class TestA(abc.ABC):\n @abc.abstractmethod\n def m(self): pass\n def test_a(self): assert f()"
    ),
    "skipped": "pytest.importorskip('nothing')\ndef test_a(): assert f()",
    "fixture": "@pytest.fixture\ndef test_data(): return f()\ndef test_a(test_data): assert test_data",
    "parametrized": "@pytest.mark.parametrize('g', [f, f])\ndef test_a(g): assert g()",
}


def failed(outcomes):
    return {test for test, outcome in outcomes.items() if outcome != "PASSED"}


def test_tests_that_are_hard_to_name(tmp_path, project, run_pytest):
    files = {f"test_{name}.py": HEAD + text for name, text in ODD_TESTS.items()}
    project(files | {"lib.py": "def f(): return 1", "-a b_test.py": HEAD + "def test_a(): f()"})(
        "lib.py", "1", "0"
    )
    tests = affected_tests(tmp_path)
    assert failed(run_pytest(*tests)) == failed(run_pytest()) != set()
    assert {"test_plain.py::TestA::test_a", "test_mixin.py::B", "./-a b_test.py::test_a"} < set(tests)


def test_settings_say_which_tests_there_are(tmp_path, project, run_pytest):
    check = "from lib import f\ndef it_works(): assert f()\ndef it_is_apart(): pass\ndef test_a(): assert f()"
    settings = """[tool.pytest.ini_options]
python_files = "check_*.py"
python_functions = ["it_*"]
testpaths = ["spec", "lib.py"]
norecursedirs = ["old"]
addopts = "--doctest-modules --ignore=spec/slow"
"""
    files = {
        f"{folder}/check_{n}.py": check for n, folder in enumerate(["spec", "spec/old", "spec/slow", "other"])
    }
    library = 'def f():\n    """\n    >>> f()\n    1\n    """\n    return 1'
    project(files | {"pyproject.toml": settings, "lib.py": library})("lib.py", "return 1", "return 0")
    tests = affected_tests(tmp_path)
    assert tests == ["spec/check_0.py::it_works", "lib.py"]
    assert (
        failed(run_pytest(*tests)) == failed(run_pytest()) == {"spec/check_0.py::it_works", "lib.py::lib.f"}
    )
