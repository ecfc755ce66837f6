"""What `ImpactCheck` says after an edit, and when it says nothing."""

import json
import re

import pytest

from agentsensors import ImpactCheck, Pipeline, ToolCall, ToolResult, VerifyGate

CORE = """import os

LIMIT = 3


def price(item, count):
    return item * count + LIMIT


def fetch(url):
    return os.fspath(url)


class Cart:
    def __init__(self, owner):
        self.owner = owner

    def total(self, tax):
        return tax + len(self.owner)

    @classmethod
    def empty(cls):
        return cls("")


def open_cart() -> Cart:
    return Cart.empty()
"""
HEAD = "import asyncio, pytest, shop\nfrom shop import core\nfrom shop.core import *\n"
PRICE = ("price(item, count)", "price(item, count, tax)")
TOTAL = ("total(self, tax)", "total(self, tax, fee)")
RENAME = ("def total", "def amount")
ASYNC = ("def fetch", "async def fetch")
INIT = ("__init__(self, owner)", "__init__(self, owner, shop)")


@pytest.fixture
def agent(tmp_path, project):
    """Commits a project, and returns a function that edits it through the pipeline."""

    def start(files, *others, root=tmp_path):
        project({"shop/__init__.py": "from .core import price as cost\n", "shop/core.py": CORE} | files)

        def edit_file(path: str, old: str, new: str) -> str:
            """Edit a file."""
            text = (tmp_path / path).read_text()
            assert old in text
            (tmp_path / path).write_text(text.replace(old, new))
            return "Done."

        def edit(old, new, path="shop/core.py"):
            return edit.dispatch(ToolCall("edit_file", {"path": path, "old": old, "new": new})).text

        edit.dispatch = Pipeline(*others[:1], ImpactCheck(root), *others[1:]).bind([edit_file])
        return edit

    return start


def places(text):
    return re.findall(r"^- (\S+:\d+):", text, re.MULTILINE)


