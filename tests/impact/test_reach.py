"""Each way in which a test can come to run code. `GOOD` marks what is changed."""

import pytest

from agentsensors import affected_tests

# By name: the library, and the body of a test that depends on `GOOD` in it.
WAYS = {
    "call": ("def a(): return b()\ndef b(): return GOOD", "assert lib.a()"),
    "constant": ("RATE = GOOD\ndef a(): return RATE", "assert lib.a()"),
    "default": ("def a(x=GOOD): return x", "assert lib.a()"),
    "table": ("def b(): return GOOD\nT = {'k': b}\ndef a(): return T['k']()", "assert lib.a()"),
    "filled": ("T = {}\ndef a(): return T['k']()\ndef b(): return GOOD\nT['k'] = b", "assert lib.a()"),
    "loop": ("T = []\ndef b(): return GOOD\nfor f in [b]:\n T.append(f)", "assert lib.T[0]()"),
    "method": ("class A:\n def m(self): return GOOD\ndef a(x): return x.m()", "assert lib.a(lib.A())"),
    "inherited": ("class A:\n def m(self): return GOOD\nclass B(A): pass", "assert lib.B().m()"),
    "override": (
        ("class A:\n def m(self): return self.n()\nclass B(A):\n def n(self): return GOOD"),
        "assert lib.B().m()",
    ),
    "operator": ("class A:\n def __add__(self, x): return GOOD", "assert lib.A() + 1"),
    "alias": ("class A:\n def get(self): return GOOD\n x = property(get)", "assert lib.A().x"),
    "attribute": ("class A:\n x = GOOD", "assert lib.A.x"),
    "decorator": ("def d(f): return lambda: GOOD\n@d\ndef a(): pass", "assert lib.a()"),
    "registry": ("T = []\ndef d(f): T.append(f)\n@d\ndef b(): return GOOD", "assert lib.T[0]()"),
    "router": (
        "class R(list):\n def on(self, f): self.append(f)\nr = R()\n@r.on\ndef b(): return GOOD",
        "assert lib.r[0]()",
    ),
    "singledispatch": (
        (
            "import functools\n@functools.singledispatch\n"
            "def a(x): pass\n@a.register\ndef _(x: int): return GOOD"
        ),
        "assert lib.a(1)",
    ),
    "hook": (
        (
            "class A:\n all = []\n def __init_subclass__(c): A.all.append(c)\n"
            "class B(A):\n def m(self): return GOOD"
        ),
        "assert lib.A.all[0]().m()",
    ),
    "subclasses": (
        "class A: pass\nclass B(A):\n def m(self): return GOOD\ndef a(): return A.__subclasses__()[0]().m()",
        "assert lib.a()",
    ),
    "string": (
        ("class A:\n def m(self): return GOOD\ndef a(x, n): return getattr(x, n)()"),
        "assert lib.a(lib.A(), 'm')",
    ),
    "prefix": (
        "class A:\n def on_1(self): return GOOD\ndef a(x, n):\n n = f'on_{n}'\n return getattr(x, n)()",
        "assert lib.a(lib.A(), 1)",
    ),
    "computed": (
        (
            "class A:\n def m(self, n): return getattr(self, n.upper())()\n"
            "class B(A):\n def N(self): return GOOD"
        ),
        "assert lib.B().m('n')",
    ),
    "globals": ("def B(): return GOOD\ndef a(n): return globals()[n.upper()]()", "assert lib.a('b')"),
    "module": (
        "import sys\ndef B(): return GOOD\ndef a(n): return getattr(sys.modules[__name__], n.upper())()",
        "assert lib.a('b')",
    ),
    "passed": ("def B(): return GOOD\ndef a(m, n): return vars(m)[n.upper()]()", "assert lib.a(lib, 'b')"),
    "hidden": (
        "import code\nclass A:\n def m(self): return GOOD\ndef a():\n code = A()\n return code.m()",
        "assert lib.a()",
    ),
    "format": ("class A:\n @property\n def x(self): return GOOD", "assert '{0.x}'.format(lib.A()) == '1'"),
    "framework": (
        "import json\nclass A(json.JSONEncoder):\n def default(self, x): return GOOD",
        "assert lib.A().encode(...) == '1'",
    ),
    "duck": ("class A:\n def read(self): return str(GOOD)", "import json; assert json.load(lib.A())"),
    "patched": ("class A: pass\ndef b(self): return GOOD\nA.m = b", "assert lib.A().m()"),
    "guarded": ("try:\n import nothing\nexcept ImportError:\n def a(): return GOOD", "assert lib.a()"),
    "lazy": ("def __getattr__(name):\n if name == 'a': return GOOD\n raise AttributeError", "assert lib.a"),
    "held": ("def a(): return GOOD", "assert [lib][0].a()"),
    "process": (
        "if __name__ == '__main__':\n print(GOOD)",
        "import subprocess, sys; assert b'1' in subprocess.check_output([sys.executable, lib.__file__])",
    ),
}


