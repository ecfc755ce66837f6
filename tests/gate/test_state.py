import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from agentsensors import Pipeline, PlanLockGate, StateError, ToolCall
from agentsensors._pipeline.state import merge_state, state_changes
from agentsensors.testing import RecordingTool

SOUND = {"changes": {"alone.py": "edit"}, "opened": {"alone.py": None}, "turn": None}


def saved_with(key, value):
    return {"format": 1, "parts": {"PlanLockGate": {"values": {key: [1, value]}, "counters": {}}}}


def test_reads_and_the_plan_survive_restarts(start):
    agent = start()
    agent.read("alone.py")
    agent = start(state=json.loads(json.dumps(agent.dispatch.state())))
    assert not agent.submit({"alone.py": "edit"}, turn=7).is_error
    agent = start(state=json.loads(json.dumps(agent.dispatch.state())))
    assert not agent.reaches("write_file", 7, path="alone.py")
    assert agent.reaches("write_file", 8, path="alone.py")
    assert not start().reaches("write_file", 8, path="alone.py")


def test_reads_made_from_one_checkpoint_add_up(start):
    checkpoint = merged = start().dispatch.state()
    for path in ("alone.py", "notes.md"):
        branch = start(state=checkpoint)
        branch.read(path)
        merged = merge_state(merged, state_changes(checkpoint, branch.dispatch.state()))
    assert not start(state=merged).submit({"alone.py": "edit", "notes.md": "edit"}).is_error


def test_reads_from_threads_add_up(agent, root):
    paths = [f"{number}.txt" for number in range(100)]
    for path in paths:
        (root / path).write_text("text")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(agent.read, paths))
    assert not agent.submit(dict.fromkeys(paths, "edit")).is_error


# As release 0.2.0 saved it, after two reads, a throw-away file, a plan, and a script that changed notes.md.
OLD_STATE = {
    "values": {
        "held:notes.md": [1, "1881857235 12"],
        "plan": [1, {"changes": {"alone.py": "edit"}, "opened": {"alone.py": "batch-4"}, "turn": "batch-4"}],
        "read:alone.py": [1, {"turn": "batch-1"}],
        "read:shop.py": [1, {"turn": "batch-2"}],
        "seen:alone.py": [3, "3407472864 46"],
        "seen:shop.py": [1, "2948546342 38"],
        "throwaway:repro.py": [1, True],
    },
    "counters": {},
}


def test_a_conversation_of_the_last_release_knows_what_it_knew(start, root):
    (root / "notes.md").write_text("Changed.\n")
    agent = start(state={"format": 1, "parts": {"PlanLockGate": OLD_STATE}}, strict=False, explore="audit")
    assert "Changed: notes.md" in agent.call("bash", command="./fix.sh").text
    (root / "notes.md").write_text("Some notes.\n")
    assert agent.reaches("bash", command="./fix.sh")
    assert not agent.submit({"shop.py": "edit"}).is_error
    assert all(agent.reaches("write_file", path=path) for path in ("alone.py", "shop.py", "repro.py"))


def test_a_plan_of_format_1_opens_the_gate(start):
    assert start(state=saved_with("plan", SOUND)).reaches("write_file", path="alone.py")


@pytest.mark.parametrize(
    "plan",
    [
        *[True, 1, "accepted", [], {}, ["alone.py"], {"alone.py": "edit"}],
        *[{key: SOUND[key] for key in SOUND if key != lost} for lost in SOUND],
        *[SOUND | {key: junk} for key in SOUND for junk in (True, 1.5, ["alone.py"], {"alone.py": []})],
        SOUND | {"changes": {}, "opened": {}},
        SOUND | {"opened": {"shop.py": None}},
    ],
)
def test_a_damaged_plan_is_a_locked_gate_that_can_be_planned_again(start, plan, caplog):
    agent = start(state=saved_with("plan", plan))
    assert not agent.reaches("write_file", path="alone.py")
    assert not agent.reaches("deploy")
    assert "damaged" in caplog.text
    assert agent.unlock("alone.py").reaches("write_file", path="alone.py")


@pytest.mark.parametrize("read", [True, 3, {}, {"turn": []}, ["turn"]])
def test_a_damaged_read_does_not_count(start, read):
    agent = start(state=saved_with("read:alone.py", read))
    assert agent.submit({"alone.py": "edit"}).is_error
    assert agent.unlock("alone.py").reaches("write_file", path="alone.py")


