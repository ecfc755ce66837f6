"""Finds the expected and the actual value in an assertion's message."""

import re
from posixpath import commonprefix

from agentsensors._text.wording import clip

_VALUE_LENGTH = 80
_SEARCHED = 200_000

# In these forms the runner has only the order of the operands to go by, which the test's author may have
# turned round. The most exact come first: the one item that differs says more than the two collections.
_BY_ORDER = (
    # pytest
    r"^ *+Differing items:\n *+(?P<actual>\{.*?\}) != (?P<expected>\{.*+)",
    r"^ *+At index \d+ diff: (?P<actual>.+?) != (?P<expected>.++)",
    r"^(?:AssertionError: )?assert (?!not )(?P<actual>.+?) (?:==|is(?! not)) (?P<expected>.++)",
    # jest, testify and doctest, with a label on each of two lines
    r"^ *+(?:[Ee]xpected|want)(?: \w+)? *+:\s++(?P<expected>.++)\n\s*+"
    r"(?:Received|Got|got|[Aa]ctual)(?: \w+)? *+:\s++(?P<actual>.++)",
    # chai and vitest, unless words follow where a value would, as in "to be above 3"
    r"\AAssertionError: expected (?P<actual>.{1,999}?) to (?:be|(?:deeply |strictly )?equal) "
    r"(?P<expected>(?![a-z]+ |truthy|falsy|defined).+?)(?: // .*)?$",
    # the first changed line of jest's and vitest's diff
    r"^- Expected.*+\n\+ Received.*+\n(?:[^-+\n].*+\n|\n){0,50}- ++(?P<expected>.*[^,\n]),?\n"
    r"\+ ++(?P<actual>.*[^,\n])",
    # node:assert's diff and its short form, then unittest, whose own message follows " : "
    r"\+ actual - expected.*+\n(?:[^-+\n].*+\n|\n){0,50}"
    r"\+ ++(?P<actual>.*[^,\n]),?\n- ++(?P<expected>.*[^,\n])",
    r"strictly equal:\n\s*+(?P<actual>.+?) !== (?P<expected>.++)",
    r"\AAssertionError: (?:\w+ differ: )?(?P<actual>.+?) != (?P<expected>.+?)(?: : .*| within .*)?$",
)
_APPROX = r"^ *+Obtained: (?P<actual>.++)\n *+Expected: (?P<expected>.++)"
_VALUE = r'"[^"\n]*+"|.{1,200}?'  # bounded, since a long line may hold many words that start a form
_BY_LABEL = (
    r"expected: ?<(?P<expected>.{0,9999}?)> but was: ?<(?P<actual>.*)>",  # JUnit
    r"^ *+expected: (?P<expected>.++)\n *+but was: (?P<actual>.++)",  # AssertJ
    # Go's conventions
    r"^ *+got:\s++(?P<actual>.++)\n *+want:\s++(?P<expected>.++)",
    rf"\b(?:want|[Ee]xpected):? (?P<expected>{_VALUE})[,;]? (?:but )?got:? (?P<actual>.++)",
    rf"(?: = |\bgot:? )(?P<actual>{_VALUE})[,;]? (?:want|expected):? (?P<expected>.++)",
)
# Rust has no convention for the order, and its log does not show the source.
_SIDES = r"left == right.*+\n *+left: (?P<expected>.++)\n *+right: (?P<actual>.++)"

# The two sides of `assert a == b`, `assertEqual(a, b)` or `expect(a).toBe(b)`. The first may nest brackets.
_BRACKETED = r"[(\[{](?>[^()\[\]{}]++|[(\[{](?>[^()\[\]{}]++|[(\[{][^)\]}]*+.)*.)*."
_OPERANDS = (
    rf"(?:^assert |\b(?:assert[\w.]*+|expect)\()((?:[^()\[\]{{}}]|{_BRACKETED})+?)"
    r"(?:, ?| == | is |\)[.\w]++\(|(?=…$))(.+)"
)
_LITERAL = r"""(?:-?\d|[bru]?['"`]|[\[{(]|(?i:true|false|none|null)\b)(?!.*(?:\w\(| for ))"""
_NAMED_EXPECTED = r"(?i)(?<![a-z])(?:expect|want|golden|desired|correct|exp(?![a-z(]))"
_NAMED_ACTUAL = r"(?i)(?<![a-z])(?:actual|got|result|received|observed)"


def expected_vs_actual(message: str, assertion: str) -> str:
    """Such as `expected 1500, got 0`, or `""` if the message compares no two values."""
    if not (found := _comparison(message)):
        return ""
    expected, actual = _clipped(found, _VALUE_LENGTH).values()
    if found.re.pattern == _SIDES:
        return f"left {expected}, right {actual}"
    sides = found.re.pattern in _BY_ORDER and re.search(_OPERANDS, assertion[:2000])
    if sides and _looks_expected(sides[1]) > _looks_expected(sides[2]):
        expected, actual = actual, expected
    return f"expected {expected}, got {actual}"


def around_difference(message: str, length: int) -> str:
    """`message` with the two values that it compares clipped to `length` characters each."""
    if found := _comparison(message):
        for whole, short in _clipped(found, length).items():
            message = message.replace(whole, short)
    return message


def _comparison(message: str) -> re.Match[str] | None:
    for form in (_SIDES, _APPROX, *_BY_ORDER, *_BY_LABEL):
        if found := re.search(
            form, message[: _SEARCHED // 10 if form in _BY_LABEL else _SEARCHED], re.MULTILINE
        ):
            actual = found["actual"]
            # The values may be abbreviated until they look alike, or be part of a longer condition.
            is_part = actual.count("(") != actual.count(")") and " and " in found[0]
            return None if is_part or actual == found["expected"] else found
    return None


def _clipped(found: re.Match[str], length: int) -> dict[str, str]:
    """The expected and the actual value, each with the stretch of it where they start to differ."""
    values = found.group("expected", "actual")
    start = len(commonprefix(values)) - length // 3
    if start > 0 and max(map(len, values)) > length:
        return {value: f"…{clip(value[start:], length)}" for value in values}
    return {value: clip(value, length) for value in values}


def _looks_expected(operand: str) -> int:
    """A value written out is surer than a name, which may be only an argument: `parse(expected) == 3`."""
    if re.match(_LITERAL, operand):
        return 2
    return len(re.findall(_NAMED_EXPECTED, operand)[:1]) - len(re.findall(_NAMED_ACTUAL, operand)[:1])
