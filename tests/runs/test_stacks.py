"""Places and compared values, in forms that the recorded logs lack. The logs here are constructed."""

import pytest

from agentsensors import Failure, parse_run
from agentsensors._runs.notes import failure_lines

JUNIT = """<testsuite tests="2" errors="1"><testcase classname="com.shop.cart.CartTest" name="adds">
<error message="no price">java.lang.IllegalStateException: no price
\tat java.base/java.util.Optional.orElseThrow(Optional.java:403)
\tat com.fasterxml.jackson.Mapper.read(Mapper.java:90)
\tat app//com.shop.cart.Cart.add(Cart.java:17)
\tat com.shop.cart.CartTest.adds(CartTest.java:8)
\tat org.junit.runners.Runner.run(Runner.java:1)
Caused by: java.io.IOException: closed
\tat com.shop.Prices.load(Prices.java:5)
</error></testcase>
<testcase classname="com.shop.cart.CartTest" name="sums"><flakyFailure message="once"/></testcase></testsuite>
"""
RACE = """==================
WARNING: DATA RACE
Write at 0x00c000012345 by goroutine 8:
  shop.(*Cart).Add()
      /srv/shop/cart.go:12 +0x44

Previous read at 0x00c000012345 by goroutine 7:
  shop.TestAdd()
      /srv/shop/cart_test.go:9 +0x30
==================
--- FAIL: TestAdd (0.00s)
    testing.go:1465: race detected during execution of test
FAIL
FAIL\tshop\t0.012s
FAIL
"""


def test_a_java_failure_is_placed_in_the_tests_own_packages():
    run = parse_run(JUNIT)
    (failure,) = run.failures
    assert (run.passed, run.errors, failure.file, failure.line) == (1, 1, "Cart.java", 17)
    assert failure.causes == ("java.io.IOException: closed (Prices.java:5)",)
    assert run.notes == ("Passed only when run again: com.shop.cart.CartTest::sums",)


def test_a_data_race_is_placed_at_the_later_access():
    (failure,) = parse_run(RACE).failures
    assert (failure.test, failure.file, failure.line) == ("TestAdd", "/srv/shop/cart.go", 12)
    assert "Previous read at /srv/shop/cart_test.go:9 in shop.TestAdd" in failure.message


@pytest.mark.parametrize(
    ("assertion", "wording"),
    [
        ("assert total(a, [1, 2]) == 2", "expected 2, got 1"),
        ("assert 1 == total(a, b)", "expected 1, got 2"),
        ("self.assertEqual(expected[f(a, b)], result)", "expected 1, got 2"),
        ("self.assertEqual(parse(expected, 1), 2)", "expected 2, got 1"),
        ("expect(1).toBe(total(cart))", "expected 1, got 2"),
    ],
)
def test_the_source_tells_which_value_is_the_expected_one(assertion, wording):
    failure = Failure("test", message="AssertionError: 1 != 2", assertion=assertion)
    assert failure.expected_vs_actual == wording


def test_long_values_are_shown_where_they_differ():
    message = f'Expected: "{"a" * 900}left{"z" * 900}"\nReceived: "{"a" * 900}right{"z" * 900}"'
    shown = "\n".join(failure_lines(Failure("test", message=message)))
    assert "aleftz" in shown and "arightz" in shown and len(shown) < 240
