"""`strict=False`, as in `standard_pipeline`: a plan and its edits take one reply."""

import asyncio
import re

import attrs
import pytest

from agentsensors import Pipeline, PlanLockGate, ToolCall, estimate_tokens, standard_pipeline
from agentsensors.testing import RecordingTool
from tests.gate.conftest import hidden


@pytest.fixture
def agent(start):
    return start(strict=False, explore="audit")


def plan(changes):
    return ToolCall("submit_impact_plan", {"module_plan": changes})


def write(path):
    return ToolCall("write_file", {"path": path})


def errors(results):
    return [result.is_error for result in results]


def test_a_plan_unlocks_only_the_calls_after_it(agent):
    agent.read("pay/fees.py")
    reply = [
        write("pay/fees.py"),
        plan({"pay/fees.py": "fee rounds up"}),
        write("pay/fees.py"),
        write("shop.py"),
    ]
    assert errors(agent.dispatch.batch(reply)) == [True, False, False, True]


def test_the_standard_pipeline_has_this_gate_and_says_so(root):
    dispatch = standard_pipeline(root).wrap(RecordingTool("ok"))
    assert "ONE reply" in {spec.name: spec.description for spec in dispatch.tools}["submit_impact_plan"]
    assert errors(dispatch.batch([plan({"new.py": "create"}), write("new.py")])) == [False, False]


@pytest.mark.parametrize("is_approved", [True, False])
def test_concurrent_calls_wait_for_a_slow_approval(start, is_approved):
    async def approve(changes):
        await asyncio.sleep(0.02)
        return is_approved

    agent = start(strict=False, approve=approve)
    reply = [plan({"new.py": "create"}), ToolCall("bash", {"command": "python make.py"}), write("new.py")]
    assert errors(asyncio.run(agent.dispatch.abatch(reply))) == [not is_approved] * 3


def test_an_edit_that_races_its_plan_is_refused(start):
    raced = []
    agent = start(strict=False, approve=lambda changes: raced.append(agent.dispatch(write("new.py"))) or True)
    assert not agent.submit({"new.py": "create"}).is_error
    assert errors(raced) == [True]


def test_a_script_does_not_carry_out_a_plan_that_was_declined(start):
    agent = start(strict=False, explore="audit", approve=lambda changes: False)
    script = ToolCall("bash", {"command": "python make.py"})
    assert errors(agent.dispatch.batch([plan({"new.py": "create"}), script])) == [True, True]
    assert errors(agent.dispatch.batch([script])) == [False]


def test_a_rejection_brings_the_unseen_code_so_that_it_costs_one_reply(agent):
    reply = [plan({"alone.py": "lonely returns False"}), write("alone.py")]
    rejection, refusal = agent.dispatch.batch(reply)
    assert "alone.py:4: def lonely():\nalone.py:5:     return ALONE" in rejection.text
    assert refusal.is_error
    assert errors(agent.dispatch.batch(reply)) == [False, False]


def test_a_rejection_shows_a_user_by_the_name_that_another_entry_gives(agent, root):
    (root / "user.py").write_text("from alone import lonely\n\nprint(lonely())\n")
    agent.read("alone.py")
    changes = {"alone.py": "rename lonely", "user.py": "follow suit"}
    assert "user.py:3: print(lonely())" in agent.submit(changes).text
    assert not agent.submit(changes).is_error


def test_a_passage_counts_under_the_heading_of_a_search_that_was_cut(start):
    def cut(call, context):
        result = yield call
        return attrs.evolve(result, text="./alone.py (1)\n4:def lonely():\n5-    return ALONE\n")

    agent = start(strict=False, inner=[cut])
    agent.really("grep -rnA1 'def lonely' .")
    assert not agent.submit({"alone.py": "edit"}).is_error


def test_a_quoted_line_does_not_excuse_overwriting_a_newer_file(agent, root):
    agent.read("pay/fees.py", "shop.py")
    (root / "shop.py").write_text((root / "shop.py").read_text() + "SAVED = True\n")
    assert "shop.py:3" in agent.submit({"pay/fees.py": "fee takes a rate", "shop.py": "pass it"}).text
    assert "changed after you last read it" in agent.dispatch(write("shop.py")).text