def test_a_saved_plan_cannot_reach_out_of_bounds(start):
    paths = ["../x.py", ".git/config"]
    plan = {"changes": dict.fromkeys(paths, "edit"), "opened": dict.fromkeys(paths), "turn": None}
    agent = start(state=saved_with("plan", plan))
    assert not any(agent.reaches("write_file", path=path) for path in paths)


@pytest.mark.parametrize(
    "state", [{}, {"format": 2, "parts": {}}, {"format": 1, "parts": {"PlanLockGate": 1}}]
)
def test_unreadable_state_raises(start, state):
    with pytest.raises(StateError):
        start(state=state)


IMPORTERS = {"a.py": {"b.py"}, "b.py": set(), "new.py": set()}
PATHS = st.sampled_from(sorted(IMPORTERS))
WRITES = [
    lambda path: ("write_file", {"path": path}),
    lambda path: ("bash", {"command": f"cat a.py > {path}"}),
    lambda path: ("apply_patch", {"input": f"*** Begin Patch\n*** Add File: {path}\n*** End Patch"}),
]


class AnyOrderOfCalls(RuleBasedStateMachine):
    """Compares the gate with a model of it: a write runs only under a plan of an earlier turn."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        Path(self.folder.name, "a.py").write_text("VALUE = 1\n")
        Path(self.folder.name, "b.py").write_text("import a\n")
        self.gate, self.tool = PlanLockGate(self.folder.name), RecordingTool()
        self.dispatch = Pipeline(self.gate).wrap(self.tool)
        self.turn, self.read, self.writable, self.unlocked = 0, {}, {}, None

    def teardown(self):
        self.folder.cleanup()

    def runs(self, name, args):
        self.tool.calls.clear()
        self.dispatch(ToolCall(name, args, turn=self.turn))
        return bool(self.tool.calls)

    def is_past(self, turn):
        return turn is not None and turn < self.turn

    @initialize(paths=st.sets(PATHS))
    def start_with_reads(self, paths):
        for path in sorted(paths):
            self.read_file(path)
        self.next_turn()

    @rule()
    def next_turn(self):
        self.turn += 1

    @rule(path=PATHS)
    def read_file(self, path):
        assert self.runs("read_file", {"path": path})
        self.read.setdefault(path, self.turn)

    @rule(path=PATHS)
    def search(self, path):
        assert self.runs("bash", {"command": f"cat {path} | grep VALUE"})

    @rule(plan=st.dictionaries(PATHS, st.sampled_from(["edit", "no change"]), min_size=1))
    def submit(self, plan):
        changed = [path for path in plan if plan[path] == "edit"]
        is_read = all(path == "new.py" or self.is_past(self.read.get(path)) for path in plan)
        missing = {user for path in changed for user in IMPORTERS[path]} - plan.keys()
        is_sound = is_read and not missing
        for user in missing:  # the rejection shows its lines
            self.read.setdefault(user, self.turn)
        result = self.dispatch(ToolCall("submit_impact_plan", {"module_plan": plan}, turn=self.turn))
        assert result.is_error != is_sound
        if is_sound:
            self.writable = {path: self.writable.get(path, self.turn) for path in changed}
            self.unlocked = self.turn if self.unlocked is None else self.unlocked

    @rule(path=PATHS, spell=st.sampled_from(WRITES))
    def write(self, path, spell):
        assert self.runs(*spell(path)) == self.is_past(self.writable.get(path))

    @rule()
    def use_an_unknown_tool(self):
        assert self.runs("deploy", {}) == self.is_past(self.unlocked)

    @rule()
    def restart(self):
        self.dispatch = Pipeline(self.gate).wrap(
            self.tool, state=json.loads(json.dumps(self.dispatch.state()))
        )

    @rule()
    def lock(self):
        self.gate.lock(self.dispatch)
        self.read, self.writable, self.unlocked = {}, {}, None


TestAnyOrderOfCalls = AnyOrderOfCalls.TestCase
TestAnyOrderOfCalls.settings = settings(
    derandomize=True, deadline=None, max_examples=40, stateful_step_count=30
)
