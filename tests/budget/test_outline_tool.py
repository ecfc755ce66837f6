import subprocess

import pytest

from agentsensors import Pipeline, PlanLockGate, ShellWorkspace, ToolCall, outline_tool

SOURCE = '''\
"""Fees.

More.
"""

import math


class Table:
    @property
    def rate(self) -> float:
        """The rate, in %.

        More.
        """
        return math.pi
'''
OUTLINE = '''\
shop/fees.py (16 lines)
1\t"""Fees.
6\timport math
9\tclass Table:
10\t    @property
11\t    def rate(self) -> float:
12\t        """The rate, in %.
'''


@pytest.fixture
def root(tmp_path):
    files = {
        "shop/fees.py": SOURCE,
        "shop/web/app.ts": "function start() {\n  listen();\n}\n",
        "shop/node_modules/left.js": "function pad() {}\n",
        "data/rates.csv": "1,2\n",
        "../secret.py": "def key(): ...\n",
    }
    for name, text in files.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "project"


def outline(root, path, *middleware):
    return Pipeline(*middleware).bind([outline_tool(root)])(ToolCall("read_outline", {"path": path}))


def test_a_file_gives_its_interface_with_true_line_numbers(root):
    assert outline(root, "shop/fees.py").text == outline(root, str(root / "shop/fees.py")).text == OUTLINE


def test_a_folder_gives_that_of_each_source_file(root):
    assert outline(root, "shop").text == f"{OUTLINE}\nshop/web/app.ts (3 lines)\n1\tfunction start() {{\n"


def test_a_shell_workspace_gives_the_same(root):
    workspace = ShellWorkspace(
        lambda line: subprocess.run(line, shell=True, capture_output=True, text=True), root
    )
    assert outline(workspace, ".").text == outline(root, ".").text


@pytest.mark.parametrize(("count", "ending"), [(80, "[Top-level definitions only."), (260, "[Names only.")])
def test_a_large_folder_gives_less_of_each_file_and_says_so(root, count, ending):
    for number in range(count):
        (root / f"shop/part_{number}.py").write_text(SOURCE + "def a_long_name(with_many, arguments):\n" * 2)
    assert outline(root, "shop").text.splitlines()[-1].startswith(ending)


@pytest.mark.parametrize(
    "data",
    [SOURCE.replace("\n", "\r\n").encode(), SOURCE.encode("utf-8-sig"), SOURCE.rstrip().encode()],
    ids=["CRLF", "BOM", "no last newline"],
)
def test_how_a_file_was_saved_makes_no_difference(root, data):
    (root / "shop/fees.py").write_bytes(data)
    assert outline(root, "shop/fees.py").text == OUTLINE


def test_a_file_with_a_syntax_error_is_still_outlined(root):
    (root / "broken.py").write_text("def one(:\n    pass\n\ndef two():\n    pass\n")
    assert "4\tdef two():" in outline(root, "broken.py").text


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("shop/missing.py", "is no file or folder"),
        ("data/rates.csv", "Read it instead"),
        ("data", "holds no source files"),
        ("../secret.py", "outside"),
        ("link.py", "outside"),
        ("binary.py", "not UTF-8"),
    ],
)
def test_what_has_no_outline_gets_the_reason(root, path, reason):
    (root / "link.py").symlink_to(root.parent / "secret.py")
    (root / "binary.py").write_bytes(SOURCE.encode("utf-16"))
    result = outline(root, path)
    assert result.is_error and reason in result.text


def test_a_locked_gate_allows_it(root):
    assert outline(root, "shop/fees.py", PlanLockGate(root)).text == OUTLINE