def test_a_later_plan_adds_to_the_earlier(start):
    asked = []
    agent = start(
        strict=False, approve=lambda changes: asked.append(changes) or True, required_modules="alone"
    )
    assert "alone.py is required" in agent.submit({"a.py": "create"}).text
    assert "alone.py has not been read" in agent.submit({"a.py": "create", "alone.py": "no change"}).text
    agent.read("alone.py")
    agent.submit({"a.py": "create", "alone.py": "no change"})
    assert "only that file" in agent.dispatch(write("b.py")).text
    assert (
        errors(agent.dispatch.batch([plan({"b.py": "create"}), write("b.py"), write("a.py")])) == [False] * 3
    )
    assert asked[-1] == {"a.py": "create", "alone.py": "no change", "b.py": "create"}
    agent.submit({"a.py": "no change"})
    assert not agent.reaches("write_file", path="a.py")


def test_the_answer_shows_the_uses_and_those_files_count_as_read(agent, root):
    (root / "examples").mkdir()
    (root / "examples/demo.py").write_text("from pay import fee\n\nfee(1)\n")
    agent.read("pay/fees.py")
    text = agent.submit({"pay/fees.py": "fee takes a rate"}).text
    assert "\nshop.py:3: TOTAL = fee(500)" in text
    assert "examples/" not in text and "tests/" not in text
    assert agent.submit({"shop.py": "pass the rate"}).text == "Plan accepted."


def test_the_answer_stays_short_and_starts_with_the_most_coupled(agent, root):
    for uses in range(1, 30):
        line = f"lonely()  # {'and so on ' * 40}\n"
        (root / f"user{uses}.py").write_text("from alone import lonely\n" + line * uses)
    agent.read("alone.py")
    text = agent.submit({"alone.py": "lonely is renamed"}).text
    assert text.splitlines()[2].startswith("user29.py:2: lonely()")
    assert "and at least" in text
    assert estimate_tokens(text) <= 400


def test_a_line_of_use_is_redacted_before_it_is_clipped(start, root):
    def hide(call, context):
        result = yield call
        return attrs.evolve(result, text=re.sub(r"sk-\w{99}", "[key]", result.text))

    hide.redacts = True
    (root / "user.py").write_text(f"from alone import lonely\nlonely('sk-{'k' * 99}')\n")
    agent = start(strict=False, inner=[hide])
    agent.read("alone.py")
    assert "lonely('[key]')" in agent.submit({"alone.py": "lonely takes a key"}).text


@pytest.mark.parametrize(
    "line",
    [
        "grep -A1 'def lonely' alone.py",
        "grep -n -B3 -A8 'def lonely' alone.py",
        "grep -rnC2 'return ALONE' .",
        "grep -r --after-context=1 'def lonely' .",
        "cd pay && grep -nA1 'def lonely' ../alone.py",
        "git diff",
    ],
)
def test_a_passage_counts_as_read(agent, repository, line):
    with (repository / "alone.py").open("a") as file:
        file.write("# The end.\n")
    agent.really(line)
    assert not agent.submit({"alone.py": "edit"}).is_error
    assert agent.submit({"shop.py": "edit"}).is_error


@pytest.mark.parametrize(
    "line", ["grep -n -i 'lonely\\|alone' alone.py", "grep -rl -A3 lonely .", "grep -A3 missing alone.py"]
)
def test_hits_alone_do_not(agent, line):
    agent.really(line)
    assert agent.submit({"alone.py": "edit"}).is_error


def test_a_function_in_a_traceback_counts(root):
    log = "    def lonely():\n>       return ALONE\n\nalone.py:5: NameError\nshop.py:3: in x\n"
    dispatch = Pipeline(PlanLockGate(root, strict=False)).wrap(RecordingTool(log))
    dispatch(ToolCall("bash", {"command": "pytest"}))
    assert errors(map(dispatch, [plan({"alone.py": "edit"}), plan({"shop.py": "edit"})])) == [False, True]


@pytest.mark.parametrize("is_delivered", [True, False])
def test_source_that_a_middleware_adds_counts_if_it_reaches_the_model(start, is_delivered):
    def report(call, context):
        result = yield call
        context.scratch["shown_source"] = {"alone.py": ["def lonely():", "    return ALONE"]}
        return attrs.evolve(result, text="4 | def lonely():") if is_delivered else result

    agent = start(strict=False, inner=[report])
    agent.call("run_tests")
    assert agent.submit({"alone.py": "edit"}).is_error != is_delivered


def test_a_script_in_the_plans_reply_is_held_to_it(agent):
    agent.read("alone.py")
    script = ToolCall("execute", {"command": hidden("echo >> alone.py; echo >> shop.py")})
    assert "Changed: shop.py." in agent.dispatch.batch([plan({"alone.py": "edit"}), script])[1].text
