import ast
import itertools
import subprocess
import sys

import pytest

from agentsensors._source.diff import changed_definitions, revert

OLD = '''import os

RATE = 1


class Batch:
    """A batch."""

    def total(self):
        return 1

    def gone(self):
        pass


def same():
    return (1, 2)
'''
NEW = '''import os
import re

RATE = 2


class Batch:
    """A batch."""

    # Adds up.
    def total(self):
        return 2


def added():
    pass


def same():
    return 1, 2  # no change
'''


def test_each_name_is_one_change_with_its_lines():
    found = changed_definitions(OLD, NEW)
    assert [(one.name, one.kind, one.line, len(one.old), len(one.new)) for one in found] == [
        ("", "import", 2, 0, 1),
        ("RATE", "variable", 4, 1, 1),
        ("Batch.total", "function", 11, 2, 2),
        ("Batch.gone", "function", 12, 2, 0),
        ("added", "function", 15, 0, 2),
    ]


def test_any_set_of_changes_can_be_put_back_alone():
    found = changed_definitions(OLD, NEW)
    for chosen in (some for count in range(6) for some in itertools.combinations(found, count)):
        text = revert(NEW, chosen)
        assert {one.name for one in changed_definitions(text, NEW)} == {one.name for one in chosen}
    assert ast.dump(ast.parse(revert(NEW, found))) == ast.dump(ast.parse(OLD))


@pytest.mark.parametrize(("old", "new"), [(None, OLD), (OLD, None), (OLD, "def broken(:")])
def test_a_missing_or_broken_file_is_one_change(old, new):
    (change,) = changed_definitions(old, new)
    assert change.kind == "file"
    assert revert(new or "", [change]) == (old or "")


@pytest.mark.parametrize(
    ("new", "is_cosmetic"),
    [('def f(a: int) -> int:\n    "Same."\n    return a', True), ("def f(a=1):\n    return a", False)],
)
def test_docstrings_and_annotations_are_cosmetic(new, is_cosmetic):
    (change,) = changed_definitions("def f(a):\n    return a", new)
    assert change.is_cosmetic is is_cosmetic


def test_it_needs_only_the_standard_library():
    script = "import sys, agentsensors._source.diff; sys.exit('attrs' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
