import ast
import random
from pathlib import Path

import pytest

from agentsensors._plugin.checkout import ChangedFile
from agentsensors._plugin.edits import EditedFile


def edited(old, new):
    return EditedFile(ChangedFile(Path("m.py"), old, new))


def test_layout_and_comments_are_no_edits():
    assert edited("x = f(1,2)\n", "# why\nx = f(\n    1, 2\n)\n").edits == []


def test_each_name_is_one_edit_at_its_line():
    old = "import a\nclass C(A):\n    @property\n    def p(s): 1\n    @p.setter\n    def p(s): 1\n"
    old += "def gone(): 1\n"
    new = "import b\nclass C(B):\n    @property\n    def p(s): 2\n    @p.setter\n    def p(s): 2\n"
    assert [(edit.name, edit.lines) for edit in edited(old, new).edits] == [
        ("", range(1, 2)),
        ("C", range(2, 3)),
        ("C.p", range(3, 7)),
        ("gone", range(6, 6)),
    ]


def module(chance):
    """Random source, and the value that it gives each name."""
    lines, values = [], {}
    for name in ["a", "B", "c", "D", "e"]:
        if name.isupper():
            lines += [f"class {name}:", "    kept = 0"]
        for own in [f"{name}.{member}" for member in "xyz"] if name.isupper() else [name]:
            if chance.random() < 0.7:
                values[own] = value = chance.randrange(2)
                form = chance.choice(
                    ["# note\ndef {}():\n    return {}\n", "{} = lambda: {}", "{} = lambda: {}; 0"]
                )
                text = form.format(own[-1], value)
                lines += [f"{'    ' * name.isupper()}{line}" for line in text.split("\n")]
    return "\n".join(lines), values


@pytest.mark.parametrize("seed", range(5))
def test_any_choice_of_edits_gives_each_name_the_side_that_was_chosen(seed):
    chance = random.Random(seed)
    for _ in range(60):
        (old, before), (new, after) = module(chance), module(chance)
        file = edited(old, new)
        assert file.without(file.edits) == old
        assert ast.dump(ast.parse(file.without([]))) == ast.dump(ast.parse(new))
        chosen = [edit for edit in file.edits if chance.random() < 0.5]
        names = {edit.name for edit in chosen}
        expected = {name: (before if name in names else after).get(name) for name in before | after}
        scope = {}
        exec(file.without(chosen), scope)
        for name, value in expected.items():
            found = vars(scope[name[0]]).get(name[-1]) if "." in name else scope.get(name)
            assert (found and found()) == value