# The last line of each is what breaks.
@pytest.mark.parametrize(
    ("change", "code", "reason"),
    [
        (PRICE, "price(1, 2)", "`price` needs `tax`"),
        (PRICE, "shop.cost(1, 2)", "needs `tax`"),
        (PRICE, "def f():\n from shop import cost as c\n return c(1, count=2)", "needs `tax`"),
        (("price(item, count)", "price(item)"), "core.price(1, 2)", "too many positional"),
        (("price(item, count)", "price(item, *, count)"), "core.price(1, 2)", "too many positional"),
        (("price(item, count)", "price(item, n)"), "core.price(*a, count=2)", "no keyword `count`"),
        (("price(item, count)", "price(count, item)"), "core.price(1, count=2)", "`count` twice"),
        (TOTAL, "Cart('').total(1)", "needs `fee`"),
        (TOTAL, "def f():\n cart = Cart('')\n return cart.total(1)", "needs `fee`"),
        (TOTAL, "def f(cart: 'Cart | None'):\n return cart.total(1)", "needs `fee`"),
        (TOTAL, "CART = open_cart()\ndef f():\n return CART.total(1)", "needs `fee`"),
        (TOTAL, "Cart.empty().total(1)", "needs `fee`"),
        (TOTAL, "Cart.total(cart, 1)", "needs `fee`"),
        (TOTAL, "class A:\n def __init__(self): self.c = Cart('')\n def f(self): self.c.total(1)", "`fee`"),
        (TOTAL, "class A(Cart):\n def f(self): self.total(1)", "needs `fee`"),
        (TOTAL, "class A(Cart):\n def total(self, tax): pass", "no longer fits Cart.total"),
        (("def total", "async def total"), "class A(Cart):\n def total(self, tax): pass", "no longer fits"),
        (RENAME, "Cart('').total(1)", "`total` is now `Cart.amount` in shop/core.py"),
        (RENAME, "class A(Cart):\n def total(self, tax): pass", "is now `Cart.amount`"),
        (("def fetch", "def load"), "from shop.core import fetch", "`fetch` is now `load`"),
        (("def fetch", "def load"), "later = [fetch]", "is now `load`"),
        (("def fetch(url):\n    return os.fspath(url)", ""), "core.fetch(1)", "`fetch` is gone"),
        (("LIMIT", "MOST"), "print(core.LIMIT)", "`LIMIT` is"),
        (("self.owner", "self.user"), "Cart('').owner", "`owner` is gone"),
        (ASYNC, "def f():\n text = fetch(1).strip()", "not awaited"),
        (ASYNC, "async def f():\n fetch(1)", "not awaited"),
    ],
)
def test_a_break_is_told_with_its_line(agent, change, code, reason):
    text = agent({"user.py": HEAD + code})(*change)
    lines = (HEAD + code).split("\n")
    assert places(text) == [f"user.py:{len(lines)}"]
    assert reason in text
    assert lines[-1].strip() in text


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (("item * count", "count * item"), "price(1)"),
        (("price(item, count)", "price(item, count, tax=0)"), "price(1, 2)"),
        (PRICE, "price(1)  # it was broken before"),
        (PRICE, "price(1, 2, 3)"),
        (PRICE, "price(*arguments)\nprice(1, **options)"),
        (PRICE, "def f(price): price(1, 2)"),
        (PRICE, "def price(a, b): pass\nprice(1, 2)"),
        (PRICE, "'price(1, 2)'  # price(1, 2)"),
        (PRICE, "with pytest.raises(TypeError):\n price(1, 2)"),
        (("def price(item, count)", "@inject\ndef price(db, item, count)"), "price(1, 2)"),
        (TOTAL, "def f(thing): thing.total(1)"),
        (TOTAL, "def f(other):\n cart = Cart('')\n cart = other\n cart.total(1)"),
        (TOTAL, "class A(Cart):\n def total(self, *more, **options): pass"),
        (TOTAL, "class A(Cart):\n def f(self):\n  for cls in KINDS: cls.total(1, 2)"),
        (("def fetch", "def load"), "try:\n from shop.core import fetch\nexcept ImportError:\n pass"),
        (("def fetch(url):\n    return os.fspath(url)", "from web import fetch"), "core.fetch(1)"),
        (("def fetch(url)", "def __getattr__(url)"), "core.fetch(1)"),
        (("def fetch(url):\n    return os.fspath(url)", "fetch = print"), "core.fetch(1)"),
        (ASYNC, "async def f():\n await fetch(1)"),
        (ASYNC, "asyncio.run(\n fetch(1)\n)"),
        (ASYNC, "async def f():\n jobs = [fetch(1)]\n await asyncio.gather(*jobs)"),
        (("LIMIT = 3", "LIMIT = 3\ntype Money = int"), "price(1, 2)"),
    ],
)
def test_what_is_not_surely_and_newly_broken_adds_nothing(agent, change, code):
    assert agent({"user.py": HEAD + code})(*change) == "Done."


def test_a_constructor_is_called_in_many_ways(agent):
    code = (
        "class A(Cart): pass\nclass B(Cart):\n def __init__(self):\n  super().__init__(1)\nA(1)\nB()\nCart(1)"
    )
    text = agent({"user.py": HEAD + code})(*INIT)
    assert places(text) == ["shop/core.py:23", "user.py:7", "user.py:8", "user.py:10"]


@pytest.mark.parametrize("header", ["@dataclasses.dataclass\nclass Job:", "class Job(typing.NamedTuple):"])
def test_a_field_is_a_parameter(agent, header):
    model = f"import dataclasses, typing\n{header}\n name: str\n tries: int = 0\n"
    edit = agent({"jobs.py": model, "user.py": "from jobs import Job\nJob('a')"})
    assert "user.py:2: `Job` needs `queue`" in edit("name: str", "name: str\n queue: str", "jobs.py")