def files_of(name):
    library, body = WAYS[name]
    return {
        f"lib_{name}.py": library.replace("GOOD", "(1)") + "\ndef other(): return 1\n",
        f"test_{name}.py": (
            f"import lib_{name} as lib\ndef test_way():\n"
            f"    {body}\ndef test_other():\n    assert lib.other()\n"
        ),
    }


def test_each_way_really_depends_on_the_change(put, run_pytest):
    files = {path: text for name in WAYS for path, text in files_of(name).items()}
    put(files)
    assert set(run_pytest().values()) == {"PASSED"}
    put({path: text.replace("(1)", "(0)") for path, text in files.items() if path.startswith("lib")})
    failed = {test for test, outcome in run_pytest().items() if outcome == "FAILED"}
    assert failed == {f"test_{name}.py::test_way" for name in WAYS}


@pytest.mark.parametrize("name", WAYS)
def test_a_way_is_followed(tmp_path, project, name):
    edit = project(files_of(name) | {"test_apart.py": "def test_apart(): pass"})
    edit(f"lib_{name}.py", "(1)", "(0)")
    tests = affected_tests(tmp_path)
    if name in ("decorator", "process", "loop", "guarded"):  # these are part of a module's top level
        assert f"test_{name}.py" in tests
    else:
        assert tests == [f"test_{name}.py::test_way"]
        assert len(tests.reasons) == 1


def test_a_method_needs_both_its_name_and_its_class(tmp_path, project):
    edit = project(
        {
            "lib.py": "class A:\n def m(self): return 1\n def n(self): pass\nclass B:\n def m(self): pass",
            "test_a.py": (
                "from lib import *\ndef test_a(): A().m()\ndef test_b(): B().m()\ndef test_n(): A().n()"
            ),
        }
    )
    edit("lib.py", "1", "2")
    assert affected_tests(tmp_path) == ["test_a.py::test_a"]


@pytest.mark.parametrize(
    "body",
    [
        "from shop import price; price()",
        "import shop.core.money; shop.core.money.rate()",
        "from shop.core import money as m; m.rate()",
        "from shop.lazy import rate; rate()",
        "load('shop.core.money.rate')",
        "load('shop.core.money:rate')",
    ],
)
def test_imports_are_followed(tmp_path, project, body):
    edit = project(
        {
            "src/shop/__init__.py": "from .api import *",
            "src/shop/api.py": "from .core.money import rate as price",
            "src/shop/lazy/__init__.py": "def __getattr__(name): ...",
            "src/shop/lazy/inner.py": "from ..api import price\ndef rate(): price()",
            "src/shop/core/money.py": "def rate(): return 1",
            "tests/test_a.py": f"import importlib\ndef test_a():\n    {body}\ndef test_b(): import shop",
        }
    )
    edit("src/shop/core/money.py", "1", "2")
    assert affected_tests(tmp_path) == ["tests/test_a.py::test_a"]


def test_each_service_of_a_monorepo_means_its_own_package(tmp_path, project):
    test = "from app import f\nfrom common import g\ndef test_f(): f()\ndef test_g(): g()"
    files = {"libs/common/src/common/__init__.py": "def g(): return 1"}
    for service in "ab":
        files |= {f"{service}/app/__init__.py": "def f(): return 1", f"{service}/tests/test_app.py": test}
    edit = project(files)
    edit("a/app/__init__.py", "1", "2")
    assert affected_tests(tmp_path) == ["a/tests/test_app.py::test_f"]
    edit("libs/common/src/common/__init__.py", "1", "2")
    assert affected_tests(tmp_path) == ["a/tests/test_app.py", "b/tests/test_app.py::test_g"]


