import inspect
import subprocess
import sys

import pytest

from agentsensors import Pipeline, TokenBudget, ToolCall, standard_pipeline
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
    usual = standard_pipeline(tmp_path).find(TokenBudget)
    changed = standard_pipeline(tmp_path, budget={"per_kind": {"search": 900}}).find(TokenBudget)
    assert changed.compact and changed.per_kind == {**usual.per_kind, "search": 900}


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


def keep_the_start(call, context):
    result = yield call
    return context.shorten(result, lambda handle, fits: f"{result.text[:400]}\n(more in {handle})")


keep_the_start.cuts = True


@pytest.mark.parametrize(
    "make", [lambda root: standard_pipeline(root, gate=False), lambda _: Pipeline(keep_the_start)]
)
def test_a_shortened_read_cannot_be_written_back_even_after_a_restart(tmp_path, make):
    source = "".join(f"RATE_{number} = {number * 7919}\n" for number in range(4000))
    (path := tmp_path / "rates.py").write_text(source)

    def read_file(path: str) -> str:
        return (tmp_path / path).read_text()

    def write_file(path: str, content: str) -> int:
        return (tmp_path / path).write_text(content)

    before = make(tmp_path).bind([read_file, write_file])
    shown = before(ToolCall("read_file", {"path": "rates.py"})).text
    after = make(tmp_path).bind([read_file, write_file], state=before.state())
    refusal = after(ToolCall("write_file", {"path": "rates.py", "content": f"{shown}\nEXTRA = 1\n"}))
    assert refusal.is_error and 'with read_output("' in refusal.text and path.read_text() == source
    assert not after(ToolCall("write_file", {"path": "rates.py", "content": f"{source}EXTRA = 1\n"})).is_error


@pytest.mark.parametrize("line", ["grep -rn -B2 -A2 rate .", "rg -nC3 rate", "awk '/^class /,/^$/' rates.py"])
def test_passages_that_a_command_picked_come_whole(tmp_path, line):
    passages = "".join(f"rates.py:{number}:RATE_{number} = {number * 7919}\n" for number in range(400))
    dispatch = standard_pipeline(tmp_path, gate=False).wrap(lambda call: passages)
    assert dispatch(ToolCall("bash", {"command": line})).text == passages
    assert dispatch(ToolCall("bash", {"command": "grep -rn rate ."})).text != passages