def test_a_foreign_base_may_have_a_method_that_was_deleted(agent):
    model = "import orm\nclass Job(orm.Model):\n def save(self): return 1\n def run(self): return 2\n"
    edit = agent({"jobs.py": model, "user.py": "from jobs import Job\nJob().save()\nJob().run()"})
    assert edit(" def save(self): return 1\n", "", "jobs.py") == "Done."
    assert places(edit("def run", "def start", "jobs.py")) == ["user.py:3"]


def test_a_removed_import_breaks_its_own_file(agent):
    assert "shop/core.py:10: `os` is gone" in agent({})("import os\n", "")


def test_a_file_that_does_not_parse_is_told_once_and_blames_no_caller(agent):
    edit = agent({"user.py": HEAD + "price(1, 2)"})
    assert places(edit("count):", "count:")) == ["shop/core.py:6"]
    assert edit("LIMIT = 3", "LIMIT = 4") == "Done."
    assert edit("count:", "count):") == "Done."


def test_a_script_that_moves_a_module_is_seen_through_any_workspace(tmp_path, workspace, project):
    project({"shop/core.py": CORE, "user.py": "from shop.core import price\nfrom shop import core\n"})

    def bash(call):
        (tmp_path / "shop/core.py").rename(tmp_path / "shop/base.py")
        return ToolResult("")

    text = Pipeline(ImpactCheck(workspace)).wrap(bash)(ToolCall("bash", {"command": "python move.py"})).text
    assert places(text) == ["user.py:1", "user.py:2"]
    assert "`core` is now shop/base.py" in text


def test_a_break_is_an_objection_until_it_is_mended_and_is_told_once(agent):
    objections = []

    def listen(call, context):
        result = yield call
        objections[:] = context.state.shared("objections").get("impact", [])
        return result

    edit = agent({"user.py": HEAD + "price(1, 2)\nprice(3, 4)"}, listen)
    assert places(edit(*PRICE)) == ["user.py:4", "user.py:5"]
    assert edit("price(1, 2)", "\nprice(1, 2, 0)", "user.py") == "Done."
    assert places(objections[0]) == ["user.py:6"]
    assert edit("tax)", "vat)") == "Done."
    assert edit("price(3, 4)", "", "user.py") == "Done."
    assert objections == []


def test_source_is_redacted_before_it_is_clipped_and_is_not_stored(agent):
    secret = "sk-" + "x7" * 30

    def passes(call, context):
        return (yield call)

    def redact(call, context):
        result = yield call
        return ToolResult(result.text.replace(secret, "[key]"))

    redact.redacts = True
    edit = agent({"user.py": f"{HEAD}price('{'a' * 120}', '{secret}')"}, passes, redact)
    text = edit(*PRICE)
    assert "[key]" in text
    assert "sk-x7" not in text + json.dumps(edit.dispatch.state())


def test_many_breaks_are_counted(agent):
    text = agent({"user.py": HEAD + "price(1, 2)\n" * 50})(*PRICE)
    assert len(places(text)) == 20
    assert "broke 50 places" in text
    assert "30 more" in text


def test_a_signature_that_changed_while_its_file_did_not_parse_is_still_checked(agent):
    edit = agent({"user.py": HEAD + "price(1, 2)"})
    assert places(edit("count):", "count, tax:")) == ["shop/core.py:6"]
    assert places(edit("tax:", "tax):")) == ["user.py:4"]


def test_verify_gate_objects_to_a_break_until_the_user_has_mended_it(agent, tmp_path):
    gate = VerifyGate()
    edit = agent({"user.py": HEAD + "price(1, 2)"}, gate)
    edit(*PRICE)
    assert "user.py:4: `price` needs `tax`" in gate.objection(edit.dispatch)
    (tmp_path / "user.py").write_text(HEAD + "price(1, 2, 3)")
    edit("3", "3")
    assert "user.py:4" not in (gate.objection(edit.dispatch) or "")
