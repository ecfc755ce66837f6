import asyncio
import json
import re

import pytest

from agentsensors import ToolCall

LIST, MAPPING = [{"path": "alone.py", "change": "edit"}], {"alone.py": "edit"}


@pytest.mark.parametrize("plan", [LIST, MAPPING, LIST[0], json.dumps(LIST), json.dumps(MAPPING)])
def test_every_form_of_a_plan_is_taken(agent, plan):
    agent.read("alone.py")
    assert not agent.submit(plan).is_error
    assert agent.gate.plan(agent.dispatch) == MAPPING


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (None, "must be a list"),
        ("edit alone.py", "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        (["alone.py"], "not such an entry"),
        ({"new.py": 3}, "not such an entry"),
        ([], "lists no file"),
        ({"new.py": " "}, "no description"),
        ([{"path": "new.py"}], "no description"),
        ({"pay/": "edit"}, "list each file"),
        ({".": "edit"}, "list each file"),
        ({"*.py": "edit"}, "list each file"),
        ({"../x.py": "create"}, "outside the project"),
        ({".git/config": "edit"}, "belongs to git"),
        ({"pay/../.GIT/hooks/x": "create"}, "belongs to git"),
        ({"a\0b": "create"}, "not a valid path"),
        ({"x" * 300: "create"}, "not a valid path"),
        ({f"{number}.py": "create" for number in range(1001)}, "at most 1000"),
    ],
)
def test_a_bad_plan_is_rejected_with_its_cause(agent, plan, message):
    result = agent.submit(plan)
    assert result.is_error
    assert message in result.text
    assert agent.gate.plan(agent.dispatch) is None


def test_a_link_out_of_the_project_cannot_be_planned(agent, root):
    (root / "out").symlink_to(root.parent)
    assert "outside the project" in agent.submit({"out/x.py": "create"}).text


def test_spellings_of_a_path_are_one_file(start, root):
    (root / "link.py").symlink_to("alone.py")
    spellings = ["./alone.py", str(root / "alone.py"), "pay/../alone.py", "link.py"]
    for read, planned, written in zip(
        spellings, [*spellings[1:3], "alone", "alone.py"], spellings[::-1], strict=True
    ):
        agent = start(required_modules=[read])
        agent.read(read)
        assert not agent.submit({planned: "edit"}).is_error
        assert agent.gate.plan(agent.dispatch) == MAPPING
        assert agent.reaches("write_file", path=written)


def test_a_dotted_name_must_mean_one_file(agent, root):
    for package in ("one", "two"):
        (root / package).mkdir()
        (root / package / "__init__.py").touch()
        (root / package / "util.py").touch()
    assert "one/util.py or two/util.py" in agent.submit({"util": "edit"}).text
    assert "one/util.py has not been read" in agent.submit({"one.util": "edit"}).text


def test_a_rejection_lists_all_that_is_missing(start):
    agent = start(required_modules=["alone"])
    assert agent.submit({"pay/fees.py": "round up", "new.py": ""}).text.splitlines()[1:-1] == [
        "- alone.py is required, but is not in the plan.",
        "- pay/fees.py has not been read.",
        "- alone.py has not been read.",
        "- pay/__init__.py imports pay/fees.py, but is not in the plan:",
        "pay/__init__.py:1: from pay.fees import fee",
        "- shop.py imports pay/fees.py, but is not in the plan:",
        "shop.py:3: TOTAL = fee(500)",
        '- new.py has no description: say what will change, or "no change".',
    ]


def test_the_lines_in_a_rejection_count_as_reading_their_files(agent):
    agent.read("pay/fees.py")
    plan = {"pay/fees.py": "fee rounds up"}
    assert agent.submit(plan, turn=1).is_error
    plan |= {"pay/__init__.py": "no change", "shop.py": "pass cents"}
    assert "only in this turn" in agent.submit(plan, turn=1).text
    assert not agent.submit(plan, turn=2).is_error


