"""Small projects, each with one shape of failure, whose right clusters are plain to see."""

import pytest

TRACE = ("-p", "agentsensors.pytest_plugin")


@pytest.fixture(params=[(), TRACE], ids=["log", "traced"])
def roots(request, project):
    return lambda files: project.write(files).roots(project.pytest(*request.param))


def test_crashes_behind_one_entry_point_stay_apart(roots):
    found = roots(
        {
            "app.py": """
            UNITS = {"kg": 1000}

            def to_grams(amount, unit):
                return amount * UNITS[unit]

            def per_item(total, count):
                return total / (count - 1)

            def handle(order):
                if order["kind"] == "weight":
                    return to_grams(order["amount"], order["unit"])
                return per_item(order["amount"], order["count"])
        """,
            "test_app.py": """
            import pytest
            from app import handle

            def test_kilos():
                assert handle({"kind": "weight", "amount": 2, "unit": "kg"}) == 2000

            @pytest.mark.parametrize("amount", range(6))
            def test_grams(amount):
                assert handle({"kind": "weight", "amount": amount, "unit": "g"}) == amount

            @pytest.mark.parametrize("amount", range(4))
            def test_single(amount):
                assert handle({"kind": "count", "amount": amount, "count": 1}) == amount
        """,
        }
    )
    assert found == [("app.to_grams", 6), ("app.per_item", 4)]


def test_a_lost_result_folds_the_crashes_of_its_consumers(roots):
    found = roots(
        {
            "config.py": """
            def load(text):
                pairs = [line.split("=") for line in text.split()]
                dict(pairs)
        """,
            "server.py": """
            from config import load

            def port(text):
                return int(load(text)["port"])

            def host(text):
                settings = load(text)
                return settings.get("host", "localhost")

            def names(text):
                return sorted(load(text))

            def banner():
                return "ready"
        """,
            "test_server.py": """
            import server

            def test_port():
                assert server.port("port=80") == 80

            def test_host():
                assert server.host("host=a") == "a"

            def test_names():
                assert server.names("b=1 a=2") == ["a", "b"]

            def test_banner():
                assert server.banner() == "ready"
        """,
        }
    )
    assert found == [("config.load", 3)]


def test_a_wrong_value_is_found_through_its_callers(roots):
    found = roots(
        {
            "src/shop/__init__.py": "from .cart import Cart as Basket\nfrom .invoice import *",
            "src/shop/money.py": """
            def add_tax(cents):
                return cents * 130 // 100

            def as_text(cents):
                return f"{cents / 100:.2f}"
        """,
            "src/shop/cart.py": """
            from . import money as m

            class Cart:
                def __init__(self, *prices):
                    self.prices = prices

                def count(self):
                    return len(self.prices)

                def total(self):
                    return m.add_tax(sum(self.prices))
        """,
            "src/shop/invoice.py": """
            from .money import add_tax, as_text

            def line(cents):
                return as_text(add_tax(cents))
        """,
            "tests/test_shop.py": """
            import shop
            from shop.money import as_text

            def test_count():
                assert shop.Basket(1, 2).count() == 2

            def test_text():
                assert as_text(150) == "1.50"

            def test_total():
                assert shop.Basket(60, 40).total() == 120

            def test_line():
                assert shop.line(100) == "1.20"
        """,
        }
    )
    assert found == [("money.add_tax", 2)]


def test_methods_of_one_name_are_told_apart_by_their_class(roots):
    found = roots(
        {
            "shapes.py": """
            class Shape:
                def describe(self):
                    return f"area {self.area()}"

            class Square(Shape):
                def __init__(self, side):
                    self.side = side

                def area(self):
                    return self.side * 2

            class Rectangle(Shape):
                def __init__(self, width, height):
                    self.width, self.height = width, height

                def area(self):
                    return self.width * self.height
        """,
            "conftest.py": """
            import pytest
            from shapes import Square

            @pytest.fixture
            def tile():
                return Square(3)
        """,
            "test_shapes.py": """
            from shapes import Rectangle

            def test_rectangle():
                assert Rectangle(2, 3).describe() == "area 6"

            def test_side(tile):
                assert tile.side == 3

            def test_size(tile):
                assert tile.area() == 9

            def test_description(tile):
                assert tile.describe() == "area 9"
        """,
        }
    )
    assert found == [("shapes.Square.area", 2)]


def test_independent_wrong_values_stay_apart(roots):
    found = roots(
        {
            "text.py": """
            def clean(text):
                return text.strip()

            def slug(text):
                return clean(text).lower().replace(" ", "_")

            def initials(text):
                return "".join(word[-1] for word in clean(text).split())
        """,
            "test_text.py": """
            import pytest
            from text import clean, initials, slug

            def test_clean():
                assert clean(" a ") == "a"

            @pytest.mark.parametrize("word", "abcde")
            def test_slug(word):
                assert slug(f"A {word}") == f"a-{word}"

            @pytest.mark.parametrize("word", ["Bee", "Cat"])
            def test_initials(word):
                result = initials(f"Ant {word}")
                assert result == "A" + word[0]
        """,
        }
    )
    assert found == [("text.slug", 5), ("text.initials", 2)]


