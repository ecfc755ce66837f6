"""Finds the expected and the actual value in an assertion's message."""

import re

from agentsensors._runs.excerpts import clip_pair

_VALUE_LENGTH = 80
_SEARCHED = 200_000
_LITERAL = r"""(?:-?\d|['"\[{]|True\b|False\b|None\b)"""
_EXPECTED_COMES_FIRST = re.compile(
    rf"(?:assert |(?:self\.)?assert\w+\(){_LITERAL}(?!.*(?:(?:==|,) {_LITERAL}|approx\())"
)

# The most exact first: the one item that differs says more than the two collections.
_FORMS = [
    re.compile(form, re.MULTILINE)
    for form in (
        r"^ *+Differing items:\n *+(?P<actual>\{.*?\}) != (?P<expected>\{.*+)",
        r"^ *+At index \d+ diff: (?P<actual>.+?) != (?P<expected>.++)",
        r"^ *+Obtained: (?P<actual>.++)\n *+Expected: (?P<expected>.++)",
        r"^(?:AssertionError: )?assert (?!not )(?P<actual>.+?) (?:==|is(?! not)) (?P<expected>.++)",
        r"^ *+(?:[Ee]xpected|want)(?: \w+)? *+:\s++(?P<expected>.++)\n\s*+"
        r"(?:Received|Got|got|[Aa]ctual)(?: \w+)? *+:\s++(?P<actual>.++)",
        r"^ *+got: ++(?P<actual>.++)\n *+want: ++(?P<expected>.++)",
        r"left == right.*+\n *+left: (?P<actual>.++)\n *+right: (?P<expected>.++)",
        r"\AAssertionError: expected (?P<actual>.{1,999}?) to (?:be|(?:deeply |strictly )?equal) "
        r"(?P<expected>(?![a-z]+ |truthy|falsy|defined).+?)(?: // .*)?$",
        r"^- Expected.*+\n\+ Received.*+\n(?:[^-+\n].*+\n|\n){0,50}- ++(?P<expected>.*[^,\n]),?\n"
        r"\+ ++(?P<actual>.*[^,\n])",
        r"strictly equal:\n\s*+(?P<actual>.+?) !== (?P<expected>.++)",
        r"\AAssertionError: (?:\w+ differ: )?(?P<actual>.+?) != (?P<expected>.+?)(?: : .*| within .*)?$",
        r"(?: = |\bgot:? )(?P<actual>.{1,200}?)[,;]? (?:want|expected):? (?P<expected>.++)",
    )
]


def expected_vs_actual(message: str, assertion: str) -> str:
    """Such as `expected 1500, got 0`, or `""` if the message compares no two values."""
    for form in _FORMS:
        if found := form.search(message, 0, 2000 if form is _FORMS[-1] else _SEARCHED):
            expected, actual = found["expected"], found["actual"]
            if expected == actual or (actual.count("(") != actual.count(")") and " and " in found[0]):
                return ""  # abbreviated until they look alike, or part of a longer condition
            if _EXPECTED_COMES_FIRST.match(assertion):
                expected, actual = actual, expected
            expected, actual = clip_pair(expected, actual, _VALUE_LENGTH)
            return f"expected {expected}, got {actual}"
    return ""
