import inspect
import subprocess
import sys

import pytest

from agentsensors import TokenBudget, standard_pipeline
from agentsensors._standard import PARTS


def names(pipeline):
    return [type(one).__name__ for one in pipeline.middleware]


def test_every_part_has_a_keyword():
    assert list(inspect.signature(standard_pipeline).parameters) == ["root", *PARTS]


def test_parts_are_switched_by_keyword(tmp_path):
    usual = set(names(standard_pipeline(tmp_path)))
    changed = set(names(standard_pipeline(tmp_path, verify=True, repeats=True, loops=False)))
    assert changed - usual == {"VerifyGate", "RepeatFilter"}
    assert usual - changed == {"LoopBreaker"}


def test_an_instance_takes_the_place_of_its_part(tmp_path):
    budget = TokenBudget(per_result=900)
    place = names(standard_pipeline(tmp_path)).index("TokenBudget")
    assert standard_pipeline(tmp_path, budget=budget).middleware[place] is budget


def test_a_mapping_changes_only_the_options_that_it_names(tmp_path):
    place = names(standard_pipeline(tmp_path)).index("TokenBudget")
    usual = standard_pipeline(tmp_path).middleware[place]
    changed = standard_pipeline(tmp_path, budget={"per_result": 900}).middleware[place]
    assert (changed.per_result, changed.per_kind) == (900, usual.per_kind)


@pytest.mark.parametrize(
    ("choice", "message"),
    [(6000, "budget= takes True"), ({"limit": 1}, "limit"), (TokenBudget, "takes instances")],
)
def test_a_wrong_choice_is_named(tmp_path, choice, message):
    with pytest.raises(TypeError, match=message):
        standard_pipeline(tmp_path, budget=choice)


def test_a_part_that_is_off_is_not_imported():
    off = dict.fromkeys(PARTS, False)
    code = f"import sys, agentsensors; agentsensors.standard_pipeline('.', **{off}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {f"agentsensors.{part.module}" for part in PARTS.values()} & set(loaded)
