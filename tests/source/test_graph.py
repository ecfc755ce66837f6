import subprocess
import sys
from textwrap import dedent

import pytest

from agentsensors._source.calls import CallGraph
from agentsensors._source.files import Files
from agentsensors._source.names import Names
from agentsensors._source.reach import reach
from agentsensors._source.uses import Uses


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return tmp_path

    return write


def reached(root, file="main.py", limit=2):
    """The functions that `main` reaches."""
    names = Names(Files(root))
    (main,) = names.outline(file).module.members["main"]
    found = reach(CallGraph(names), [{main: 0}], limit=limit)
    return {one.name for one in found if one.kind == "function"} - {"main"}


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from pkg.core import go", "go"),
        ("from pkg.core import go as run", "run"),
        ("import pkg.core", "pkg.core.go"),
        ("import pkg.core as c", "c.go"),
        ("from pkg import core", "core.go"),
        ("from pkg import exported", "exported"),
        ("import pkg", "pkg.exported"),
        ("from pkg.everything import *", "go"),
        ("try:\n    from fast import go\nexcept ImportError:\n    from pkg.core import go", "go"),
    ],
)
@pytest.mark.parametrize("layout", ["", "src/"])
def test_imports_lead_to_the_function_and_count_as_importing_its_file(write, layout, imports, call):
    root = write(
        {
            f"{layout}pkg/__init__.py": "from .core import go as exported",
            f"{layout}pkg/core.py": "def go(): pass\ndef other(): pass",
            f"{layout}pkg/everything.py": "from .core import *",
            "main.py": f"{imports}\ndef main():\n    {call}()",
        }
    )
    assert reached(root) == {"go"}
    assert "main.py" in {sites[0].scope.file for sites in Uses(Files(root)).of(f"{layout}pkg/core.py")}


def test_methods_follow_the_classes_that_are_made(write):
    root = write(
        {
            "main.py": """
        class Base:
            def __init__(self): self.prepare()
            def prepare(self): pass
            def run(self): return self.step()
            def step(self): pass

        class Made(Base):
            def step(self): return super().step(), self.size
            @property
            def size(self): pass
            def __eq__(self, other): pass

        class Unmade(Base):
            def step(self): pass

        def main(thing):
            isinstance(thing, Unmade)
            return Made().run() == 1
    """
        }
    )
    assert reached(root) == {
        "Base.__init__",
        "Base.prepare",
        "Base.run",
        "Base.step",
        "Made.step",
        "Made.size",
        "Made.__eq__",
    }


def test_decorators_nested_functions_tables_and_shadowing(write):
    root = write(
        {
            "main.py": """
        def timed(function):
            def wrapper(): return function()
            return wrapper

        def listed(): pass
        def shadowed(): pass
        TABLE = {"a": listed}

        @timed
        def main(shadowed):
            def inner(): return TABLE["a"]()
            shadowed()
            return inner()
    """
        }
    )
    assert reached(root) == {"timed", "timed.wrapper", "main.inner", "listed"}


def test_a_call_reaches_the_implementation_and_none_of_its_overloads(write):
    source = """\
        @overload
        def parse(text: str): ...
        @typing.overload
        def parse(text: bytes): ...
        def parse(text): return text
        def main(): parse("")
    """
    names = Names(Files(write({"main.py": source})))
    (main,) = names.outline("main.py").module.members["main"]
    assert [one.line for one in CallGraph(names).links(main)] == [5]


def test_cycles_of_imports_and_bases_end(write):
    root = write(
        {
            "a.py": "from b import *\nfrom b import x, B\nclass A(B):\n    def go(self): pass",
            "b.py": "from a import *\nfrom a import x, A\nclass B(A): pass",
            "main.py": "from b import x, B\ndef main():\n    x()\n    B().go()",
        }
    )
    assert reached(root) == {"A.go"}


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbfx = 1\r\n\r\ndef go(): pass\r\ndef main():\r\n    go()\r\n",
        b"# coding: latin-1\nx = '\xe9'\ndef go(): pass\ndef main():\n\tgo()\n",
        "\x0cx = '\u2028'\n\ndef go(): pass\ndef main():\n    'é'; go()\n".encode(),
        b"def broken(:\n  pass\ndef go(): pass\ndef main():\n    go()\n",
        b"x = '\\d'\ny = '\xff'\ndef go(): pass\ndef main():\n    go()\n",
    ],
    ids=["bom-crlf", "latin-1", "form-feed", "syntax-error", "bad-escape-and-byte"],
)
def test_source_as_people_save_it_keeps_its_line_numbers(write, source, recwarn):
    root = write({"main.py": source})
    assert reached(root) == {"go"}
    assert Names(Files(root)).outline("main.py").at(3).name == "go"
    assert not recwarn


def test_source_that_overflows_the_parsers_does_not_crash_a_small_thread(write):
    bodies = [
        "x = " + " or \\\n".join(["a"] * 9000),
        "x = (" + "'a'\n" * 9000 + ")",
        "x = " + "1+" * 1400 + "1",
        "x = " + "not " * 4500 + "1",
        "x = a" + ".f()" * 600,
        "if a: pass\n" + "    elif a: pass\n" * 1200,
        "".join(f"if a:\n{' ' * (n + 5)}" for n in range(90)) + "pass",
        "(x): int = 1",
    ]
    root = write({f"m{n}.py": f"def main():\n    {body}\n".encode() for n, body in enumerate(bodies)})
    script = """
        import pathlib, sys, threading
        from agentsensors import Failure, FailureClusterer, Run

        def cluster():
            failures = [Failure(path.name, path.name, 2) for path in pathlib.Path(sys.argv[1]).glob("*.py")]
            clusters = FailureClusterer(sys.argv[1]).cluster(Run("pytest", "failed", failures=failures))
            print(sum(len(one.failures) for one in clusters))

        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=cluster)
        thread.start()
        thread.join()
    """
    done = subprocess.run([sys.executable, "-c", dedent(script), root], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{len(bodies)}\n", "")


def test_the_work_limit_is_the_same_with_a_warm_cache(write):
    root = write({"main.py": "def main(): f0()\n" + "".join(f"def f{n}(): f{n + 1}()\n" for n in range(99))})

    def limited():
        names = Names(Files(root))
        names.limit = 500
        (main,) = names.outline("main.py").module.members["main"]
        return len(reach(CallGraph(names), [{main: 0}], limit=0)), names.was_limited

    count, was_limited = limited()
    assert len(reached(root)) == 99
    assert 10 < count < 30
    assert limited() == (count, was_limited) == (count, True)
