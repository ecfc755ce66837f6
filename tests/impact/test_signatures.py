"""A call is said to fail exactly when Python refuses it."""

import ast
import random

from agentsensors._impact.breaks import signature_of
from agentsensors._source.outline import outline_of

PARAMETERS = ["a", "b", "b=0", "/", "c", "c=0", "*", "*more", "d", "d=0", "**options"]


def test_a_mismatch_agrees_with_python():
    chance, checked = random.Random(0), 0
    for _ in range(3000):
        source = f"def f({', '.join(one for one in PARAMETERS if chance.random() < 0.4)}): pass"
        arguments = ["1"] * chance.randrange(4) + [f"{name}=1" for name in "abcde" if chance.random() < 0.3]
        call, names = f"f({', '.join(arguments)})", {}
        try:
            exec(source, names)
        except SyntaxError:
            continue
        try:
            eval(call, names)
            fails = False
        except TypeError:
            fails = True
        (function,) = outline_of("a.py", source).definitions
        assert bool(signature_of(function).mismatch_of(ast.parse(call).body[0].value, 0)) == fails, (
            source,
            call,
        )
        checked += 1
    assert checked > 500