def test_only_the_real_users_of_a_method_are_asked_for(agent, root):
    (root / "docs").mkdir()
    (root / "jobs.py").write_text("class Job:\n    def tags(self): ...\n    def pause(self): ...\n")
    for name, method in [("page.py", "tags"), ("admin.py", "pause"), ("docs/intro.py", "tags")]:
        (root / name).write_text(f"from jobs import Job\n\nJob().{method}()\n")
    text = agent.submit({"jobs.py": "rename tags to labels"}).text
    assert re.findall(r"- (\S+) imports", text) == ["page.py"]


@pytest.mark.parametrize(
    "wording",
    [
        "no change",
        "No changes needed.",
        "unchanged: it only calls fee",
        "None",
        "No change to this file",
        "leave as is",
    ],
)
def test_an_importer_that_will_not_change_is_read_but_brings_no_others(agent, wording):
    plan = {"pay/fees.py": "round up", "pay/__init__.py": wording, "shop.py": wording}
    agent.read("pay/fees.py", "pay/__init__.py")
    assert "shop.py has not been read" in agent.submit(plan).text
    agent.read("shop.py")
    assert not agent.submit(plan).is_error
    assert '"no change"' in agent.call("write_file", path="shop.py").text


@pytest.mark.parametrize(
    "wording",
    [
        "No change to the API, only to rounding",
        "no change, but round up",
        "None check",
        "None-safe lookup",
        "`None` becomes 0",
        "None -> 0",
        "Unchanged-rows filter",
        "No change; just rename a local",
        "round up, with no change",
    ],
)
def test_a_change_that_starts_like_none_is_a_change(agent, wording):
    assert "shop.py imports" in agent.submit({"pay/fees.py": wording}).text


@pytest.mark.parametrize("required", ["pay.refunds", "pay/refunds.py", "refunds"])
def test_a_required_module_may_not_exist_yet(start, required):
    agent = start(required_modules=[required])
    assert f"{required} is required (as a new file)" in agent.submit({"new.py": "create"}).text
    assert agent.unlock("pay/refunds.py").reaches("write_file", path="pay/refunds.py")


def test_an_importer_in_a_scratch_folder_is_not_asked_for(start, root):
    (root / "tmp").mkdir()
    (root / "tmp/try.py").write_text("import alone\n")
    assert start(scratch="tmp").unlock("alone.py").reaches("write_file", path="alone.py")


def test_a_file_listed_twice_counts_as_changed(agent):
    assert "shop.py imports" in agent.submit({"pay/fees.py": "round up", "./pay/fees.py": "no change"}).text


def test_a_widely_used_module_asks_for_the_most_coupled(start, root):
    for uses in range(1, 9):
        (root / f"user{uses}.py").write_text("from alone import lonely\n" + "lonely()\n" * uses)
    agent = start(max_importers=2)
    agent.read("alone.py", "user7.py", "user8.py")
    text = agent.submit(MAPPING).text
    assert "widely used" in text
    assert [uses for uses in range(1, 9) if f"user{uses}.py" in text] == [7, 8]
    assert not agent.submit({**MAPPING, "user7.py": "no change", "user8.py": "no change"}).is_error
    assert not start(max_importers=0).unlock("alone.py").submit(MAPPING).is_error


def test_a_person_is_asked_only_about_a_sound_plan(start):
    asked, answers = [], iter([False, "Leave the API alone.", "yes", True])
    agent = start(approve=lambda plan: asked.append(plan) or next(answers))
    assert agent.submit(MAPPING).is_error
    assert asked == []
    agent.read("alone.py")
    assert "declined" in agent.submit(MAPPING).text
    assert "Leave the API alone." in agent.submit(MAPPING).text
    assert agent.submit(MAPPING).is_error
    assert not agent.submit(MAPPING).is_error
    assert asked == [MAPPING] * 4


def test_approval_may_be_async(start):
    async def approve(plan):
        return "new.py" in plan

    agent = start(approve=approve)
    assert agent.submit({"other.py": "create"}).is_error
    call = ToolCall("submit_impact_plan", {"module_plan": {"new.py": "create"}})
    assert not asyncio.run(agent.dispatch.acall(call)).is_error


def test_a_failing_approval_leaves_the_gate_locked(start):
    agent = start(approve=lambda plan: 1 / 0)
    assert agent.submit({"new.py": "create"}).is_error
    assert not agent.reaches("write_file", path="new.py")
