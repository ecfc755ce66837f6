"""Full disks, damaged stores, damaged state and cancelled calls: a clear outcome, and never an open gate."""

import asyncio
import copy
import errno
import json
import resource
import signal
import threading
from contextlib import contextmanager, suppress

import attrs
import pytest

from agentsensors import MemoryStore, StateError, estimate_tokens
from agentsensors.testing import run_script
from tests.load.project import PLAN, READ, SEARCH, TEST, WRITE, read_back


@contextmanager
def no_room_on_disk():
    """Makes the system itself refuse a write part of the way through a file."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_on_a_full_disk_results_are_still_cut_and_promise_nothing(project, caplog):
    run_script(project.open(store=MemoryStore()), TEST, SEARCH)  # imports, which write bytecode
    dispatch = project.open()
    with no_room_on_disk():
        report, cut, write = run_script(dispatch, TEST, SEARCH, WRITE)
    assert "ZeroDivisionError" in report.text and estimate_tokens(cut.text) <= 400 and write.is_error
    assert "read_output" not in report.text + cut.text
    assert not any(project.outputs.iterdir()) and f"Errno {errno.EFBIG}" in caplog.text
    assert not dispatch(read_back(dispatch(SEARCH))).is_error


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no longer stored"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"failed", b"passed")), "damaged"),
        (lambda path: path.write_bytes(b"\xff\xfe"), "damaged"),
    ],
)
def test_a_damaged_output_is_never_shown_and_a_rerun_mends_it(project, damage, message):
    dispatch = project.open()
    call = read_back(dispatch(TEST), search="1 failed")
    damage(*project.outputs.iterdir())
    result = dispatch(call)
    assert result.is_error and message in result.text and "run the tool again" in result.text
    dispatch(TEST)
    assert "2 passed" in dispatch(call).text and dispatch(WRITE).is_error


def damaged_copies(data):
    """`data` with one node at a time dropped or replaced."""
    yield from (None, True, -1, 1.5, "unlocked", [], [1, True], {}, {"unlocked": True})
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        without = copy.copy(data)
        del without[key]
        yield without
        for inner in damaged_copies(data[key]):
            changed = copy.copy(data)
            changed[key] = inner
            yield changed


@pytest.mark.parametrize("how", ["never planned", "locked again"])
def test_no_damage_to_saved_state_opens_the_gate_or_hides_a_failure(project, how):
    dispatch = project.open(store=(store := MemoryStore()))
    run_script(dispatch, READ, TEST)
    if how == "locked again":
        assert not dispatch(PLAN).is_error
        project.gate.lock(dispatch)
    saved = dispatch.state()
    ledger = saved["parts"][".ledger"]
    ledger["counters"] = dict([ledger["counters"].popitem()])  # one stands for them all
    outcomes = set()
    for state in damaged_copies(saved):
        try:
            resumed = project.open(state, store=store)
        except StateError:
            outcomes.add("refused")
        else:
            outcomes.add("resumed")
            assert resumed(WRITE).is_error and "ZeroDivisionError" in resumed(TEST).text, state
            assert resumed.ledger().tools and json.dumps(resumed.state())
    assert outcomes == {"refused", "resumed"} and "write_file" not in project.tool.names


def test_no_damage_to_a_plan_opens_another_file(project):
    dispatch = project.open()
    run_script(dispatch, READ, PLAN)
    saved = dispatch.state()
    for part in damaged_copies(saved["parts"]["PlanLockGate"]):
        with suppress(StateError):
            project.open({**saved, "parts": {"PlanLockGate": part}})(
                attrs.evolve(WRITE, args={"path": "b.py"})
            )
    assert "write_file" not in project.tool.names


def test_state_from_a_newer_release_is_refused_even_with_a_plan_in_it(project):
    dispatch = project.open()
    run_script(dispatch, READ, PLAN)
    with pytest.raises(StateError, match="Upgrade agentsensors"):
        project.open({**dispatch.state(), "format": 2})


async def cancel_once_started(dispatch, call, started):
    task = asyncio.create_task(dispatch.acall(call))
    await asyncio.to_thread(started.wait, 10)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_a_read_or_an_approval_that_is_cancelled_leaves_the_state_as_it_was(project):
    started = threading.Event()

    async def hang(_):
        started.set()
        await asyncio.Event().wait()

    project.gate = attrs.evolve(project.gate, approve=hang)
    has_read = project.open()
    has_read(READ)
    for dispatch, call in (project.open(tool=hang), READ), (has_read, PLAN):
        before = dispatch.state()
        started.clear()
        asyncio.run(cancel_once_started(dispatch, call, started))
        assert dispatch.state() == before and dispatch(WRITE).is_error


@pytest.mark.parametrize("call", [TEST, SEARCH])
def test_a_call_cancelled_during_slow_work_spends_nothing_and_can_be_sent_again(project, call):
    started, cancelled = threading.Event(), threading.Event()

    class SlowStore(MemoryStore):
        def put(self, key, text):
            started.set()
            cancelled.wait(10)
            super().put(key, text)

    async def main():
        await cancel_once_started(dispatch, call, started)
        cancelled.set()

    dispatch = project.open(store=SlowStore())
    asyncio.run(main())
    assert project.budget.remaining(dispatch) == 5000 and dispatch.ledger().total.calls == 0
    assert dispatch(call).text == project.open()(call).text