def test_a_producer_comes_before_its_larger_consumer(roots):
    found = roots(
        {
            "steps.py": """
            def parse(text):
                return [int(part) for part in text.split(",")]

            def total(numbers):
                return sum(numbers[1:])

            def run(text):
                numbers = parse(text)
                return total(numbers)
        """,
            "test_steps.py": """
            import pytest
            from steps import parse, run, total

            def test_numbers():
                assert parse("1,2") == [1, 2]

            def test_empty():
                assert run("") == 0

            @pytest.mark.parametrize("first", range(1, 9))
            def test_total(first):
                assert total([first, 1]) == first + 1
        """,
        }
    )
    assert found == [("steps.parse", 1), ("steps.total", 8)]


def test_functions_that_call_each_other_are_both_reported(roots):
    found = roots(
        {
            "walk.py": """
            def visit_list(items):
                if not items:
                    return items[0]
                return [visit_map(item) for item in items]

            def visit_map(fields):
                if "items" in fields:
                    return visit_list(fields["items"])
                return fields["nmae"]
        """,
            "test_walk.py": """
            import pytest
            from walk import visit_list, visit_map

            def test_no_items():
                assert visit_map({"items": []}) == []

            @pytest.mark.parametrize("name", "abc")
            def test_names(name):
                assert visit_list([{"name": name}]) == [name]
        """,
        }
    )
    assert found == [("walk.visit_map", 3), ("walk.visit_list", 1)]


def test_a_decorator_that_drops_results_is_the_cause(roots):
    found = roots(
        {
            "calc.py": """
            def logged(function):
                def wrapper(*args):
                    print(function.__name__)
                    function(*args)
                return wrapper

            @logged
            def double(n):
                return 2 * n

            @logged
            def square(n):
                return n * n

            @logged
            def negate(n):
                return -n
        """,
            "test_calc.py": """
            from calc import double, negate, square

            def test_double():
                assert double(2) == 4

            def test_square():
                assert square(3) == 9

            def test_negate():
                assert negate(3) == -3
        """,
        }
    )
    assert found == [("calc.logged.wrapper", 3)]


def test_one_failure_is_not_lost_beside_a_hundred(roots):
    found = roots(
        {
            "db.py": "def connect(url):\n    raise ConnectionError(url)\n",
            "dates.py": "def is_leap(year):\n    return year % 4 == 0\n",
            "test_all.py": """
            import pytest
            from dates import is_leap
            from db import connect

            @pytest.fixture
            def db():
                return connect("local")

            @pytest.mark.parametrize("n", range(100))
            def test_query(db, n):
                assert db

            def test_century():
                assert not is_leap(1900)
        """,
        }
    )
    assert found == [("db.connect", 100), ("dates.is_leap", 1)]


def test_many_separate_crashes_are_each_a_cause(roots):
    numbers = range(12)
    found = roots(
        {
            "jobs.py": "def start():\n    return 1\n"
            + "".join(f"def job{n}():\n    start()\n    return {{}}['key{n}']\n" for n in numbers),
            "test_jobs.py": "import jobs\ndef test_start():\n    assert jobs.start() == 1\n"
            + "".join(f"def test_{n}():\n    assert jobs.job{n}()\n" for n in numbers),
        }
    )
    assert sorted(found) == sorted((f"jobs.job{n}", 1) for n in numbers)


def test_an_attribute_that_was_never_set_is_the_constructors_fault(roots):
    found = roots(
        {
            "bank.py": """
            class Account:
                def __init__(self, owner, balance):
                    self.owner = owner

                def can_pay(self, amount):
                    return self.balance >= amount

            def describe(account):
                return f"{account.owner}: {account.balance}"
        """,
            "test_bank.py": """
            from bank import Account, describe

            def test_owner():
                assert Account("a", 5).owner == "a"

            def test_paying():
                assert Account("a", 5).can_pay(3)

            def test_description():
                assert describe(Account("a", 5)) == "a: 5"
        """,
        }
    )
    assert found == [("bank.Account.__init__", 2)]


def test_a_special_method_that_returns_nothing_is_suspected(roots):
    found = roots(
        {
            "tags.py": """
            class Tags:
                def __init__(self, *names):
                    self._names = set(names)

                def __contains__(self, name):
                    self._names.__contains__(name)

            def is_urgent(tags):
                return "urgent" in tags

            def is_done(tags):
                return "done" in tags
        """,
            "test_tags.py": """
            from tags import Tags, is_done, is_urgent

            def test_urgent():
                assert is_urgent(Tags("urgent"))

            def test_done():
                assert is_done(Tags("done"))
        """,
        }
    )
    assert found == [("tags.Tags.__contains__", 2)]