FIXTURES = {
    "lib.py": "".join(
        f"def {name}(): return '{name}'\n" for name in ("deep", "auto", "plug", "hook", "set_up")
    ),
    "plugin.py": "import lib, pytest\n@pytest.fixture(name='plugged')\ndef _plugged(): lib.plug()",
    "conftest.py": """import lib, pytest
pytest_plugins = ["plugin"]
@pytest.fixture
def inner(): lib.deep()
@pytest.fixture
def outer(inner): pass
def pytest_runtest_setup(item): lib.hook()
""",
    "sub/conftest.py": "import lib, pytest\n@pytest.fixture(autouse=True)\ndef always(): lib.auto()",
    "sub/test_sub.py": "def test_sub(): pass",
    "test_top.py": """import lib, pytest, unittest
def test_argument(outer): pass
@pytest.mark.usefixtures("outer")
def test_mark(): pass
def test_request(request): request.getfixturevalue("inner")
def test_plugin(plugged): pass
class Old(unittest.TestCase):
    def setUp(self): lib.set_up()
    def test_old(self): pass
""",
}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("deep", {f"test_top.py::test_{name}" for name in ("argument", "mark", "request")}),
        ("auto", {"sub/test_sub.py"}),
        ("plug", {"test_top.py::test_plugin"}),
        ("hook", {"sub/test_sub.py", "test_top.py"}),
        ("set_up", {"test_top.py::Old"}),
    ],
)
def test_fixtures_and_hooks_are_followed(tmp_path, project, function, expected):
    project(FIXTURES)("lib.py", f"'{function}'", "0")
    assert set(affected_tests(tmp_path)) == expected


WALK = "for one in pkgutil.walk_packages(shop.__path__, 'shop.'):\n  sys.modules[one.name]"


@pytest.mark.parametrize(
    ("helper", "body"),
    [
        (f"import pkgutil, sys, shop\ndef load():\n {WALK}", "helper.load()"),
        ("import importlib, os\ndef load(): importlib.import_module(os.environ['A'])", "helper.load()"),
        ("from importlib.metadata import entry_points\ndef load(): entry_points()", "helper.load()"),
        ("from importlib import import_module as get\ndef load(name): get(name)", "helper.load(NAME)"),
        ("import subprocess, sys\ndef load(): subprocess.run([sys.executable, '-mshop'])", "helper.load()"),
        ("def load(path): exec(path.read_text())", "helper.load(PATH)"),
        ("import runpy\ndef load(path): runpy.run_path(path)", "helper.load(PATH)"),
        ("from django.test import Client\ndef load(): Client().get('/price/')", "helper.load()"),
        ("from django.core.management import call_command\ndef load(): call_command('a')", "helper.load()"),
    ],
)
def test_code_that_cannot_be_followed_widens_the_selection_and_is_named(tmp_path, project, helper, body):
    edit = project(
        {
            "helper.py": helper,
            "shop/__init__.py": "",
            "shop/money.py": "def rate(): return 1",
            "tests/test_near.py": "from shop.money import rate\ndef test_rate(): rate()",
            "tests/test_far.py": f"import helper\ndef test_far(): {body}\ndef test_apart(): pass",
        }
    )
    edit("shop/money.py", "1", "2")
    tests = affected_tests(tmp_path)
    assert tests == ["tests/test_near.py", "tests/test_far.py::test_far"]
    assert "may run any: load." in tests.reasons[-1]


def test_a_file_too_large_to_read_is_not_taken_for_unchanged(tmp_path, project):
    test = "import table\ndef test_a(): table.A"
    edit = project({"table.py": "A = 1\n" + "#\n" * 2**20, "test_a.py": test, "test_b.py": "def test_b(): 0"})
    edit("table.py", "1", "2")
    assert affected_tests(tmp_path) == ["test_a.py"]
